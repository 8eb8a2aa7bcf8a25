"""A transposed convolution, such as the data gradient of an unpadded one, as the transpose of each of Winograd's steps.

Its tiles are those of the smaller side, so it multiplies no padding. Their results overlap, and add to the target.
"""

from dataclasses import replace
from functools import partial

from headrace.kernels.cpu.winograd.convolution import Convolution
from headrace.kernels.cpu.winograd.tiles import suits_winograd
from headrace.kernels.expressions import symbols_in
from headrace.kernels.group import Group, Range, Slide, points
from headrace.kernels.statements import Block, Kernel
from headrace.kernels.target import Target
from headrace.sizes import Size, largest, stride_along


def schedule_transposed_winograd(group: Group, target: Target) -> list[Kernel] | None:
    """For a matmul that adds its results into windows: a kernel for the filters, and one that uses them."""
    if (
        not group.is_matmul
        or group.slides
        or not suits_winograd(group := replace(group, slides=_slides(group)), target)
    ):
        return None
    convolution = _Transposed(group, target)
    return [convolution.filters_kernel(), convolution.kernel()]


def _slides(group: Group) -> tuple[Slide, ...]:
    """Over the target, if its windows have two axes, along which a place and a tap each move as far."""
    places, taps = (
        [each for each in group.ranges if each.collides and each.symbol in symbols_in(factor)]
        for factor in group.reductions[0].term.operands
    )
    moves = [[stride_along(group.targets[0].index, each.symbol) for each in ranges] for ranges in (places, taps)]
    has_filters = not group.ranges[-1].collides  # which a single channel has no range for
    if len(places) != 2 or moves[0] != moves[1] or not has_filters:
        return ()
    return tuple(
        Slide(Range.named(f"{place.symbol}_along", place.extent + tap.extent - 1), place, tap, 1, 1)
        for place, tap in zip(places, taps)
    )


class _Transposed(Convolution):
    @property
    def inseparable(self) -> Size:
        return largest(points(self.places), 1)

    def _transform_tile(self) -> Block:
        return self._transformed([each.results for each in self.transforms], partial(self.at_place, self.image))

    def _prefetches(self) -> Block:
        return []

    def _finish_tile(self) -> Block:
        along = {each.place.symbol: each.along.symbol for each in self.slides}
        group = self.group.bound({**along, **{each.tap.symbol: 0 for each in self.slides}})
        backs = [each.inputs.transposed for each in self.transforms]
        return self._finished(backs, [each.along for each in self.slides], group)
