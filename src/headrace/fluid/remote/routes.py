"""What a trainer's program says about its servers, and about where each variable goes or comes from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from headrace.distributed.blocks import Block, blocks_of, shards_of
from headrace.program.desc import NUMPY_TYPES, OpDesc, VarDesc
from headrace.runtime.scope import Array, aligned_empty

KEY = FRONT_END = "fluid"
"""A server keeps all its blocks under one key, so that one compiled step updates them."""

DELTA = "@DELTA"
"""In geo-SGD, the suffix of how far a parameter has fallen."""

CHANGES = "@CHANGES"
"""With this suffix, a pull gives the rows that have changed since the trainer last asked."""


def attributes(op: OpDesc) -> dict[str, Any]:
    return {name: attribute.value for name, attribute in op.attrs.items()}


@dataclass(frozen=True)
class Terms:
    endpoints: tuple[str, ...]
    trainer_id: int
    trainers: int
    model: str
    sync_mode: bool
    period: int

    @classmethod
    def of(cls, op: OpDesc) -> "Terms":
        return cls(**{name: op.attrs[name].value for name in cls.__dataclass_fields__})


@dataclass(frozen=True)
class Route:
    var: VarDesc
    blocks: Sequence[Block]
    beside: str
    """For what is sharded by id. Of a growing table and its optimizer's state, it is the table's name."""
    is_sparse: bool
    on_demand: bool
    is_state: bool
    """Whether it is an optimizer's."""
    once: bool

    @classmethod
    def of(cls, op: OpDesc, variables: dict[str, VarDesc]) -> "Route":
        [name], given = op.input_names() + op.output_names(), attributes(op)
        blocks = blocks_of(given[f"{op.type}_varnames"], given["epmap"], given["sections"])
        if given.get("beside"):
            blocks = shards_of(blocks[0].name, given["epmap"])
        flags = (given.get(flag, False) for flag in ("is_sparse", "on_demand", "is_state", "once"))
        return cls(variables[name], blocks, given.get("beside", ""), *flags)

    @property
    def name(self) -> str:
        return self.var.name

    def empty(self) -> Array:
        return aligned_empty(tuple(self.var.shape), NUMPY_TYPES[self.var.dtype])


ByServer = dict[str, list[tuple[Route, Block]]]


def by_server(routes: Iterable[Route]) -> ByServer:
    found: ByServer = {}
    for route in routes:
        for block in route.blocks:
            found.setdefault(block.endpoint, []).append((route, block))
    return found
