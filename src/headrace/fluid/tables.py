"""Growing tables, which `embedding(..., is_distributed=True)` makes: their settings, and what they hold.

Fluid has no such module.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from headrace.errors import Origin, user_line
from headrace.files import PathName, as_path
from headrace.fluid.framework import Program, Variable, default_startup_program
from headrace.fluid.framework.variable import name_of
from headrace.fluid.io import tables as table_files
from headrace.fluid.predictor.running import AnalysisPredictor
from headrace.fluid.scope import Scope, global_scope
from headrace.ops.growing_tables import MAKE_TABLE, table_in
from headrace.program.desc import ELEMENT_TYPES, VarDesc, VarType
from headrace.runtime.scope import Array
from headrace.tables import tasks
from headrace.tables.table import Policy, whole_number

__all__ = ["GrowingTable", "configure", "only_changes"]


def configure(
    table: Variable | str, min_count: int = 1, evict_after: int = 0, startup_program: Program | None = None
) -> None:
    """Keep rare ids out of a table, and drop old ones. Call it before transpiling, and before the startup program runs.

    An id gets a row in the `min_count`th step that brings it a gradient. Every `evict_after` steps, the rows and counts
    that none of those steps has touched are dropped; with 0 they never are.
    """
    name, block = name_of(table), (startup_program or default_startup_program()).global_block()
    makers = {op.attr("name"): op for op in block.ops if op.type == MAKE_TABLE and not op.input("Beside")}
    if name not in makers:
        raise user_line().error(f"{name} is not among the growing tables {list(makers)} of the startup program")
    for attribute, value in vars(Policy(min_count, evict_after)).items():
        makers[name]._set_attr(attribute, value)


@contextmanager
def only_changes() -> Iterator[None]:
    """In this block, saving adds to a folder's earlier save of a table just the rows that have changed since.

    If the folder holds no earlier state of that table, the save is a full one.
    """
    token = table_files.only_changes.set(True)
    try:
        yield
    finally:
        table_files.only_changes.reset(token)


class GrowingTable:
    """A table, or its optimizer's state, in a scope or a predictor. On a trainer it stands for all the shards."""

    def __init__(self, table: Variable | str, scope: Scope | AnalysisPredictor | None = None) -> None:
        self.name = name_of(table)
        self._scope = scope._scope if isinstance(scope, AnalysisPredictor) else scope or global_scope()

    def __len__(self) -> int:
        return sum(shard["rows"] for shard in self._ask(tasks.describe))

    @property
    def nbytes(self) -> int:
        """Of its rows with their state, its index and its counts."""
        return sum(shard["bytes"] for shard in self._ask(tasks.describe))

    def rows(self, ids: ArrayLike) -> Array:
        """One for each id, on a new last axis."""
        if (given := np.asarray(ids)).dtype.kind not in "iu" and given.size:
            raise user_line().error(f"each id must be an integer of 64 bits at most, got {given.dtype}")
        [rows] = table_in(self._scope, self.name).read(given.astype(np.int64).ravel(), [self.name])
        return np.ascontiguousarray(rows).reshape(*given.shape, rows.shape[1])

    def evict(self, idle_steps: int) -> int:
        """Drop the rows and counts that none of the last so many steps has touched. Returns how many rows."""
        return sum(self._ask(tasks.evict, idle_steps=whole_number("idle_steps", idle_steps, least=0)))

    def refresh(self, dirname: PathName, params_filename: PathName | None = None) -> None:
        """Load it from a saved model. If it is an earlier save from there, only the changes are read."""
        folder = table_files.tables_folder(
            as_path(dirname), None if params_filename is None else as_path(params_filename)
        )
        [own] = [each for each in tasks.columns_of(table_in(self._scope, self.name)) if each.name == self.name]
        var = VarDesc(
            self.name, VarType.SELECTED_ROWS, ELEMENT_TYPES[np.dtype(own.dtype)], (own.height, own.width), 0, True
        )
        missing, load = table_files.without_saved_tables(folder, {self.name: var}, self._scope)
        if missing:
            raise Origin(str(folder)).error(f"cannot load {self.name}: there is no growing table of that name here")
        load()

    def _ask(self, task: Any, **arguments: Any) -> list[Any]:
        return tasks.on_each_shard(table_in(self._scope, self.name), task, **arguments)
