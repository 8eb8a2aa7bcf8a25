"""A fused group: index ranges, a scalar body and its reductions. It says nothing of vectors or threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from headrace.kernels.expressions import (
    Apply,
    Buffer,
    Const,
    Element,
    Expr,
    Reduction,
    apply,
    cast_to,
    indices_in,
    replaced,
    substitute,
    walk,
)
from headrace.kernels.statements import Assign, Block, Fail
from headrace.kernels.target import DOTS
from headrace.sizes import Shape, Size, Symbol, fixed, flatten_index, product, stride_along, unflatten_index


@dataclass(frozen=True)
class Range:
    symbol: Symbol
    extent: Size
    collides: bool = False
    """Different steps may add to the same element, so one task must take them all."""

    @classmethod
    def named(cls, name: str, extent: Size, collides: bool = False) -> Range:
        return cls(Symbol(name, extent), extent, collides)


def extents(ranges: Sequence[Range]) -> Shape:
    return tuple(each.extent for each in ranges)


def points(ranges: Sequence[Range]) -> Size:
    return product(extents(ranges))


def position_in(ranges: Sequence[Range]) -> Size:
    """The row-major position of the point in hand."""
    return flatten_index((each.symbol for each in ranges), extents(ranges))


def coordinates(position: Size, ranges: Sequence[Range]) -> dict[Symbol, Size]:
    """The value of each range's symbol at a row-major position."""
    return dict(zip((each.symbol for each in ranges), unflatten_index(position, extents(ranges))))


@dataclass(frozen=True)
class Slide:
    """One axis of a convolution's windows. The image is read at `along`, which is `place * stride + tap * dilation`."""

    along: Range
    place: Range
    tap: Range
    stride: int
    dilation: int

    @property
    def span(self) -> int:
        return (fixed(self.tap.extent) - 1) * self.dilation + 1

    @property
    def position(self) -> Size:
        return self.place.symbol * self.stride + self.tap.symbol * self.dilation


@dataclass(frozen=True)
class Group:
    """At each point of `ranges`, sets `targets` to `values`. Ranges are listed outermost first."""

    name: str
    ranges: tuple[Range, ...]
    targets: tuple[Element, ...]
    values: tuple[Expr, ...]
    reduced: tuple[Range, ...] = ()
    """What each Reduction among the values runs over."""
    failures: tuple[Expr, ...] = ()
    """Conditions that fail the step."""
    is_matmul: bool = False
    """Its one reduction is a sum of products, whose first factor does not vary along the last range."""
    slides: tuple[Slide, ...] = ()
    """Its one reduction is a sum of products, whose first factor is an image that windows slide over."""
    totals: tuple[Element, ...] = ()
    terms: tuple[Expr, ...] = ()
    """Each total, which varies along the last range alone, is set to the sum of its term over the other ranges."""

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return self.targets + self.values + self.totals + self.terms + self.failures

    @property
    def reductions(self) -> list[Reduction]:
        return [expr for expr in walk(self.values + self.terms, stop_at=Reduction) if isinstance(expr, Reduction)]

    @property
    def sums_over_places(self) -> bool:
        """For a group with slides: whether it is the gradient of filters, and not a convolution."""
        return self.slides[0].place in self.reduced

    def changed(self, change: Callable[[Sequence[Expr]], tuple[Expr, ...]]) -> Group:
        new = iter(change(self.expressions))
        parts: dict[str, Any] = {
            part: tuple(islice(new, len(getattr(self, part))))
            for part in ("targets", "values", "totals", "terms", "failures")
        }
        return replace(self, **parts)

    def bound(self, bindings: dict[Symbol, Size]) -> Group:
        return self.changed(lambda expressions: substitute(expressions, bindings))

    def without_slides(self, slides: Sequence[Slide] | None = None) -> Group:
        """With the windows of all its slides, or of some, spelled out in the indices."""
        gone = self.slides if slides is None else slides
        kept = tuple(each for each in self.slides if each not in gone)
        return replace(self.bound({each.along.symbol: each.position for each in gone}), slides=kept) if gone else self

    def with_results(self, results: Sequence[Expr]) -> Group:
        """What is left to do once the reductions have given `results`."""
        given = dict(zip(self.reductions, results))
        return self.changed(lambda expressions: replaced(expressions, given))

    def body(self) -> Block:
        added = (apply("add", total, cast_to(term, total.dtype)) for total, term in zip(self.totals, self.terms))
        return [*map(Fail, self.failures), Assign(self.targets + self.totals, (*self.values, *added))]

    def flops(self) -> Size:
        terms = [each.term.name for each in self.reductions if isinstance(each.term, Apply)]
        products = terms.count("multiply") + sum(dot.terms * terms.count(dot.name) for dot in DOTS)
        return 2 * products * points(self.ranges) * points(self.reduced)

    def work(self) -> Size:
        """Roughly how many scalar operations it comes to."""
        terms = points(self.ranges) * points(self.reduced)
        # A register tile retires two multiply-adds in the time of one ordinary operation.
        inner = terms // 2 if self.is_matmul else terms * len(walk(each.term for each in self.reductions))
        return inner + points(self.ranges) * len(walk(self.expressions, stop_at=Reduction))


SLAB = Symbol("slab")


@dataclass(frozen=True)
class Chain:
    """Groups that run one after another for each SLAB, such as a row or an attention head, while that is in cache."""

    slabs: Size
    groups: tuple[Group, ...]
    private: tuple[Buffer, ...]
    """What only the chain reads. Each holds one slab."""

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return tuple(expr for group in self.groups for expr in group.expressions)


def filling(buffer: Buffer, value: float | Buffer) -> Group:
    """Sets all of `buffer` to a number, or to the contents of another."""
    whole = Range.named("i0", buffer.size)
    source = Element(value, whole.symbol) if isinstance(value, Buffer) else Const(value, buffer.dtype)
    return Group("copy" if isinstance(value, Buffer) else "fill", (whole,), (Element(buffer, whole.symbol),), (source,))


def merge_ranges(group: Group) -> Group:
    """Join each pair of neighbouring ranges that every index walks through as one."""
    for field in ("ranges", "reduced"):
        ranges: list[Range] = list(getattr(group, field))
        for position in reversed(range(len(ranges) - 1)):
            outer, inner = ranges[position : position + 2]
            if all(_contiguous(index, outer, inner) for index in indices_in(group.expressions)):
                joined = Range.named(inner.symbol.text, outer.extent * inner.extent, outer.collides or inner.collides)
                group = group.bound({outer.symbol: 0, inner.symbol: joined.symbol})
                ranges[position : position + 2] = [joined]
        group = replace(group, ranges=tuple(ranges)) if field == "ranges" else replace(group, reduced=tuple(ranges))
    return group


def _contiguous(index: Size, outer: Range, inner: Range) -> bool:
    stride = stride_along(index, inner.symbol)
    return stride is not None and stride_along(index, outer.symbol) == stride * inner.extent


def share(count: Size, part: Size, parts: Size) -> tuple[Size, Size]:
    """The start and stop of one of `parts` nearly equal parts of `range(count)`."""
    return part * count // parts, (part + 1) * count // parts


def totalling(group: Group, part: Range) -> tuple[tuple[Element, ...], Group]:
    """Where each part leaves its results, and a group that combines them in order and does the rest."""
    ranges = (part, *group.ranges)
    position = position_in(ranges)
    partials = tuple(Element(Buffer("partial", each.dtype, points(ranges)), position) for each in group.reductions)
    totals = [replace(reduction, term=partial) for reduction, partial in zip(group.reductions, partials)]
    rest = group.with_results(totals)
    return partials, replace(rest, name=f"{group.name}_total", reduced=(part,), is_matmul=False, slides=())


def split_reduction(group: Group, parts: Size) -> tuple[Group, Group]:
    """A group for the partial results of `parts` parts, and the one that totals them."""
    *leading, last = group.reduced
    divided, kept = (leading, [last]) if leading else ([last], [])
    part, step = Range.named("part", parts), Symbol("step")
    start, stop = share(points(divided), part.symbol, parts)
    partials, final = totalling(group, part)
    terms = substitute(group.reductions, coordinates(start + step, divided))
    reduced = (Range(step, stop - start), *kept)
    return Group(group.name, (part, *group.ranges), partials, terms, reduced, is_matmul=group.is_matmul), final
