"""Gives large sums of products to the GPU maker's libraries, which take only plain tensors.

A map first writes out a factor that has a prologue, padding or another layout. An epilogue is another map.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from headrace.kernels.expressions import Buffer, Element, Expr, symbols_in
from headrace.kernels.group import Group, Range, points, position_in
from headrace.kernels.nests import is_contiguous
from headrace.kernels.statements import CallLibrary, Kernel
from headrace.kernels.target import Gpu
from headrace.sizes import Size, smallest, stride_along, substitute, surely_at_least, symbols_of, typical

Ranges = tuple[Range, ...]


class Plain(NamedTuple):
    """A tensor as a library takes it."""

    first: Element
    layout: Sequence[Size] = ()


@dataclass(frozen=True)
class Tensor:
    """A factor or the result. Written out, it is row-major over `ranges`."""

    expr: Expr
    ranges: Ranges
    is_half: bool

    def written_out(self) -> Element:
        return Element(Buffer("plain", self.expr.dtype, points(self.ranges), self.is_half), position_in(self.ranges))

    def as_it_lies(self) -> Plain | None:
        x = self.expr
        if not isinstance(x, Element) or x.operands or x.buffer.is_half != self.is_half:
            return None
        start = substitute(x.index, dict.fromkeys((each.symbol for each in self.ranges), 0))
        layout = self._layout(x.index - start)
        return None if layout is None else Plain(Element(x.buffer, start), layout)

    def _layout(self, index: Size) -> Sequence[Size] | None:
        return () if index == position_in(self.ranges) else None


@dataclass(frozen=True)
class Matrices(Tensor):
    """One for each point of `batch`. A line runs along `inner`, and any stride will do that keeps the lines apart."""

    batch: Ranges
    outer: Ranges
    inner: Ranges
    has_terms_inside: bool

    def _layout(self, index: Size) -> Sequence[Size] | None:
        batch = stride_along(index, self.batch[-1].symbol) if self.batch else 0
        line = stride_along(index, self.outer[-1].symbol)
        if batch is None or line is None or symbols_of(batch, line) & {each.symbol for each in self.ranges}:
            return None
        is_strided = index == batch * position_in(self.batch) + line * position_in(self.outer) + position_in(self.inner)
        are_apart = surely_at_least(batch, 0) and surely_at_least(line, points(self.inner))
        return (int(self.has_terms_inside), line, batch) if is_strided and are_apart else None


@dataclass(frozen=True)
class Product:
    routine: str
    first: Tensor
    second: Tensor
    result: Tensor
    sizes: Sequence[Size]


def as_product(group: Group, gpu: Gpu) -> Product | None:
    """None unless a library is worth a call, and has a routine for it."""
    if gpu.library_flops is None or not group.is_matmul or any(each.collides for each in group.ranges):
        return None
    [reduction] = group.reductions
    if reduction.dtype.kind != "f" or typical(group.flops()) < gpu.library_flops:
        return None
    is_half = gpu.stores_half and reduction.dtype == "float32"
    return _convolution(group, is_half) if group.slides else _matmul(group, is_half)


def in_steps(group: Group, product: Product, gpu: Gpu) -> list[Group | Kernel]:
    """To be run one after another."""
    steps: list[Group | Kernel] = []

    def in_own_buffer(tensor: Tensor) -> tuple[Element, Plain]:
        plain = replace(tensor, expr=(element := tensor.written_out())).as_it_lies()
        assert plain is not None
        return element, plain

    def read(factor: Tensor) -> Plain:
        if (plain := factor.as_it_lies()) is None:
            target, plain = in_own_buffer(factor)
            steps.append(Group("stage", factor.ranges, (target,), (factor.expr,)))
        return plain

    first, second, finish = read(product.first), read(product.second), []
    has_epilogue = group.values != (product.result.expr,) or group.failures
    if has_epilogue or (result := replace(product.result, expr=group.targets[0]).as_it_lies()) is None:
        element, result = in_own_buffer(product.result)
        finish = [replace(group.with_results([element]), name="finish", reduced=(), is_matmul=False, slides=())]
    numbers = [points(group.ranges), points(group.reduced), *product.sizes, *first.layout, *second.layout]
    call = CallLibrary(product.routine, [first.first, second.first, result.first], numbers, gpu.uses_tf32)
    kernel = Kernel(group.name, [call], smallest(points(group.ranges), 1), group.work(), flops=group.flops(), items=1)
    return [*steps, kernel, *finish]


def _by_role(group: Group, ranges: Sequence[Range]) -> tuple[Ranges, Ranges, Ranges]:
    """Those along which both factors vary, those along which the second does not, and the rest."""
    first, second = map(symbols_in, group.reductions[0].term.operands)
    return (
        tuple(each for each in ranges if each.symbol in second and each.symbol in first),
        tuple(each for each in ranges if each.symbol not in second),
        tuple(each for each in ranges if each.symbol in second and each.symbol not in first),
    )


def _matmul(group: Group, is_half: bool) -> Product | None:
    [reduction], (batch, rows, columns), terms = group.reductions, _by_role(group, group.ranges), group.reduced
    if not rows or not columns:
        return None

    def matrices(expr: Expr, kept: Ranges) -> Matrices:
        along_terms = Matrices(expr, (*batch, *kept, *terms), is_half, batch, kept, terms, True)
        across = Matrices(expr, (*batch, *terms, *kept), is_half, batch, terms, kept, False)
        return along_terms if not across.as_it_lies() and is_contiguous(expr, terms[-1]) else across

    first, second = map(matrices, reduction.term.operands, (rows, columns))
    result = Tensor(reduction, (*batch, *rows, *columns), is_half=False)
    return Product("matmul", first, second, result, [*map(points, (batch, rows, columns, terms))])


def _convolution(group: Group, is_half: bool) -> Product | None:
    """Channels come last. An axis that no window slides along counts with the batch or the channels."""
    [reduction], slides, is_gradient = group.reductions, group.slides, group.sums_over_places
    image, other = reduction.term.operands
    places, taps = tuple(each.place for each in slides), tuple(each.tap for each in slides)
    summed, kept = (places, taps) if is_gradient else (taps, places)
    if (
        len(slides) > 3
        or reduction.dtype != "float32"  # cuDNN is not to be relied on for float64 with the channels last
        or not set(summed) <= set(group.reduced)
        or symbols_in(image) & {each.symbol for each in (*places, *taps)}
        or symbols_in(other) & {each.symbol for each in kept}
    ):
        return None
    groups, rows, filters = _by_role(group, [each for each in group.ranges if each not in kept])
    terms = tuple(each for each in group.reduced if each not in summed)
    batch, channels = (terms, rows) if is_gradient else (rows, terms)
    covered = [Range(x.along.symbol, (x.place.extent - 1) * x.stride + x.span) for x in slides]
    if not all(surely_at_least(each.extent, 1) for each in places):  # or there might be nothing to read
        covered = [Range(x.symbol, x.extent * smallest(place.extent, 1)) for x, place in zip(covered, places)]

    weights, maps = (*groups, *filters, *taps, *channels), (*batch, *places, *groups, *filters)
    windows = [size for x, y in zip(covered, slides) for size in (x.extent, y.tap.extent, y.stride, y.dilation)]
    return Product(
        "filter_gradient" if is_gradient else "convolution",
        Tensor(image, (*batch, *covered, *groups, *channels), is_half),
        Tensor(other, maps if is_gradient else weights, is_half),
        Tensor(reduction, weights if is_gradient else maps, is_half),
        [*map(points, (batch, groups, channels, filters)), *windows],
    )
