"""The bits of floats, in either width.

Nothing here converts between floats and integers or shifts a signed integer: at 64 bits, AVX2 has neither for vectors.
"""

import numpy as np

from headrace.kernels.expressions import Apply, Const, DType, Expr, apply


def by_width(x: Expr, single: int, double: int) -> int:
    return single if x.dtype.itemsize == 4 else double


def mantissa_bits(dtype: DType) -> int:
    return int(np.finfo(dtype).nmant)


def bias(dtype: DType) -> int:
    return int(np.finfo(dtype).maxexp) - 1


def rounder(dtype: DType) -> int:
    """Adding it to a float leaves the nearest integer in the low bits."""
    return 3 << (mantissa_bits(dtype) - 1)


def bits_of_number(value: float, dtype: DType) -> int:
    return int(dtype.type(value).view(f"u{dtype.itemsize}"))


def bits_of(x: Expr) -> Expr:
    return Apply("bitcast", (x,), np.dtype(f"u{x.dtype.itemsize}"))


def from_bits(bits: Expr) -> Expr:
    return Apply("bitcast", (bits,), np.dtype(f"f{bits.dtype.itemsize}"))


def power_of_two(biased: Expr) -> Expr:
    """The exponent is in the low bits. Those of a rounder are shifted out."""
    return from_bits(apply("left_shift", biased, mantissa_bits(from_bits(biased).dtype)))


def flipped_by(x: Expr, bits: Expr) -> Expr:
    """`x`, negated where the highest of `bits` is set."""
    sign = apply("bitwise_and", bits, bits_of(Const(-0.0, x.dtype)))
    return from_bits(apply("bitwise_xor", bits_of(x), sign))


def floor(x: Expr) -> Expr:
    magnitude, all_whole = apply("absolute", x), 1 << mantissa_bits(x.dtype)
    nearest = flipped_by(apply("subtract", apply("add", magnitude, all_whole), all_whole), bits_of(x))
    below = apply("where", apply("less", x, nearest), apply("subtract", nearest, 1), nearest)
    return apply("where", apply("less", magnitude, all_whole), below, x)
