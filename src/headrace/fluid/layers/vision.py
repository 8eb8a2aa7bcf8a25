"""Layers that rearrange, crop, warp and compare images."""

from collections.abc import Sequence

import numpy as np

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import listed
from headrace.fluid.layers.seeds import seeded
from headrace.fluid.layers.windows import Sides, per_axis

__all__ = [
    *("affine_grid", "fsp_matrix", "grid_sampler", "maxout", "mean_iou", "pixel_shuffle", "random_crop"),
    *("shuffle_channel", "similarity_focus", "space_to_depth", "temporal_shift", "unfold"),
]


def temporal_shift(x: Variable, seg_num: int, shift_ratio: float = 0.25, name: str | None = None) -> Variable:
    """In each clip of `seg_num` frames, delay a share of the channels by a frame, and advance as many more."""
    helper = LayerHelper("temporal_shift", name=name)
    return helper.emit("temporal_shift", {"X": x}, seg_num=seg_num, shift_ratio=shift_ratio)


def pixel_shuffle(x: Variable, upscale_factor: int) -> Variable:
    """Enlarge images by turning each run of `upscale_factor ** 2` channels into a square of places."""
    return LayerHelper("pixel_shuffle").emit("pixel_shuffle", {"X": x}, upscale_factor=upscale_factor)


def space_to_depth(x: Variable, blocksize: int, name: str | None = None) -> Variable:
    """Trade `blocksize` times the height and width for channels, in the order of Darknet's "reorg" layer."""
    return LayerHelper("space_to_depth", name=name).emit("space_to_depth", {"X": x}, blocksize=blocksize)


def shuffle_channel(x: Variable, group: int, name: str | None = None) -> Variable:
    """Interleave the channels of `group` groups.

    Unlike Fluid, it takes each gradient back to its own channel. Fluid shuffles them a second time.
    """
    return LayerHelper("shuffle_channel", name=name).emit("shuffle_channel", {"X": x}, group=group)


def maxout(x: Variable, groups: int, name: str | None = None, axis: int = 1) -> Variable:
    """The largest of each run of `groups` channels."""
    if axis not in (1, 3, -1):
        raise user_line().error(f"maxout: axis must be 1 for NCHW, or 3 or -1 for NHWC; got {axis!r}")
    return LayerHelper("maxout", name=name).emit("maxout", {"X": x}, groups=groups, axis=axis % 4)


def unfold(
    x: Variable,
    kernel_sizes: Sides,
    strides: Sides = 1,
    paddings: Sides = 0,
    dilations: Sides = 1,
    name: str | None = None,
) -> Variable:
    """A column for each place of a sliding window. Four `paddings` are the top, left, bottom and right."""
    given = {"kernel_sizes": kernel_sizes, "strides": strides, "dilations": dilations}
    window = {argument: per_axis(value, 2, argument) for argument, value in given.items()}
    window["paddings"] = listed(paddings) if len(listed(paddings)) == 4 else per_axis(paddings, 2, "paddings") * 2
    return LayerHelper("unfold", name=name).emit("unfold", {"X": x}, "Y", into=None, **window)


def random_crop(x: Variable, shape: Sequence[int], seed: int | Variable | None = None) -> Variable:
    """Crop the last axes of each example to `shape`. Layers with the same seed crop at the same places."""
    helper = LayerHelper("random_crop")
    state, start = seeded(helper, np.random.randint(-65536, 65536) if seed is None else seed)
    return helper.emit("random_crop", {"X": x, "Seed": state}, into={"SeedOut": state}, shape=shape, startup_seed=start)


def affine_grid(theta: Variable, out_shape: Sequence[int] | Variable, name: str | None = None) -> Variable:
    """For `grid_sampler`: where each 2 by 3 matrix takes each place of NCHW images of `out_shape`.

    As in Fluid, `name` is not used.
    """
    tensor, sizes = (out_shape, None) if isinstance(out_shape, Variable) else (None, out_shape)
    inputs = {"Theta": theta, "OutputShape": tensor}
    return LayerHelper("affine_grid").emit("affine_grid", inputs, "Output", output_shape=sizes)


def grid_sampler(x: Variable, grid: Variable, name: str | None = None) -> Variable:
    """Read images bilinearly at each (x, y) of `grid`. Their corners are at -1 and 1, and zeros lie beyond."""
    return LayerHelper("grid_sampler", name=name).emit("grid_sampler", {"X": x, "Grid": grid}, "Output")


def fsp_matrix(x: Variable, y: Variable) -> Variable:
    """For each example, the mean product of each channel of `x` with each of `y`."""
    return LayerHelper("fsp_matrix").emit("fsp", {"X": x, "Y": y})


def similarity_focus(input: Variable, axis: int, indexes: Sequence[int], name: str | None = None) -> Variable:
    """A mask, the same all along `axis`, of the largest elements at `indexes` that share no row or column."""
    return LayerHelper("similarity_focus", name=name).emit("similarity_focus", {"X": input}, axis=axis, indexes=indexes)


def mean_iou(input: Variable, label: Variable, num_classes: int) -> tuple[Variable, Variable, Variable]:
    """The mean intersection over union of the classes that occur; and each class's mistakes and hits.

    Unlike Fluid, it refuses a class outside `range(num_classes)`, since it has no count for one.
    """
    inputs, outputs = {"Predictions": input, "Labels": label}, ["OutMeanIou", "OutWrong", "OutCorrect"]
    mean, wrong, correct = LayerHelper("mean_iou").emit("mean_iou", inputs, outputs, num_classes=num_classes)
    return mean, wrong, correct
