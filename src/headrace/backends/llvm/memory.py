"""Loads and stores, for each way in which the lanes of a vector can lie in memory."""

from dataclasses import dataclass

import numpy as np

from headrace.backends.llvm.builder import Builder, Operand, constant, type_name, type_suffix
from headrace.kernels.expressions import BOOL, DType

ZEROS = "@zeros = private constant [512 x i8] zeroinitializer, align 64"
"""Read in place of memory that a condition rules out, so that no branch is needed."""

_BYTE = np.dtype("uint8")


def stored_as(dtype: DType) -> DType:
    return _BYTE if dtype == BOOL else dtype


@dataclass(frozen=True)
class Address:
    pointer: str
    dtype: DType
    lanes: int = 1
    stride: int | Operand = 1
    """Elements from one lane to the next, or else a vector of each lane's distance from `pointer`."""

    @property
    def is_contiguous(self) -> bool:
        return self.lanes == 1 or self.stride == 1


def advance(builder: Builder, pointer: str, dtype: DType, elements: Operand) -> str:
    kind = type_name(stored_as(dtype))
    return pointer if elements.text == "0" else builder.named(f"getelementptr {kind}, ptr {pointer}, {elements}")


def _lanes_apart(builder: Builder, address: Address) -> list[Address]:
    stride = address.stride
    distances = [
        constant(lane * stride) if isinstance(stride, int) else builder.some_lanes(stride, lane, 1)
        for lane in range(address.lanes)
    ]
    return [Address(advance(builder, address.pointer, address.dtype, each), address.dtype) for each in distances]


def _masked_load(builder: Builder, address: Address, when: Operand) -> Operand:
    """Of a power of two of lanes. Left to widen a constant mask itself, LLVM may load a lane that it rules out."""
    stored, lanes = stored_as(address.dtype), address.lanes
    wide = 1 << (lanes - 1).bit_length()
    if wide != lanes:
        when = builder.shuffle(when, builder.splat(constant(0, BOOL), lanes), range(wide))
    kind = type_name(stored, wide)
    arguments = (
        ("ptr", address.pointer),
        ("i32", str(stored.itemsize)),
        (when.type, when.text),
        (kind, "zeroinitializer"),
    )
    call = builder.call(kind, f"llvm.masked.load.{type_suffix(stored, wide)}.p0", *arguments)
    return builder.some_lanes(builder.pinned(call, stored, wide), 0, lanes)


def load(builder: Builder, address: Address, when: Operand | None) -> Operand:
    stored, lanes = stored_as(address.dtype), address.lanes
    kind = type_name(stored, lanes)
    if when is not None and when.lanes > 1 and lanes == 1:
        address = Address(address.pointer, address.dtype, when.lanes, 0)
    if not address.is_contiguous:
        conditions = [
            when if when is None or when.lanes == 1 else builder.some_lanes(when, lane, 1)
            for lane in range(address.lanes)
        ]
        return builder.from_lanes([load(builder, *lane) for lane in zip(_lanes_apart(builder, address), conditions)])
    if when is not None and when.lanes > 1:
        loaded = _masked_load(builder, address, when)
    else:
        pointer = (
            address.pointer if when is None else builder.named(f"select {when}, ptr {address.pointer}, ptr @zeros")
        )
        loaded = builder.pinned(f"load {kind}, ptr {pointer}, align {stored.itemsize}", stored, lanes)
    return builder.binary("icmp ne", loaded, constant(0, stored)) if address.dtype == BOOL else loaded


def store(builder: Builder, address: Address, value: Operand) -> None:
    value = builder.splat(value, address.lanes)
    is_three_bytes = (address.lanes, address.dtype.itemsize) == (3, 1)  # cut from int64, they abort LLVM on AArch64
    if is_three_bytes or not address.is_contiguous:
        for lane, each in enumerate(_lanes_apart(builder, address)):
            store(builder, each, builder.some_lanes(value, lane, 1))
        return
    if address.dtype == BOOL:
        value = builder.convert("zext", value, _BYTE)
    builder.emit(f"store {value}, ptr {address.pointer}, align {address.dtype.itemsize}")


def prefetch(builder: Builder, address: Address) -> None:
    for_reading, into_second_level, is_data = ("i32", "0"), ("i32", "2"), ("i32", "1")
    builder.emit(
        builder.call("void", "llvm.prefetch.p0", ("ptr", address.pointer), for_reading, into_second_level, is_data)
    )
