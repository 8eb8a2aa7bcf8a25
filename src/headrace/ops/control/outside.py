"""Operators at the edge of a step: readers, whose work an executor does, and sparse gradients going out or in."""

from typing import NoReturn

from headrace import graph as g
from headrace.errors import OperandError
from headrace.graph import Value
from headrace.ops.attributes import Ints, Long
from headrace.ops.control.define import control_operator, program_operator
from headrace.ops.control.frames import Call
from headrace.ops.selected_rows import without_repeats
from headrace.ops.values import SelectedRows


def _refuse_reader() -> NoReturn:
    raise OperandError("only an Executor can run a reader, and not inside a loop or branch")


@program_operator("blocking_queue -> Out", reads="")
def create_py_reader(
    call: Call,
    *,
    shape_concat: Ints = (),
    ranks: Ints = (),
    lod_levels: Ints = (),
    dtypes: Ints = (),
    need_check_feed: Ints = (),
    use_data_config: bool = True,
    device_index: int = 0,
    device_count: int = 1,
) -> NoReturn:
    _refuse_reader()


@program_operator("UnderlyingReader -> Out", reads="")
def create_double_buffer_reader(call: Call, *, place: str = "AUTO") -> NoReturn:
    _refuse_reader()


@program_operator("Reader -> Out[]", reads="")
def read(call: Call, *, throw_eof_exp: bool = True, infer_out: bool = True, drop_last: bool = True) -> NoReturn:
    _refuse_reader()


@control_operator("X -> Values Rows")
def headrace_part_rows(x: Value | SelectedRows, *, distinct: bool = False) -> tuple[Value, Value]:
    """A tensor counts as a list of all its rows. With `distinct`, each row is listed once."""
    if isinstance(x, Value):
        return x, g.iota(x.shape[:1], 0)
    x = without_repeats(x) if distinct else x
    return x.values, x.rows


@control_operator("Values Rows -> Out")
def headrace_join_rows(values: Value, rows: Value, *, height: Long) -> SelectedRows:
    g.require(g.sizes_equal(values.shape[0], rows.shape[0]), "needs a number for each row")
    return SelectedRows(values, rows, height)
