"""The kernel language's functions in C. Integers wrap, and no division traps."""

from headrace.backends.c.dialect import Dialect, type_name
from headrace.backends.c.writer import Operand, Writer, in_vector
from headrace.kernels.expressions import BOOL, DType

_FOR_FLOATS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negative": "-{0}",
    "multiply_add": "fma({0}, {1}, {2})",
    "absolute": "fabs({0})",
    "power": "pow({0}, {1})",
    "fmod": "fmod({0}, {1})",
    "maximum": "{0} < {1} || {1} != {1} ? {1} : {0}",
    "minimum": "{1} < {0} || {1} != {1} ? {1} : {0}",
} | {name: f"{name}({{0}})" for name in ("sqrt", "floor", "exp", "log", "tanh", "erf", "sin", "cos")}
"""Each also serves for vectors."""

# C leaves the overflow of signed integers undefined, so that arithmetic is done in the unsigned type `u`.
_FOR_INTEGERS = {
    "add": "({u}){0} + ({u}){1}",
    "subtract": "({u}){0} - ({u}){1}",
    "multiply": "({u}){0} * ({u}){1}",
    "multiply_add": "({u}){0} * ({u}){1} + ({u}){2}",
    "negative": "-({u}){0}",
    "absolute": "{0} < 0 ? -({u}){0} : ({u}){0}",
    "maximum": "{0} < {1} ? {1} : {0}",
    "minimum": "{1} < {0} ? {1} : {0}",
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_xor": "{0} ^ {1}",
    "invert": "~{0}",
    "left_shift": "({u}){0} << {1}",
    "right_shift": "{0} >> {1}",
    "fmod": "{1} == 0 || {1} == -1 ? 0 : {0} % {1}",
    "floor_divide": "{1} == 0 ? 0 : {1} == -1 ? -({u}){0} : ({u})({0} / {1} - ({0} % {1} != 0 && ({0} ^ {1}) < 0))",
}
_FOR_UNSIGNED = {"fmod": "{1} == 0 ? 0 : {0} % {1}", "floor_divide": "{1} == 0 ? 0 : {0} / {1}", "absolute": "{0}"}
_FOR_ALL = {"less": "{0} < {1}", "less_equal": "{0} <= {1}", "equal": "{0} == {1}", "where": "{0} ? {1} : {2}"}


def apply(writer: Writer, name: str, operands: list[Operand], dtype: DType) -> Operand:
    lanes = max(len(each.parts) for each in operands)
    if name in _FOR_FLOATS and (kind := writer.vector_type(dtype, lanes)):
        text = _FOR_FLOATS[name].format(*(writer.as_vector(each, lanes) for each in operands))
        return in_vector(writer.named(kind, text), dtype, lanes)
    template, source = _template(writer.dialect, name, operands[0].dtype, dtype), operands[0].dtype
    types = {"u": "u64" if dtype.itemsize == 8 else "u32", "to": type_name(dtype), "source": type_name(source)}
    texts = [template.format(*(each.lane(lane) for each in operands), **types) for lane in range(lanes)]
    return writer.by_lane(texts, dtype)


def _template(dialect: Dialect, name: str, source: DType, dtype: DType) -> str:
    if name == "cast":
        return "{0} != 0" if dtype == BOOL else dialect.to_integer if source.kind == "f" != dtype.kind else "({to}){0}"
    if name == "bitcast":
        return dialect.bitcast
    if name in _FOR_ALL:
        return _FOR_ALL[name]
    if dtype.kind == "f":
        return _FOR_FLOATS[name]
    if dtype == BOOL and name == "invert":
        return "!{0}"
    template = _FOR_UNSIGNED.get(name, _FOR_INTEGERS[name]) if dtype.kind == "u" else _FOR_INTEGERS[name]
    return f"({{to}})({template})"
