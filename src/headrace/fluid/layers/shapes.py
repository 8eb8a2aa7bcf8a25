"""Rearranging, joining and selecting elements."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import listed, without_gradient
from headrace.ops.joining import MAX_PARTS

__all__ = [
    *("concat", "expand", "flatten", "gather", "one_hot", "pad", "reshape", "shape", "slice", "split", "squeeze"),
    *("stack", "transpose", "unsqueeze"),
]


def _rearrange(helper: LayerHelper, op_type: str, x: Variable, out: Variable | None = None, **attrs: Any) -> Variable:
    return helper.emit(op_type, {"X": x}, ["Out", "XShape"], into={"Out": out}, **attrs)[0]


def reshape(
    x: Variable,
    shape: Sequence[int],
    actual_shape: None = None,
    act: str | None = None,
    inplace: bool = False,
    name: str | None = None,
) -> Variable:
    """A 0 in `shape` keeps that size of `x`, and a -1 takes what is left. With `inplace`, `x` itself changes."""
    if actual_shape is not None:
        raise user_line().error("reshape: actual_shape is not supported yet", "use 0 and -1 in shape")
    helper = LayerHelper("reshape2", name=name, act=act)
    return helper.append_activation(_rearrange(helper, "reshape2", x, x if inplace else None, shape=shape))


def transpose(x: Variable, perm: Sequence[int], name: str | None = None) -> Variable:
    """Axis `i` of the result is axis `perm[i]` of `x`."""
    return _rearrange(LayerHelper("transpose", name=name), "transpose2", x, axis=perm)


def flatten(x: Variable, axis: int = 1, name: str | None = None) -> Variable:
    """A matrix whose rows span the axes before `axis`, and whose columns span the rest."""
    return _rearrange(LayerHelper("flatten", name=name), "flatten2", x, axis=axis)


def squeeze(input: Variable, axes: Sequence[int], name: str | None = None) -> Variable:
    """Drop `axes`, which must have size 1; or with an empty list, every axis that has."""
    return _rearrange(LayerHelper("squeeze", name=name), "squeeze2", input, axes=axes)


def unsqueeze(input: Variable, axes: int | Sequence[int], name: str | None = None) -> Variable:
    """Insert axes of size 1, one after another."""
    return _rearrange(LayerHelper("unsqueeze2", name=name), "unsqueeze2", input, axes=listed(axes))


def concat(input: Variable | Sequence[Variable], axis: int = 0, name: str | None = None) -> Variable:
    """Join variables along an axis that they have."""
    return LayerHelper("concat", name=name).emit("concat", {"X": input}, axis=axis)


def stack(x: Variable | Sequence[Variable], axis: int = 0) -> Variable:
    """Join variables of one shape along a new axis."""
    return LayerHelper("stack").emit("stack", {"X": x}, "Y", axis=axis)


def split(
    input: Variable, num_or_sections: int | Sequence[int], dim: int = -1, name: str | None = None
) -> list[Variable]:
    """Cut axis `dim` into that many equal parts, or into parts of those sizes, where a -1 takes what is left."""
    helper = LayerHelper("split", name=name, input=input)
    rank = len(helper.input().shape)
    axis = dim + rank if isinstance(dim, int) and -rank <= dim < 0 else dim  # Fluid cannot load a negative one
    if isinstance(num_or_sections, Integral):
        if int(num_or_sections) > MAX_PARTS:
            raise user_line().error(f"split: cannot cut {input.name} into more than {MAX_PARTS} parts")
        return helper.emit("split", {"X": input}, ["Out"] * int(num_or_sections), num=num_or_sections, axis=axis)
    sections = listed(num_or_sections)
    return helper.emit("split", {"X": input}, ["Out"] * len(sections), sections=sections, axis=axis)


def slice(input: Variable, axes: Sequence[int], starts: Sequence[int], ends: Sequence[int]) -> Variable:
    """Python's `start:end` on each of `axes`."""
    flags = [1] * len(listed(axes))
    return LayerHelper("slice").emit("slice", {"Input": input}, axes=axes, starts=starts, ends=ends, infer_flags=flags)


def expand(x: Variable, expand_times: Sequence[int], name: str | None = None) -> Variable:
    """Tile `x` that many times along each axis."""
    return LayerHelper("expand", name=name).emit("expand", {"X": x}, expand_times=expand_times)


def pad(x: Variable, paddings: Sequence[int], pad_value: float = 0.0, name: str | None = None) -> Variable:
    """Surround `x` with `pad_value`. `paddings` holds the widths before and after each axis in turn."""
    return LayerHelper("pad", name=name).emit("pad", {"X": x}, paddings=paddings, pad_value=pad_value)


def gather(input: Variable, index: Variable, overwrite: bool = True) -> Variable:
    """The rows at `index`. With `overwrite`, a row taken several times gets only the last of its gradients."""
    return LayerHelper("gather").emit("gather", {"X": input, "Index": index}, overwrite=overwrite)


def one_hot(input: Variable, depth: int, allow_out_of_range: bool = False) -> Variable:
    """Replace the last axis, which holds one index, with `depth` floats that are 1 at that index and 0 elsewhere."""
    out = LayerHelper("one_hot").emit("one_hot", {"X": input}, depth=depth, allow_out_of_range=allow_out_of_range)
    return without_gradient(out)


def shape(input: Variable) -> Variable:
    """The sizes that `input` has when the program runs, as int32."""
    return LayerHelper("shape").emit("shape", {"Input": input})
