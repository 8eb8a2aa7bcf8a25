"""Loads and stores: a vector at once where the lanes are neighbours and the dialect has one, or else lane by lane."""

from dataclasses import dataclass

from headrace.backends.c.dialect import type_name
from headrace.backends.c.writer import Operand, Writer, in_vector
from headrace.kernels.expressions import BOOL, Buffer


@dataclass(frozen=True)
class Address:
    buffer: Buffer
    pointer: str
    indices: list[str]
    """One for each lane, or one for all."""
    is_contiguous: bool

    def index(self, lane: int) -> str:
        return self.indices[lane if len(self.indices) > 1 else 0]


def stored_type(buffer: Buffer) -> str:
    return "f16" if buffer.is_half else "u8" if buffer.dtype == BOOL else type_name(buffer.dtype)


def load(writer: Writer, address: Address, when: Operand | None) -> Operand:
    dtype, lanes = address.buffer.dtype, max(len(address.indices), len(when.parts) if when else 1)

    def read(kind: str, lane: int, count: int) -> str:
        place = f"{address.pointer} + {address.index(lane)}"
        if address.buffer.is_half:
            text = writer.dialect.load_half.format(place, lanes=count if count > 1 else "")
        else:
            text = f"vload{count}(0, {place})" if count > 1 else f"{address.pointer}[{address.index(lane)}]"
        return writer.pinned(kind, text if when is None else f"{when.lane(lane)} ? {text} : ({kind})0")

    if address.is_contiguous and (when is None or len(when.parts) == 1) and (kind := writer.vector_type(dtype, lanes)):
        return in_vector(read(kind, 0, lanes), dtype, lanes)
    return Operand(tuple(read(type_name(dtype), lane, 1) for lane in range(lanes)), dtype)


def store(writer: Writer, address: Address, value: Operand) -> None:
    def write(text: str, lane: int, count: int) -> None:
        place = f"{address.pointer} + {address.index(lane)}"
        if address.buffer.is_half:
            writer.emit(writer.dialect.store_half.format(place, text, lanes=count if count > 1 else "") + ";")
        elif count > 1:
            writer.emit(f"vstore{count}({text}, 0, {place});")
        else:
            writer.emit(f"{address.pointer}[{address.index(lane)}] = {text};")

    lanes = len(address.indices)
    if address.is_contiguous and writer.vector_type(value.dtype, lanes):
        write(writer.as_vector(value, lanes), 0, lanes)
    else:
        for lane in range(lanes):
            write(value.lane(lane), lane, 1)
