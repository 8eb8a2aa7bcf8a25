"""What a C function takes, read from its own parameter list."""

import re
from dataclasses import dataclass

import numpy as np

from headrace.custom.c_sources import Source
from headrace.errors import Origin, user_line
from headrace.graph.core import DType

_DTYPES = {"float": "float32", "double": "float64", "int": "int32", "bool": "bool", "uint8_t": "uint8"} | {
    f"int{bits}_t": f"int{bits}" for bits in (8, 16, 32, 64)
}
_COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_PARAMETER = re.compile(r"(const )?(\w+)( const)? (\* (?:(?:const|restrict|__restrict|__restrict__) )*)?(\w+)")


@dataclass(frozen=True)
class Parameter:
    name: str
    c_type: str
    is_buffer: bool
    is_const: bool

    @property
    def dtype(self) -> DType:
        return np.dtype(_DTYPES[self.c_type])

    def __str__(self) -> str:
        return f"{'const ' * self.is_const}{self.c_type} {'*' * self.is_buffer}{self.name}"


@dataclass(frozen=True)
class Prototype:
    name: str
    parameters: tuple[Parameter, ...]
    origin: Origin

    @property
    def inputs(self) -> list[Parameter]:
        return [each for each in self.parameters if each.is_buffer and each.is_const]

    @property
    def outputs(self) -> list[Parameter]:
        return [each for each in self.parameters if each.is_buffer and not each.is_const]

    def size_in(self, parameter: Parameter) -> tuple[str, int | None] | None:
        """The buffer and its axis for a name like `x_dim0`, and no axis for `x_size`."""
        found = re.fullmatch(r"(\w+)_(?:size|dim(\d+))", parameter.name)
        if not found or not any(each.is_buffer and each.name == found[1] for each in self.parameters):
            return None
        return found[1], None if found[2] is None else int(found[2])

    def __str__(self) -> str:
        return f"int {self.name}({', '.join(map(str, self.parameters))})"


def read_prototype(source: Source, name: str) -> Prototype:
    code = _COMMENT_OR_STRING.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), source.text)
    found = re.search(rf"\bint\s+{name}\s*\(([^()]*)\)\s*\{{", code)
    if found is None:
        hint = f"define int {name}(...), which returns 0 unless it fails"
        raise user_line().error(f"the C defines no function {name} that returns int", hint)
    origin = source.origin_of(found.start())
    prototype = Prototype(name, tuple(_parameter(text, name, origin) for text in found[1].split(",")), origin)
    if not prototype.inputs or not prototype.outputs:
        raise origin.error(f"{name} needs an input, which is a const pointer, and an output, which is a plain one")
    for each in prototype.parameters:
        if not each.is_buffer and prototype.size_in(each) and each.c_type != "int64_t":
            raise origin.error(f"{name}: the size {each.name} must be an int64_t, not {each.c_type}")
    return prototype


def _parameter(text: str, function: str, origin: Origin) -> Parameter:
    found = _PARAMETER.fullmatch(" ".join(text.replace("*", " * ").split()))
    if found is None or found[2] not in _DTYPES:
        hint = f"each is a number or a pointer, with a name, and with one of the types {', '.join(_DTYPES)}"
        raise origin.error(f"{function} cannot take the parameter `{text.strip()}`", hint)
    return Parameter(found[5], found[2], bool(found[4]), bool(found[1] or found[3]))
