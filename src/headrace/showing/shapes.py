"""What each operator reads and writes, as text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from headrace.errors import Origin
from headrace.graph import Value
from headrace.inference.tracing import Layout
from headrace.ops.control.frames import Frame
from headrace.ops.values import Held, tensor_of
from headrace.program.desc import NUMPY_TYPES, OpDesc, VarDesc, VarType
from headrace.sizes import Size, Symbol, substitute, symbols_of

VARIES = "?"
_LONGEST_FORMULA = 14


@dataclass(frozen=True)
class Type:
    dtype: str = ""
    shape: tuple[str, ...] | None = None
    """None for what is not a tensor."""
    noun: str = ""
    """What it is, unless a plain tensor."""


class Observed:
    """A watcher for a trace. An operator may be traced many times, and the last one holds."""

    def __init__(self) -> None:
        self.inputs: dict[Origin, Mapping[str, Held]] = {}
        self.outputs: dict[Origin, Mapping[str, Held]] = {}

    def __call__(self, op: OpDesc, operands: Mapping[str, Held], frame: Frame) -> None:
        self.inputs[op.origin] = operands
        self.outputs[op.origin] = {name: frame.values[name] for name in op.output_names() if name in frame.values}


def symbol_names(layouts: Sequence[Layout]) -> dict[Symbol, Symbol]:
    """A readable name for each size of the inputs that varies."""
    names: dict[Symbol, Symbol] = {}
    stems: list[str] = []

    def name(sizes: Iterable[Size], stem: str) -> None:
        for size in sizes:
            if isinstance(size, Symbol) and size not in names:
                stems.append(stem)
                is_bare = stems.count(stem) == 1 and stem != "n"
                names[size] = Symbol(stem if is_bare else f"{stem}{stems.count(stem)}")

    for layout in layouts:
        name(layout.counts[:1], "batch")
        name(layout.shape[:1], "rows" if layout.counts else "batch")
        name((*layout.counts, *layout.shape), "n")
    return names


def traced_type(held: Held, names: Mapping[Symbol, Symbol]) -> Type:
    noun = "" if isinstance(held, Value) else held.noun
    if (tensor := tensor_of(held)) is None:
        return Type(noun=noun)
    return Type(tensor.dtype.name, tuple(_size_text(size, names) for size in tensor.shape), noun)


def _size_text(size: Size, names: Mapping[Symbol, Symbol]) -> str:
    if isinstance(size, int):
        return str(size)
    text = str(substitute(size, names))
    return text if symbols_of(size).issubset(names) and len(text) <= _LONGEST_FORMULA else VARIES


def declared_type(var: VarDesc | None) -> Type:
    if var is None:
        return Type()
    if var.type not in (VarType.LOD_TENSOR, VarType.SELECTED_ROWS) or var.dtype not in NUMPY_TYPES:
        return Type(noun=var.type.name.lower().replace("_", " "))
    shape = tuple(VARIES if size < 0 else str(size) for size in var.shape)
    noun = "a growing table" if var.is_growing_table else "sequences" if var.lod_level else ""
    return Type(NUMPY_TYPES[var.dtype].name, shape or None, noun)
