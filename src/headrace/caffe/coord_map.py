"""How positions in one top of a NetSpec relate to those in another, for aligning them with a Crop layer.

A map is (axis, scale, shift), and takes x to scale * x + shift on the axes after `axis`. None stands for any axis.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from headrace.caffe.net_spec import Function, Top, layers
from headrace.runtime.scope import Array

Map = tuple[int | None, Any, Any]

PASS_THROUGH_LAYERS = [
    *("AbsVal", "BN", "BNLL", "BatchNorm", "Bias", "Clip", "Dropout", "ELU", "Eltwise", "Exp", "LRN", "Log", "MVN"),
    *("Normalize", "PReLU", "Power", "ReLU", "ReLU6", "Scale", "Sigmoid", "Split", "Swish", "TanH", "Threshold"),
]
"""The types that move nothing. A script may add its own."""

_IDENTITY: Map = (None, 1, 0)


class UndefinedMapException(Exception):
    """The layer's outputs have no positions in its input."""


class AxisMismatchException(Exception):
    """Two maps are for different axes."""


def conv_params(fn: Function) -> tuple[int, Array, Array, Array]:
    """The axis, the stride, the size of the dilated kernel and the padding."""
    given = _settings(fn, "pooling_param" if fn.type_name == "Pooling" else "convolution_param")
    if "kernel_size" not in given and "kernel_h" not in given:
        raise UndefinedMapException(f"this {fn.type_name} layer has no kernel size")

    def sizes(name: str, default: int) -> Array:
        stem = name.removesuffix("_size")
        pair = [given.get(f"{stem}_{side}") for side in "hw"]
        if pair == [None, None]:
            return np.array(given.get(name, default), ndmin=1)
        return np.array([default if each is None else each for each in pair])

    extent = sizes("dilation", 1) * (sizes("kernel_size", 1) - 1) + 1
    return given.get("axis", 1), sizes("stride", 1), extent, sizes("pad", 0)


def crop_params(fn: Function) -> tuple[int, Array]:
    """The first axis that is cropped, and the offsets."""
    given = _settings(fn, "crop_param")
    return given.get("axis", 2), np.array(given.get("offset", 0), ndmin=1)


def coord_map(fn: Function) -> Map:
    """From a layer's bottom to its top."""
    if fn.type_name in PASS_THROUGH_LAYERS:
        return _IDENTITY
    if fn.type_name == "Crop":
        first_axis, offsets = crop_params(fn)
        return first_axis - 1, 1, -offsets
    if fn.type_name not in ("Convolution", "Deconvolution", "Im2col", "Pooling"):
        raise UndefinedMapException(f"a {fn.type_name} layer has no map of coordinates")
    axis, stride, extent, pad = conv_params(fn)
    to_window_centre = (axis, stride, (extent - 1) / 2 - pad)
    return to_window_centre if fn.type_name == "Deconvolution" else inverse(to_window_centre)


def compose(base_map: Map, next_map: Map) -> Map:
    """The map that applies `next_map`, and then `base_map`."""
    (axis, scale, shift), (inner_axis, inner_scale, inner_shift) = base_map, next_map
    if len({axis, inner_axis} - {None}) > 1:
        raise AxisMismatchException(f"one layer works after axis {axis}, and another after axis {inner_axis}")
    return inner_axis if axis is None else axis, scale * inner_scale, scale * inner_shift + shift


def inverse(coord_map: Map) -> Map:
    axis, scale, shift = coord_map
    return axis, 1 / scale, -shift / scale


def coord_map_from_to(top_from: Top, top_to: Top) -> Map:
    """By way of a blob that both are computed from."""
    sources = dict(_ancestors(top_from))
    for ancestor, to_target in _ancestors(top_to):
        if ancestor in sources:
            return compose(to_target, inverse(sources[ancestor]))
    raise RuntimeError("the two tops do not come from one blob by layers that keep positions")


def crop(top_from: Top, top_to: Top) -> Any:
    """A Crop layer that cuts from `top_from` what lies over `top_to`."""
    axis, scale, shift = coord_map_from_to(top_from, top_to)
    offsets = -np.array(shift, ndmin=1)
    whole = np.round(offsets).astype(int)
    # AssertionError is what Caffe raises.
    if not np.allclose(scale, 1):
        raise AssertionError(f"cannot crop: the scales of the two tops differ by a factor of {scale}")
    if not np.allclose(offsets, whole) or whole.min() < 0:
        raise AssertionError(f"cannot crop at the offsets {offsets}: change the padding, to make them whole and >= 0")
    return layers.Crop(top_from, top_to, crop_param={"axis": 2 if axis is None else axis + 1, "offset": whole.tolist()})


def _settings(fn: Function, field: str) -> Mapping[str, Any]:
    return {**fn.params, **fn.params.get(field, {})}


def _ancestors(top: Top) -> Iterator[tuple[Top, Map]]:
    """The nearest first, each with the map from it to `top`."""
    maps, queue = {top: _IDENTITY}, deque([top])
    while queue:
        blob = queue.popleft()
        yield blob, maps[blob]
        with suppress(UndefinedMapException):
            # The second bottom of a Crop gives only a size.
            for bottom in blob.fn.inputs[: 1 if blob.fn.type_name == "Crop" else None]:
                if bottom not in maps:
                    maps[bottom] = compose(maps[blob], coord_map(blob.fn))
                    queue.append(bottom)
