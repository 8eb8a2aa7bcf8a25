"""Products of the narrow integers in two words, added to a third. None of these saturates."""

import numpy as np

from headrace.backends.llvm.builder import Builder, Operand
from headrace.kernels.target import PAIRS, SIGNED_BYTES, UNSIGNED_BYTES

_SHORT, _BYTE = np.dtype("int16"), np.dtype("int8")


def _parts(builder: Builder, words: Operand, dtype: np.dtype[np.generic]) -> Operand:
    parts = Operand("", dtype, words.lanes * 4 // dtype.itemsize)
    return builder.value(f"bitcast {words} to {parts.type}", dtype, parts.lanes)


def _call(builder: Builder, function: str, like: Operand, *operands: Operand) -> Operand:
    call = builder.call(like.type, f"llvm.{function}", *((each.type, each.text) for each in operands))
    return builder.value(call, like.dtype, like.lanes)


def _pairs(builder: Builder, a: Operand, b: Operand, total: Operand) -> Operand:
    function = {4: "x86.sse2.pmadd.wd", 8: "x86.avx2.pmadd.wd", 16: "x86.avx512.pmaddw.d.512"}[total.lanes]
    return builder.binary("add", total, _call(builder, function, total, *(_parts(builder, x, _SHORT) for x in (a, b))))


def _unsigned_bytes(builder: Builder, a: Operand, b: Operand, total: Operand) -> Operand:
    """Newer LLVMs declare bytes here, and upgrade this form as they read it."""
    return _call(builder, f"x86.avx512.vpdpbusd.{32 * total.lanes}", total, total, a, b)


def _signed_bytes(builder: Builder, a: Operand, b: Operand, total: Operand) -> Operand:
    return _call(builder, "aarch64.neon.sdot.v4i32.v16i8", total, total, *(_parts(builder, x, _BYTE) for x in (b, a)))


DOTS = {
    f"{dot.name}_add": function
    for dot, function in ((PAIRS, _pairs), (UNSIGNED_BYTES, _unsigned_bytes), (SIGNED_BYTES, _signed_bytes))
}
