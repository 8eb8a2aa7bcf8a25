"""The schedule for depthwise convolutions and the gradients of their filters. Lanes go along the channels.

The rows of the image that the windows cover are kept in a ring in scratch memory. So each element is padded and
computed once, however many windows it is in.
"""

from functools import reduce
from itertools import product as each_combination

from headrace.kernels.cpu.epilogue import finish
from headrace.kernels.cpu.lookahead import further_on, streams
from headrace.kernels.cpu.loops import covering, off_crowding, over_range, task_count
from headrace.kernels.expressions import Buffer, Const, Element, Expr, Variable, apply, moved, substitute
from headrace.kernels.group import Group, Range, points, share, totalling
from headrace.kernels.nests import decode
from headrace.kernels.statements import TASK, Assign, Block, Kernel, Loop, Prefetch, assign, let
from headrace.kernels.target import Target
from headrace.sizes import Size, Symbol, ceil_div, clamp, fixed, smallest

_WIDEST_PIECE = 128
_PLACES_AT_ONCE = 3
_ROW, _FIRST_ROW, _PLACE = map(Symbol, ["row", "first_row", "first_place"])


def schedule_depthwise(group: Group, target: Target) -> tuple[Kernel]:
    rows = _Rows(group, target)
    first, *others = map(rows.factors, rows.taps)
    result = reduce(lambda total, pair: apply("multiply_add", *pair, total), others, apply("multiply", *first))
    return (rows.kernel([], group.with_results([result]), result),)


def schedule_depthwise_gradient(group: Group, target: Target) -> tuple[Kernel, Group]:
    """A kernel for partial sums, and a group for the rest."""
    rows = _Rows(group, target)
    part = Range.named("part", rows.tasks)
    partials, final = totalling(group, part)
    totals = tuple(each for taps in rows.taps for each in moved(partials, {part.symbol: TASK, **taps}))
    terms = tuple(apply("multiply", *rows.factors(taps)) for taps in rows.taps)
    zeros = [Assign(totals, [Const(0, each.dtype) for each in totals])]
    clear = over_range(rows.channel, rows.lanes, lambda _: zeros)
    return rows.kernel(clear, Group(group.name, group.ranges, (), (), totals=totals, terms=terms)), final


class _Rows:
    """Walks down the images, a piece of their width at a time."""

    def __init__(self, group: Group, target: Target) -> None:
        [reduction] = group.reductions
        self.group, self.channel, self.lanes = group, group.ranges[-1], target.lanes(reduction.dtype)
        self.target = target
        self.image, self.other = reduction.term.operands
        self.down, self.across = down, across = group.slides
        self.taps: list[dict[Symbol, Size]] = [
            {down.tap.symbol: u, across.tap.symbol: v}
            for u, v in each_combination(*(range(fixed(each.tap.extent)) for each in group.slides))
        ]

        self.pixel = off_crowding(fixed(self.channel.extent), reduction.dtype)
        fitting = target.cache_bytes // 4 // (down.span * self.pixel * reduction.dtype.itemsize * across.stride)
        self.width = fixed(clamp(fitting, 1, _WIDEST_PIECE))
        self.line = off_crowding(((self.width - 1) * across.stride + across.span) * self.pixel, reduction.dtype)
        self.ring = Buffer("ring", reduction.dtype, down.span * self.line)
        piece = Range.named("piece", ceil_div(across.place.extent, self.width))
        self.start, self.stop = share(across.place.extent, 0 if piece.extent == 1 else piece.symbol, piece.extent)

        windowed = [self.channel, down.place, down.tap, across.place, across.tap]
        self.rows = [*(each for each in group.ranges + group.reduced if each not in windowed), piece, down.place]
        self.tasks = clamp(task_count(group.work(), target), 1, points(self.rows))

    def _in_ring(self, y: Size, x: Size) -> Element:
        column = (x - self.start * self.across.stride) * self.pixel + self.channel.symbol
        return Element(self.ring, y % self.down.span * self.line + column)

    def factors(self, taps: dict[Symbol, Size]) -> tuple[Expr, ...]:
        return substitute([self._in_ring(self.down.position, self.across.position), self.other], taps)

    def kernel(self, first: Block, each_place: Group, result: Expr | None = None) -> Kernel:
        """A convolution gives its `result` for one place."""
        down, across, group = self.down, self.across, self.group
        y, x, top = down.along.symbol, across.along.symbol, down.place.symbol * down.stride
        soon = further_on(streams([self.image], self.channel, [down.along], self.target))
        copy = covering(self.channel, self.lanes, [soon, assign(self._in_ring(y, x), self.image)])
        line = Loop(x, self.start * across.stride, (self.stop - 1) * across.stride + across.span, copy)
        continues = smallest(smallest(down.place.symbol, _ROW - _FIRST_ROW), 1)
        new_lines = Loop(y, top + continues * max(down.span - down.stride, 0), top + down.span, [line])

        def along_row(body: Block) -> Block:
            return [Loop(across.place.symbol, rest, self.stop, body)]

        ahead, rest = self._in_next_row(each_place), self.start
        row = [*decode(_ROW, self.rows), new_lines]
        if result is not None and not group.totals:
            rest = self.stop - (self.stop - self.start) % _PLACES_AT_ONCE
            row.append(Loop(_PLACE, self.start, rest, self._several_places(result, ahead), _PLACES_AT_ONCE))
        if rest != self.stop:
            row += finish(each_place, along_row, 0, self.channel.extent, self.lanes, [Prefetch(ahead)])
        start, stop = share(points(self.rows), TASK, self.tasks)
        body = [*first, let(_FIRST_ROW, start), Loop(_ROW, _FIRST_ROW, stop, row)]
        return Kernel(group.name, body, self.tasks, group.work(), [self.ring], flops=group.flops())

    def _several_places(self, result: Expr, ahead: list[Element]) -> Block:
        """In one statement, so that each weight, and each pixel that their windows share, is loaded once."""
        places: list[dict[Symbol, Size]] = [{self.across.place.symbol: _PLACE + n} for n in range(_PLACES_AT_ONCE)]

        def body(lanes: int) -> Block:
            sums = [Variable(f"sum{n}", result.dtype, lanes) for n in range(len(places))]
            rests = (self.group.with_results([each]).bound(at).body() for each, at in zip(sums, places))
            return [
                Prefetch([each for at in places for each in moved(ahead, at)]),
                Assign(sums, [substitute([result], at)[0] for at in places]),
                *(statement for rest in rests for statement in rest),
            ]

        return over_range(self.channel, self.lanes, body)

    def _in_next_row(self, each_place: Group) -> list[Element]:
        """What will be touched for this place."""
        down, across = self.down, self.across
        touched = streams(each_place.expressions, self.channel, [down.place], self.target)
        ahead = moved(
            [each for each in touched if each.buffer is not self.ring], {down.place.symbol: down.place.symbol + 1}
        )
        pixels = streams([self.image], self.channel, [down.along], self.target)
        top = down.place.symbol * down.stride + max(down.span, down.stride)
        left = across.place.symbol * across.stride + across.span // 2
        for u, v in each_combination(*(range(min(each.stride, each.span)) for each in (down, across))):
            ahead += moved(pixels, {down.along.symbol: top + u, across.along.symbol: left + v})
        return ahead
