"""C99, for the kernels that the host of an exported OpenCL model runs itself."""

from headrace.backends.c.dialect import Dialect

_BITS = 8, 16, 32, 64
_INTEGERS = {f"i{bits}": f"int{bits}" for bits in _BITS} | {f"u{bits}": f"uint{bits}" for bits in _BITS}


def _saturating(short: str, name: str) -> str:
    """C leaves a conversion undefined if the result does not fit."""
    least, most = "0" if short[0] == "u" else f"{name.upper()}_MIN", f"{name.upper()}_MAX"
    return f"#define to_{short}(x) ((x) >= (f64){most} ? {most} : (x) > (f64){least} ? ({short})(x) : {least})"


_HALVES = """
typedef u16 f16;

static inline f32 from_half(f16 bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  f32 finite = exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
  return (bits >> 15 ? -1 : 1) * (exponent < 31 ? finite : fraction ? NAN : INFINITY);
}

static inline f16 to_half(f32 x) {
  int exponent = -13, sign = signbit(x) ? 0x8000 : 0;
  if (!(fabsf(x) < 65520)) return sign | (x == x ? 0x7c00 : 0x7e00);
  if (fabsf(x) >= 0x1p-14f) frexpf(x, &exponent);
  return sign | (((exponent + 13) << 10) + (int)rintf(ldexpf(fabsf(x), 11 - exponent)));
}"""

_PRELUDE = [
    *(f"#include <{each}.h>" for each in ("stdbool", "stdint", "tgmath")),
    "typedef float f32;\ntypedef double f64;",
    *(f"typedef {name}_t {short};" for short, name in _INTEGERS.items()),
    *(_saturating(*each) for each in _INTEGERS.items()),
    _HALVES,
]

PLAIN = Dialect(
    prelude="\n".join([*_PRELUDE, "\n"]),
    header="static void {name}(i32 *failed, const i64 *arguments, i64 task)",
    buffer_parameter="",
    size_parameter="",
    buffer="{type} *{name} = ({type} *)(uintptr_t)arguments[{number}];",
    size="const i64 {name} = arguments[{number}];",
    address="(i64)(uintptr_t){name}",
    index="i64",
    task="task",
    item="0",
    scratch="",
    barrier="",
    fail="{ *failed = 1; return; }",
    bitcast="((union {{ {source} from; {to} to; }}){{{0}}}).to",
    to_integer="to_{to}({0})",
    load_half="from_half(*({0}))",
    store_half="*({0}) = to_half({1})",
)
