"""Cutting parameters into blocks of rows, and giving each block a server."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from headrace.distributed.blocks import Block, blocks_of, shards_of
from headrace.errors import user_line
from headrace.fluid.transpiler.ps_dispatcher import PSDispatcher
from headrace.program.desc import VarDesc, VarType


@dataclass(frozen=True)
class Placed:
    """A parameter's blocks. Its gradient and its optimizer's state are cut in the same way."""

    parameter: VarDesc
    blocks: Sequence[Block]

    def name_in(self, block: Block, name: str) -> str:
        return name + block.name.removeprefix(self.parameter.name)

    def is_cut(self, var: VarDesc) -> bool:
        """Otherwise each block has a whole copy, as of the powers of Adam's betas."""
        return self.blocks[0].rows is not None and tuple(var.shape[:1]) == tuple(self.parameter.shape[:1])

    def declared_in(self, block: Block, var: VarDesc) -> VarDesc:
        rows = block.rows if self.is_cut(var) else None
        shape = var.shape if rows is None else (rows.stop - rows.start, *var.shape[1:])
        return replace(var, name=self.name_in(block, var.name), shape=shape)

    def blocks_for(self, var: VarDesc) -> list[Block]:
        if self.parameter.is_growing_table and var.type == VarType.SELECTED_ROWS:
            return [replace(block, name=var.name) for block in self.blocks]
        cut = self.is_cut(var)
        return [Block(self.name_in(each, var.name), each.endpoint, each.rows if cut else None) for each in self.blocks]


def sections_of(shape: Sequence[int], servers: int, least_elements: int) -> list[int]:
    """The rows of each block: at most one for each server, and none much under `least_elements`."""
    elements = math.prod(shape)
    count = min(servers, max(elements // max(least_elements, 1), 1))
    rows = max(-(-shape[0] // count), 1)
    return [min(rows, shape[0] - start) for start in range(0, max(shape[0], 1), rows)]


def place(
    parameters: Sequence[VarDesc], whole: Collection[str], dispatcher: PSDispatcher, least_elements: int
) -> dict[str, Placed]:
    placed = {}
    for var in parameters:
        if var.is_growing_table:
            placed[var.name] = Placed(var, shards_of(var.name, dispatcher.eps))
            continue
        sections = sections_of(var.shape, 1 if var.name in whole else len(dispatcher.eps), least_elements)
        names = [f"{var.name}.block{number}" for number in range(len(sections))] if len(sections) > 1 else [var.name]
        parts = [replace(var, name=name, shape=(rows, *var.shape[1:])) for name, rows in zip(names, sections)]
        endpoints = list(dispatcher.dispatch(parts))
        if len(endpoints) != len(names) or not set(endpoints) <= set(dispatcher.eps):
            raise user_line().error(f"{type(dispatcher).__name__} gave {endpoints} as the servers of {names}")
        placed[var.name] = Placed(var, blocks_of(names, endpoints, sections if len(sections) > 1 else []))
    return placed
