"""Convolution and its adjoint, as contractions of windows."""

from collections.abc import Sequence

import numpy as np

from headrace.graph.core import BOOL, Value
from headrace.graph.elementwise import where
from headrace.graph.facts import fixed, require, sizes_equal
from headrace.graph.reductions import contract
from headrace.graph.sources import constant
from headrace.graph.views import Slice, along_axis, reshape
from headrace.graph.windows import Fold, Padding, Window, unfold
from headrace.sizes import Shape

_WIDE = 16


def _filter_window(x: Value, filters: Value, strides: Sequence[int], dilations: Sequence[int]) -> Window:
    require(x.rank == filters.rank == len(strides) + 2, f"cannot convolve {x} with filters {filters}")
    return Window(tuple(map(fixed, filters.shape[2:])), tuple(strides), tuple(dilations))


def _split_groups(x: Value, axis: int, groups: int) -> Value:
    even = groups > 0 and sizes_equal(x.shape[axis] % groups, 0)
    require(even, f"axis {axis} of {x} does not divide into {groups} groups")
    return x if groups == 1 else reshape(x, (*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]))


def _widened(filters: Value, groups: int) -> tuple[Value, int]:
    """Joins neighbouring narrow groups into one whose filters are block-diagonal, so that its channels fill vectors."""
    count, inner, *taps = filters.shape
    outer = _split_groups(filters, 0, groups).shape[groups > 1]
    if not (isinstance(outer, int) and isinstance(inner, int)) or outer * inner <= 1:
        return filters, groups
    joined = max((k for k in range(1, _WIDE // max(outer, inner) + 1) if groups % k == 0), default=1)
    if joined == 1:
        return filters, groups
    blocks = reshape(filters, (groups // joined, joined, outer, 1, inner, *taps))
    diagonal = along_axis(constant(np.eye(joined)[:, np.newaxis], BOOL), 1, blocks.rank)
    return reshape(where(diagonal, blocks, 0), (count, joined * inner, *taps)), groups // joined


def _terms(window: Window, groups: int) -> tuple[str, str, str]:
    """Einsum terms for the windows of a convolution's input, its filters and its output."""
    places, taps, group = "xyz"[: window.rank], "uvw"[: window.rank], "g" * (groups > 1)
    return f"n{group}i{places}{taps}", f"{group}oi{taps}", f"n{group}o{places}"


def convolve(
    x: Value, filters: Value, strides: Sequence[int], padding: Padding, dilations: Sequence[int], groups: int = 1
) -> Value:
    """Correlate `x[batch, channel, ...]` with `filters[out, channel / groups, ...]`, on up to three axes."""
    window = _filter_window(x, filters, strides, dilations)
    channels = filters.shape[1] * groups
    require(sizes_equal(x.shape[1], channels), f"the filters {filters} expect {channels} channels, got {x}")
    filters, groups = _widened(filters, groups)
    windows = unfold(_split_groups(x, 1, groups), window, padding)
    out = contract("{},{}->{}".format(*_terms(window, groups)), windows, _split_groups(filters, 0, groups))
    return reshape(out, (x.shape[0], filters.shape[0], *out.shape[-window.rank :]))


def convolve_transposed(
    x: Value,
    filters: Value,
    strides: Sequence[int],
    padding: Padding,
    dilations: Sequence[int],
    groups: int,
    extents: Shape,
) -> Value:
    """The adjoint of `convolve`, for an input whose last axes are `extents`."""
    window = _filter_window(x, filters, strides, dilations)
    require(
        sizes_equal(x.shape[1], filters.shape[0]), f"the filters {filters} expect {filters.shape[0]} channels, got {x}"
    )
    filters, groups = _widened(filters, groups)
    spec = "{2},{1}->{0}".format(*_terms(window, groups))
    windows = contract(spec, _split_groups(x, 1, groups), _split_groups(filters, 0, groups))
    out = Fold(window, tuple(before + size + after for size, (before, after) in zip(extents, padding)))(windows)
    leading = out.shape[: -window.rank]
    starts = (0,) * len(leading) + tuple(before for before, _ in padding)
    out = Slice(starts, (1,) * out.rank, leading + extents)(out)
    return reshape(out, (x.shape[0], filters.shape[1] * groups, *extents))
