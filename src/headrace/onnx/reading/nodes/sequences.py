"""Sequences of tensors and optional values. They exist only while the model is read, so their lengths are constant."""

from headrace import graph as g
from headrace.errors import OperandError
from headrace.graph import require
from headrace.onnx.reading import shaping as s
from headrace.onnx.reading.converters import Held, converts
from headrace.onnx.reading.tensors import Tensor, constant
from headrace.ops.joining import MAX_PARTS

converts("SequenceEmpty")(lambda *, dtype=0: [])
converts("SequenceConstruct")(lambda *items: list(items))
converts("SequenceLength", takes_sequences=True)(lambda items: constant(len(items), g.INT64))
converts("Optional", takes_sequences=True)(lambda held=None, *, type=None: held)
converts("OptionalHasElement", takes_sequences=True)(lambda held=None: constant(held is not None))


@converts("OptionalGetElement", takes_sequences=True)
def element(held: Held) -> Held:
    if held is None:
        raise OperandError("the optional value is absent")
    return held


def _position(items: list[Tensor], given: Tensor, room: int = 0) -> int:
    [position] = s.integers_of(given, "position")
    require(-len(items) <= position < len(items) + room, f"a sequence of {len(items)} has no position {position}")
    return position + len(items) * (position < 0)


@converts("SequenceAt", takes_sequences=True)
def item_at(items: list[Tensor], position: Tensor) -> Tensor:
    return items[_position(items, position)]


@converts("SequenceInsert", takes_sequences=True)
def insert(items: list[Tensor], item: Tensor, position: Tensor | None = None) -> list[Tensor]:
    at = _position(items, position, 1) if position else len(items)
    return [*items[:at], item, *items[at:]]


@converts("SequenceErase", takes_sequences=True)
def erase(items: list[Tensor], position: Tensor | None = None) -> list[Tensor]:
    at = _position(items, position or constant(-1))
    return items[:at] + items[at + 1 :]


@converts("ConcatFromSequence", takes_sequences=True)
def joined(items: list[Tensor], *, axis: int, new_axis: int = 0) -> Tensor:
    return (s.stack if new_axis else s.concat)(items, axis)


@converts("SplitToSequence")
def split(x: Tensor, widths: Tensor | None = None, *, axis: int = 0, keepdims: int = 1) -> list[Tensor]:
    if widths and widths.rank:
        return s.split(x, axis, s.elements(widths))
    size, [width] = s.fixed_size(x, axis), s.integers_of(widths or [1], "split")
    require(width > 0 and size <= width * MAX_PARTS, f"cannot split {x} into parts of {width}")
    parts = s.split(x, axis, [min(width, size - start) for start in range(0, size, width)])
    return parts if widths or keepdims else [s.squeeze(part, [axis]) for part in parts]
