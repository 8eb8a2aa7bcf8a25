"""A Program as plain data: blocks of variables and operators, as in Fluid's ProgramDesc."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import numpy as np

from headrace.errors import Origin

GRAD = "@GRAD"
"""The suffix of a gradient's slot or variable."""

EMPTY = "@EMPTY@"
"""Holds the place of a variable that a slot's list leaves out."""


class VarType(IntEnum):
    """Element types and kinds of variable. The file format numbers them in one series."""

    BOOL = 0
    INT16 = 1
    INT32 = 2
    INT64 = 3
    FP16 = 4
    FP32 = 5
    FP64 = 6
    LOD_TENSOR = 7
    SELECTED_ROWS = 8
    FEED_MINIBATCH = 9
    FETCH_LIST = 10
    STEP_SCOPES = 11
    LOD_RANK_TABLE = 12
    LOD_TENSOR_ARRAY = 13
    PLACE_LIST = 14
    READER = 15
    RAW = 17
    TUPLE = 18
    SIZE_T = 19
    UINT8 = 20
    INT8 = 21

    def __repr__(self) -> str:
        return f"VarType.{self.name}"

    __str__ = __repr__


NOT_DATA = (VarType.FEED_MINIBATCH, VarType.FETCH_LIST, VarType.READER, VarType.RAW)
"""Variables of these types are never saved."""

NUMPY_TYPES: dict[VarType, np.dtype[Any]] = {
    VarType.BOOL: np.dtype("bool"),
    VarType.INT8: np.dtype("int8"),
    VarType.UINT8: np.dtype("uint8"),
    VarType.INT16: np.dtype("int16"),
    VarType.INT32: np.dtype("int32"),
    VarType.INT64: np.dtype("int64"),
    VarType.FP16: np.dtype("float16"),
    VarType.FP32: np.dtype("float32"),
    VarType.FP64: np.dtype("float64"),
}
ELEMENT_TYPES = {dtype: element for element, dtype in NUMPY_TYPES.items()}


class AttrType(IntEnum):
    """How an attribute is stored. Fluid refuses a file that holds, say, an int where it expects a long."""

    INT = 0
    FLOAT = 1
    STRING = 2
    INTS = 3
    FLOATS = 4
    STRINGS = 5
    BOOLEAN = 6
    BOOLEANS = 7
    BLOCK = 8
    LONG = 9
    BLOCKS = 10
    LONGS = 11


@dataclass(frozen=True)
class Attribute:
    """`value` is a plain Python scalar or a tuple of them. A block is given by its index."""

    type: AttrType
    value: Any


@dataclass
class VarDesc:
    name: str
    type: VarType = VarType.LOD_TENSOR
    dtype: VarType = VarType.FP32
    shape: tuple[int, ...] = ()
    """A hint, with -1 for a size that varies. Only `need_check_feed` makes it binding."""
    lod_level: int = 0
    persistable: bool = False
    need_check_feed: bool = False
    origin: Origin | None = field(default=None, compare=False, repr=False)

    @property
    def is_growing_table(self) -> bool:
        """Or its optimizer's state. Fluid's servers keep their tables in such variables too."""
        return self.persistable and self.type == VarType.SELECTED_ROWS


@dataclass
class OpDesc:
    type: str
    inputs: dict[str, list[str]] = field(default_factory=dict)
    outputs: dict[str, list[str]] = field(default_factory=dict)
    attrs: dict[str, Attribute] = field(default_factory=dict)
    origin: Origin = field(default=Origin("<program>"), compare=False, repr=False)

    def input_names(self) -> list[str]:
        return [name for names in self.inputs.values() for name in names if name != EMPTY]

    def output_names(self) -> list[str]:
        return [name for names in self.outputs.values() for name in names if name != EMPTY]

    @property
    def called(self) -> str:
        """In errors and profiles. An operator that stands for many says which."""
        return str(self.value_of("called", self.type)) if self.type.startswith("headrace_") else self.type

    def value_of(self, attribute: str, default: Any = None) -> Any:
        return self.attrs[attribute].value if attribute in self.attrs else default

    def copy(self) -> "OpDesc":
        inputs, outputs = ({slot: list(names) for slot, names in side.items()} for side in (self.inputs, self.outputs))
        return OpDesc(self.type, inputs, outputs, dict(self.attrs), self.origin)


@dataclass
class BlockDesc:
    idx: int = 0
    parent_idx: int = -1
    forward_block_idx: int = -1
    vars: dict[str, VarDesc] = field(default_factory=dict)
    ops: list[OpDesc] = field(default_factory=list)

    def copy(self) -> "BlockDesc":
        variables = {name: replace(var) for name, var in self.vars.items()}
        return replace(self, vars=variables, ops=[op.copy() for op in self.ops])


@dataclass(eq=False)
class ProgramDesc:
    blocks: list[BlockDesc] = field(default_factory=lambda: [BlockDesc()])
    edits: int = field(default=0, repr=False)
    """Whoever changes anything in the program adds one. A running step checks nothing else."""

    def copy(self) -> "ProgramDesc":
        return ProgramDesc([block.copy() for block in self.blocks])
