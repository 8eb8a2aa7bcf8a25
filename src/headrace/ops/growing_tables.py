"""Operators on growing tables. A step reads rows by host calls, and gives out its changes, so a failure makes none."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from headrace import graph as g
from headrace.errors import OperandError, user_line
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.attributes import Long, Longs
from headrace.ops.control.define import control_operator
from headrace.ops.registry import Effects
from headrace.ops.selected_rows import distinct_ids, without_repeats
from headrace.ops.values import ANY_ID, GrowingTable, Held, Ragged, SelectedRows, cut_like
from headrace.program.desc import NUMPY_TYPES, VarType
from headrace.runtime.host import borrowing_host_function, is_rehearsal
from headrace.runtime.scope import Scope
from headrace.runtime.sharding import Shard
from headrace.sizes import Size
from headrace.tables.columns import Column
from headrace.tables.table import Policy, Table

NO_PADDING = -1
MAKE_TABLE = "headrace_make_table"

running_scope: ContextVar[Scope] = ContextVar("running_scope")
"""That of the step which is running, if it uses tables."""


def table_in(scope: Scope, name: str) -> Any:
    if (tensor := scope.find(name)) is None or tensor.table is None:
        hint = "run the startup program or load the parameters first, in the same scope"
        raise user_line().error(f"the growing table {name} has no value in the scope", hint)
    return tensor.table


def rows_of(tables: Sequence[GrowingTable], ids: Value) -> list[Value]:
    """A parameter's rows, and those of any state beside it."""
    for table in tables:
        g.require(table.changes is None, f"the growing table {table.name} is used after its update in the same step")
    types = [((*ids.shape, table.shape[1]), table.dtype) for table in tables]
    return g.host_call(_read, [ids], types, columns=tuple((x.name, x.shape[1], x.dtype.name) for x in tables))


@borrowing_host_function
def _read(ids: Array, *, columns: Sequence[tuple[str, int, str]]) -> Sequence[Array]:
    table, *others = (table_in(running_scope.get(), name) for name, _, _ in columns)
    if any(other is not table for other in others):
        hint = "run the startup program after minimize, and load parameters after that"
        raise user_line().error(f"the optimizer's state for {columns[0][0]} belongs to another table", hint)
    results: Sequence[Array] = table.read(ids, [name for name, _, _ in columns])
    for (name, width, dtype), rows in zip(columns, results):
        if (rows.shape[1], rows.dtype.name) != (width, dtype):
            raise user_line().error(f"{name} has rows of {rows.dtype}[{rows.shape[1]}], not of {dtype}[{width}]")
    return results


def updated(
    rule: Callable[..., tuple[Value, ...]], grad: Value | SelectedRows, tables: Sequence[Held]
) -> tuple[GrowingTable, ...]:
    """`rule(grad, *rows)`, for the rows that the gradient lists."""
    columns = [table for table in tables if isinstance(table, GrowingTable)]
    if not isinstance(grad, SelectedRows):
        hint = "look it up outside any loop or branch, and use it in no other way"
        raise OperandError("the gradient of a growing table must be sparse", hint)
    g.require(len(columns) == len(tables), "the state of a growing table's optimizer must be beside its rows")
    grad = without_repeats(grad)
    results = rule(grad.values, *rows_of(columns, grad.rows))
    return tuple(replace(table, changes=(grad.rows, rows)) for table, rows in zip(columns, results, strict=True))


def flat_ids(ids: Value, height: Size) -> Value:
    g.require(ids.dtype.kind in "iu", f"each id must be an integer, got {ids}")
    return g.reshape(g.cast(ids, g.INT64) if height == ANY_ID else g.checked_index(ids, height, "id"), (ids.size,))


@control_operator("W Ids[] -> Out[]")
def headrace_look_up_together(
    table: GrowingTable,
    id_tensors: list[Value | Ragged],
    *,
    padding_idx: Long,
    is_distributed: bool,
    drops_last_axis: bool,
) -> list[Held | None]:
    """Several look-ups. Each row is fetched once, and all in one request."""
    tensors = [ids.values if isinstance(ids, Ragged) else ids for ids in id_tensors]
    height, width = ANY_ID if is_distributed else table.shape[0], table.shape[1]
    distinct, numbers = distinct_ids(g.concat([flat_ids(ids, height) for ids in tensors], 0))
    [rows] = rows_of([table], distinct)
    if padding_idx != NO_PADDING:
        rows = g.where(g.equal(g.along_axis(distinct, 0, 2), padding_idx), 0, rows)

    def looked_up(ids: Value, own_numbers: Value) -> Value:
        fits = not drops_last_axis or (ids.rank > 0 and g.sizes_equal(ids.shape[-1], 1))
        g.require(fits, f"the last axis of the ids {ids} must have size 1", "fluid.embedding takes ids of any shape")
        return g.reshape(g.take_rows(rows, own_numbers), (*ids.shape[: ids.rank - drops_last_axis], width))

    results = map(looked_up, tensors, g.split(numbers, [ids.size for ids in tensors], 0))
    return list(map(cut_like, results, id_tensors))


@control_operator("W Like -> Values Rows")
def headrace_rows_like(table: GrowingTable, like: SelectedRows) -> tuple[Value, Value]:
    """The table's values for the ids that `like` lists, and those ids, each once."""
    ids, _ = distinct_ids(like.rows)
    return rows_of([table], ids)[0], ids


@control_operator("Beside? Rows? -> Out")
def headrace_make_table(
    beside: GrowingTable | None,
    first_rows: Value | None,
    *,
    name: str,
    shape: Longs,
    dtype: int,
    distribution: str = "constant",
    shift: float = 0.0,
    scale: float = 0.0,
    seed: Long = 0,
    min_count: int = 1,
    evict_after: int = 0,
    shard: Longs = (0, 1),
    effects: Effects,
) -> GrowingTable:
    """An empty table, or a new column `beside` the rows of another. `first_rows` are those of the ids 0, 1 and on."""
    element = NUMPY_TYPES[VarType(dtype)]
    column = (name, shape[1], element.name, distribution, shift, scale, seed, shape[0])
    settings: dict[str, Any] = {"column": column, "policy": (min_count, evict_after), "shard": shard}
    effects.call_in_order(_make, [] if first_rows is None else [first_rows], owner=beside and beside.name, **settings)
    return GrowingTable(name, shape, element)


@borrowing_host_function
def _make(token: Array, *rows: Array, owner: str | None, column: Any, policy: Any, shard: Any) -> Sequence[Array]:
    if not is_rehearsal.get():
        scope, new = running_scope.get(), Column(*column)
        if owner is None:
            table = _emptied(scope, new, Policy(*policy), Shard(*shard))
        else:
            (table := table_in(scope, owner)).add_column(new)
        for matrix in rows:
            table.fill(new.name, matrix)
        scope.declare(new.name).hold_table(table, new.name)
    return [token.copy()]


def _emptied(scope: Scope, column: Column, policy: Policy, shard: Shard) -> Table:
    """A startup program for testing makes the table again, but not its optimizer's state, which must stay beside it."""
    table = None if (tensor := scope.find(column.name)) is None else tensor.table
    if not (isinstance(table, Table) and table.name == column.name):
        return Table(column, policy, shard)
    table.policy, table.shard = policy, shard
    table.clear(list((table.columns | {column.name: column}).values()))
    return table
