"""Turns the data gradient of a convolution, or a transposed convolution, into plain convolutions.

Those write each result once, divide into any number of tasks, may use Winograd's algorithm, and fuse with what follows.
"""

from functools import reduce
from itertools import product as each_combination
from operator import add
from typing import NamedTuple

from headrace import graph as g
from headrace.compiler.structure import fills_vectors, is_matmul
from headrace.graph import Value
from headrace.graph.reductions import Contract
from headrace.graph.rewrite import rule
from headrace.graph.views import Pad, Slice
from headrace.graph.windows import Fold, Window
from headrace.sizes import Size, ceil_div, fixed, surely_at_least

_MOST_PHASES = 9


class _Phase(NamedTuple):
    """Along one axis: every `stride`th result from `first`, and the taps that reach those, last first."""

    first: int
    stride: int
    places: Size
    last_tap: int
    taps: int
    padding: tuple[Size, Size]


def _phases(window: Window, axis: int, start: int, results: Size, places: Size) -> list[_Phase]:
    size, stride, dilation = window.sizes[axis], window.strides[axis], window.dilations[axis]
    phases = []
    for first in range(stride):
        taps, count = range((first + start) % stride, size, stride), ceil_div(results - first, stride)
        reach = (len(taps) - 1) * dilation
        before = reach - (first + start) // stride
        if taps and count != 0:
            phases.append(_Phase(first, stride, count, taps[-1], len(taps), (before, count + reach - places - before)))
    return phases


def _convolved(contraction: Value, phases: tuple[_Phase, ...], dilations: tuple[int, ...]) -> Value:
    op, (source, filters), rank = contraction.op, contraction.inputs, len(phases)
    assert isinstance(op, Contract)
    sizes, leading = tuple(each.taps for each in phases), filters.rank - rank
    starts, steps = zip(*[(0, 1)] * leading, *((each.last_tap, -each.stride) for each in phases))
    flipped = Slice(starts, steps, filters.shape[:leading] + sizes)(filters)
    windows = g.unfold(source, Window(sizes, (1,) * rank, dilations), [each.padding for each in phases])
    return Contract(op.left + op.result[-rank:], op.right, op.result[:-rank])(windows, flipped)


def _interleaved(part: Value, phases: tuple[_Phase, ...], whole: Value) -> Value:
    starts, steps = zip(*[(0, 1)] * (whole.rank - len(phases)), *((each.first, each.stride) for each in phases))
    return Pad(starts, steps, whole.shape, 0)(part)


@rule(Slice, Fold)
def convolve_instead_of_folding(op: Slice | Fold, x: Value) -> Value | None:
    """With stride 1, that is a convolution with flipped filters. Otherwise it is one for each phase of the stride."""
    out = op(x)
    folded = x if isinstance(op, Slice) else out
    if not isinstance(folded.op, Fold) or not isinstance(spec := folded.inputs[0].op, Contract):
        return None
    window, contraction = folded.op.window, folded.inputs[0]
    rank, source = window.rank, contraction.inputs[0]
    places, taps = spec.result[-2 * rank : -rank], spec.result[-rank:]
    starts, steps = (op.starts[-rank:], op.steps) if isinstance(op, Slice) else ((0,) * rank, (1,))
    is_convolution = spec.left.endswith(places) and spec.right.endswith(taps)
    if not is_convolution or set(places) & set(spec.right) or set(taps) & set(spec.left):
        return None
    if set(steps) != {1} or out.shape[:-rank] != folded.shape[:-rank] or not all(isinstance(k, int) for k in starts):
        return None
    is_strided = set(window.strides) != {1}
    if is_strided and not (
        set(window.dilations) == {1} and is_matmul(contraction) and fills_vectors(out.shape[-rank - 1])
    ):
        return None

    extents = list(zip(map(fixed, starts), out.shape[-rank:], source.shape[-rank:]))
    by_axis = [_phases(window, axis, *each) for axis, each in enumerate(extents)]
    # A convolution multiplies its padding too, so it must have no more places than the source.
    is_economical = all(
        surely_at_least(each.padding[0], 0)
        and surely_at_least(each.padding[1], 0)
        and surely_at_least(old, each.places)
        for phases, (_, _, old) in zip(by_axis, extents)
        for each in phases
    )
    combinations = list(each_combination(*by_axis))
    if not is_economical or not 0 < len(combinations) <= _MOST_PHASES:
        return None
    return reduce(
        add, (_interleaved(_convolved(contraction, each, window.dilations), each, out) for each in combinations)
    )
