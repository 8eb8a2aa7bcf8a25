"""The kernel language's functions as LLVM instructions.

No fast-math flag is set. A value that two kernels each recompute must come out the same in both, bit for bit,
since gradients find maxima by equality.
"""

from headrace.backends.llvm.builder import Builder, Operand, constant, type_name
from headrace.backends.llvm.dots import DOTS
from headrace.backends.llvm.rare import RARE_CALLS, call_where
from headrace.kernels.expressions import BOOL, DType

# For floats, signed integers, and unsigned integers or booleans.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "subtract": ("fsub", "sub", "sub"),
    "multiply": ("fmul", "mul", "mul"),
    "divide": ("fdiv", "", ""),
    "less": ("fcmp olt", "icmp slt", "icmp ult"),
    "less_equal": ("fcmp ole", "icmp sle", "icmp ule"),
    "equal": ("fcmp oeq", "icmp eq", "icmp eq"),
    "bitwise_and": ("", "and", "and"),
    "bitwise_or": ("", "or", "or"),
    "bitwise_xor": ("", "xor", "xor"),
    "left_shift": ("", "shl", "shl"),
    "right_shift": ("", "ashr", "lshr"),
}
_INTRINSICS = {"multiply_add": "fmuladd", "power": "pow", "absolute": "fabs"} | {
    name: name for name in ("sqrt", "floor", "exp", "log")
}


def apply(builder: Builder, name: str, operands: list[Operand], dtype: DType) -> Operand:
    x = operands[0]
    is_float = x.dtype.kind == "f"
    if name in _INSTRUCTIONS:
        return builder.binary(_INSTRUCTIONS[name][0 if is_float else 1 if x.dtype.kind == "i" else 2], *operands)
    if name in _INTRINSICS and is_float:
        return builder.intrinsic(_INTRINSICS[name], *operands)
    if name in DOTS:
        return DOTS[name](builder, *builder.together(*operands))
    if name in RARE_CALLS:
        return call_where(builder, RARE_CALLS[name], *builder.together(*operands))
    match name:
        case "where":
            return builder.select(*operands)
        case "multiply_add":  # of narrow integers, which LLVM makes one widening instruction
            a, b, total = (_cast(builder, each, dtype) for each in builder.together(*operands))
            return builder.binary("add", total, builder.binary("mul", b, a))  # ARMv7 takes a lane only as the second
        case "lane":
            return builder.some_lanes(x, int(operands[1].text), 1)
        case "cast":
            return _cast(builder, x, dtype)
        case "bitcast":
            return builder.convert("bitcast", x, dtype)
        case "maximum" | "minimum":
            return _extreme(builder, name, *operands)
        case "negative":
            return (
                builder.value(f"fneg {x}", dtype, x.lanes) if is_float else builder.binary("sub", constant(0, dtype), x)
            )
        case "absolute":
            return builder.intrinsic("smax", x, apply(builder, "negative", [x], dtype))
        case "invert":
            return builder.binary("xor", x, constant(-1, dtype))
        case "fmod" if is_float:
            return builder.binary("frem", *operands)
        case "fmod" | "floor_divide":
            return _divide_integers(builder, name, *operands)
    raise AssertionError(f"no instruction for {name} on {x.dtype}")


def across_lanes(builder: Builder, combiner: str, x: Operand) -> Operand:
    """Combines halves, so that the order is fixed and most steps are vector instructions."""
    if x.lanes == 1:
        return x
    head = 1 << (x.lanes.bit_length() - 1)
    if head == x.lanes:
        halves = [builder.some_lanes(x, start, head // 2) for start in (0, head // 2)]
        return across_lanes(builder, combiner, apply(builder, combiner, halves, x.dtype))
    parts = builder.some_lanes(x, 0, head), builder.some_lanes(x, head, x.lanes - head)
    return apply(builder, combiner, [across_lanes(builder, combiner, part) for part in parts], x.dtype)


def _extreme(builder: Builder, name: str, a: Operand, b: Operand) -> Operand:
    """NaN wins. Against a constant, as in ReLU, this is a single instruction."""
    take_b = apply(builder, "less", [a, b] if name == "maximum" else [b, a], BOOL)
    result = builder.select(take_b, b, a)
    if b.dtype.kind == "f" and not (b.is_constant and b.text[2:5] not in ("7ff", "fff")):
        result = builder.select(builder.binary("fcmp uno", b, b), b, result)
    return result


def _cast(builder: Builder, x: Operand, dtype: DType) -> Operand:
    source = x.dtype
    signed = source.kind == "i"
    if dtype == BOOL:
        return builder.binary("fcmp une" if source.kind == "f" else "icmp ne", x, constant(0, source))
    if source.kind == "f" and dtype.kind == "f":
        return builder.convert("fpext" if dtype.itemsize > source.itemsize else "fptrunc", x, dtype)
    if source.kind == "f":
        converted = builder.convert("fptosi" if dtype.kind == "i" else "fptoui", x, dtype)
        return builder.value(f"freeze {converted}", dtype, x.lanes)  # out of range it would be poison
    if dtype.kind == "f":
        return builder.convert("sitofp" if signed else "uitofp", x, dtype)
    if type_name(source) == type_name(dtype):
        return Operand(x.text, dtype, x.lanes)
    return builder.convert("trunc" if dtype.itemsize < source.itemsize else "sext" if signed else "zext", x, dtype)


def _divide_integers(builder: Builder, name: str, a: Operand, b: Operand) -> Operand:
    """The processor traps on a divisor of 0, and may on -1, so it is never given those."""
    zero, one = constant(0, a.dtype), constant(1, a.dtype)
    by_zero = builder.binary("icmp eq", b, zero)
    if a.dtype.kind == "u":
        result = builder.binary("urem" if name == "fmod" else "udiv", a, builder.select(by_zero, one, b))
        return builder.select(by_zero, zero, result)
    by_minus_one = builder.binary("icmp eq", b, constant(-1, a.dtype))
    divisor = builder.select(builder.binary("or", by_zero, by_minus_one), one, b)
    remainder = builder.binary("srem", a, divisor)
    if name == "fmod":
        return remainder
    signs_differ = builder.binary("icmp slt", builder.binary("xor", remainder, divisor), zero)
    rounded_up = builder.binary("and", builder.binary("icmp ne", remainder, zero), signs_differ)
    quotient = builder.binary("sub", builder.binary("sdiv", a, divisor), builder.select(rounded_up, one, zero))
    return builder.select(by_zero, zero, builder.select(by_minus_one, builder.binary("sub", zero, a), quotient))
