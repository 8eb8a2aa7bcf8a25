"""One kernel for groups that differ only in where their buffers begin, as the steps of an unrolled RNN do."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from headrace.graph.core import measured_in
from headrace.kernels.expressions import Buffer, Element, Expr, elements_in, transform
from headrace.kernels.group import Group
from headrace.kernels.statements import Kernel
from headrace.sizes import Size, Symbol, product, surely_at_least, symbols_of, terms_of, total


def with_offsets_named(group: Group) -> tuple[Group, dict[Symbol, Size]]:
    """The group with a symbol in place of the offset at which it uses each buffer, and the value of each symbol."""
    moving = {each.symbol for each in (*group.ranges, *group.reduced, *(slide.along for slide in group.slides))}
    starts: dict[Buffer, Size] = {}
    for element in elements_in(group.expressions):
        starts.setdefault(element.buffer, _offset(element.index, moving))
    starts = {buffer: start for buffer, start in starts.items() if start != 0 and surely_at_least(start, 0)}
    names = {buffer: Symbol(f"offset{number}") for number, buffer in enumerate(starts)}

    def named(expr: Expr) -> Expr:
        if isinstance(expr, Element) and expr.buffer in names:
            return replace(expr, index=expr.index - starts[expr.buffer] + names[expr.buffer])
        return expr

    values = {names[buffer]: start for buffer, start in starts.items()}
    return group.changed(lambda roots: transform(roots, named)) if values else group, values


def _offset(index: Size, moving: set[Symbol]) -> Size:
    """The terms that are known before the step begins."""
    terms = terms_of(index).items()
    return total(k * product(x) for x, k in terms if moving.isdisjoint(symbols_of(*x)) and not measured_in(*x))


@dataclass(frozen=True, eq=False)
class AtOffsets(Kernel):
    """A call of `original` with these values for some of its symbols."""

    offsets: Mapping[Any, Size] = field(default_factory=dict)

    @classmethod
    def of(cls, kernel: Kernel, offsets: Mapping[Symbol, Size]) -> "AtOffsets":
        return cls(**{each.name: getattr(kernel, each.name) for each in fields(Kernel)}, offsets=offsets)

    @cached_property
    def arguments(self) -> tuple[Any, ...]:
        return tuple(self.offsets.get(each, each) for each in super().arguments)
