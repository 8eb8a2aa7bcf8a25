"""Rearranging, joining and selecting elements."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper, Named
from headrace.fluid.layers.arguments import listed, named_result, without_gradient
from headrace.fluid.layers.arrays import join_array, sole_array
from headrace.fluid.layers.size_inputs import Integers, constants_of, number_or_variable, size_inputs
from headrace.fluid.layers.tensor import assign
from headrace.ops.joining import MAX_PARTS

__all__ = [
    *("concat", "expand", "expand_as", "flatten", "flip", "is_empty", "meshgrid", "one_hot", "pad", "rank", "reshape"),
    *("reverse", "roll", "shape", "size", "slice", "split", "squeeze", "stack", "transpose", "unsqueeze", "unstack"),
]


def _rearrange(
    helper: LayerHelper,
    op_type: str,
    x: Variable,
    sizes: Named | None = None,
    out: Variable | None = None,
    **attrs: Any,
) -> Variable:
    return helper.emit(op_type, {"X": x, **(sizes or {})}, ["Out", "XShape"], into={"Out": out}, **attrs)[0]


def reshape(
    x: Variable,
    shape: Integers,
    actual_shape: Variable | None = None,
    act: str | None = None,
    inplace: bool = False,
    name: str | None = None,
) -> Variable:
    """A 0 in `shape` keeps that size of `x`, and a -1 takes what is left. With `inplace`, `x` itself changes.

    Unlike Fluid, which may declare any negative number for a size that follows from the others, it declares that size
    if it is known, and otherwise -1.
    """
    helper = LayerHelper("reshape2", name=name, act=act)
    sizes = size_inputs(helper, shape, "Shape", "ShapeTensor")
    if not sizes and actual_shape is not None:
        sizes = {"Shape": without_gradient(actual_shape)}
    out = _rearrange(helper, "reshape2", x, sizes, x if inplace else None, shape=constants_of(shape))
    return helper.append_activation(out)


def transpose(x: Variable, perm: Sequence[int], name: str | None = None) -> Variable:
    """Axis `i` of the result is axis `perm[i]` of `x`."""
    return _rearrange(LayerHelper("transpose", name=name), "transpose2", x, axis=perm)


def flatten(x: Variable, axis: int = 1, name: str | None = None) -> Variable:
    """A matrix whose rows span the axes before `axis`, and whose columns span the rest.

    Unlike Fluid, which may declare any negative number for a size that follows from the others, it declares that size
    if it is known, and otherwise -1.
    """
    return _rearrange(LayerHelper("flatten", name=name), "flatten2", x, axis=axis)


def squeeze(input: Variable, axes: Sequence[int], name: str | None = None) -> Variable:
    """Drop `axes`, which must have size 1; or with an empty list, every axis that has."""
    return _rearrange(LayerHelper("squeeze", name=name), "squeeze2", input, axes=axes)


def unsqueeze(input: Variable, axes: int | Integers, name: str | None = None) -> Variable:
    """Insert axes of size 1, one after another."""
    helper, given = LayerHelper("unsqueeze2", name=name), axes if isinstance(axes, Variable) else listed(axes)
    tensors = size_inputs(helper, given, "AxesTensor", "AxesTensorList")
    return _rearrange(helper, "unsqueeze2", input, tensors, axes=None if tensors else given)


def concat(input: Variable | Sequence[Variable], axis: int | Variable = 0, name: str | None = None) -> Variable:
    """Join variables, or the tensors of an array, along an axis that they have."""
    if (array := sole_array(input)) is not None and not isinstance(axis, Variable):
        return join_array(LayerHelper("concat", name=name), array, axis, use_stack=False)[0]
    number, variable = number_or_variable(axis)
    return LayerHelper("concat", name=name).emit("concat", {"X": input, "AxisTensor": variable}, axis=number)


def stack(x: Variable | Sequence[Variable], axis: int = 0) -> Variable:
    """Join variables of one shape, or the tensors of an array, along a new axis."""
    if (array := sole_array(x)) is not None:
        return join_array(LayerHelper("stack"), array, axis, use_stack=True)[0]
    return LayerHelper("stack").emit("stack", {"X": x}, "Y", axis=axis)


def unstack(x: Variable, axis: int = 0, num: int | None = None) -> list[Variable]:
    """A variable for each position on `axis`, without that axis. `num` is needed if its size is not declared."""
    helper = LayerHelper("unstack", input=x)
    shape = helper.input().shape
    if num is None and -len(shape) <= axis < len(shape):
        num = shape[axis]
    if num is None or not 0 < num <= MAX_PARTS:
        raise user_line().error(
            f"unstack: needs the size of axis {axis} of {x.name}, from 1 to {MAX_PARTS}", "give num"
        )
    return helper.emit("unstack", {"X": x}, ["Y"] * num, axis=axis, num=num)


def split(
    input: Variable, num_or_sections: int | Sequence[int | Variable], dim: int | Variable = -1, name: str | None = None
) -> list[Variable]:
    """Cut axis `dim` into that many equal parts, or into parts of those sizes, where a -1 takes what is left."""
    helper = LayerHelper("split", name=name, input=input)
    rank = len(helper.input().shape)
    # Fluid cannot load a negative axis.
    axis, variable = number_or_variable(dim + rank if isinstance(dim, int) and -rank <= dim < 0 else dim)
    inputs = {"X": input, "AxisTensor": variable}
    if isinstance(num_or_sections, Integral):
        if int(num_or_sections) > MAX_PARTS:
            raise user_line().error(f"split: cannot cut {input.name} into more than {MAX_PARTS} parts")
        return helper.emit("split", inputs, ["Out"] * int(num_or_sections), num=num_or_sections, axis=axis)
    sections = listed(num_or_sections)
    inputs |= size_inputs(helper, sections, "", "SectionsTensorList")
    return helper.emit("split", inputs, ["Out"] * len(sections), sections=constants_of(sections), axis=axis)


def slice(input: Variable, axes: Sequence[int], starts: Integers, ends: Integers) -> Variable:
    """Python's `start:end` on each of `axes`."""
    helper, flags = LayerHelper("slice"), [1] * len(listed(axes))
    inputs = {"Input": input}
    for slot, bounds in (("StartsTensor", starts), ("EndsTensor", ends)):
        inputs |= size_inputs(helper, bounds, slot, f"{slot}List")
        each_bound = [bounds] * len(flags) if isinstance(bounds, Variable) else listed(bounds)
        flags = [-1 if isinstance(bound, Variable) else flag for flag, bound in zip(flags, each_bound)]
    return helper.emit(
        "slice", inputs, axes=axes, starts=constants_of(starts), ends=constants_of(ends), infer_flags=flags
    )


def expand(x: Variable, expand_times: Integers, name: str | None = None) -> Variable:
    """Tile `x` that many times along each axis."""
    helper = LayerHelper("expand", name=name)
    counts = size_inputs(helper, expand_times, "ExpandTimes", "expand_times_tensor")
    return helper.emit("expand", {"X": x, **counts}, expand_times=constants_of(expand_times))


def expand_as(x: Variable, target_tensor: Variable, name: str | None = None) -> Variable:
    """Tile `x` to the shape of `target_tensor`, whose sizes must be multiples of its own."""
    return LayerHelper("expand_as", name=name).emit("expand_as", {"X": x, "target_tensor": target_tensor})


def meshgrid(input: Sequence[Variable], name: str | None = None) -> list[Variable]:
    """Each vector along an axis of its own, and repeated along those of the others."""
    return LayerHelper("meshgrid", name=name).emit("meshgrid", {"X": input}, ["Out"] * len(listed(input)))


def flip(input: Variable, dims: Sequence[int], name: str | None = None) -> Variable:
    """`input` backwards along those axes. `name` is the very name of the result."""
    helper = LayerHelper("flip", name=name)
    return helper.emit("flip", {"X": input}, into=named_result(helper), dims=listed(dims))


def roll(input: Variable, shifts: int | Sequence[int], dims: int | Sequence[int] | None = None) -> Variable:
    """Move the elements on by `shifts` along `dims`, wrapping around. With no `dims`, as if they were one vector."""
    helper = LayerHelper("roll", input=input)
    declared = helper.input().shape
    source, axes = (reshape(input, [-1, 1]), [0]) if dims is None else (input, listed(dims))
    out = helper.emit("roll", {"X": source}, dims=axes, shifts=listed(shifts))
    if declared.count(-1) > 1:  # which a list of sizes cannot say
        return (
            out
            if dims is not None
            else reshape(out, [shape(input)[at] if n < 0 else n for at, n in enumerate(declared)])
        )
    return reshape(out, declared, inplace=True)


def reverse(x: Variable, axis: int | Sequence[int]) -> Variable:
    """`x` backwards along one axis or several."""
    return LayerHelper("reverse").emit("reverse", {"X": x}, axis=listed(axis))


def pad(x: Variable, paddings: Sequence[int], pad_value: float = 0.0, name: str | None = None) -> Variable:
    """Surround `x` with `pad_value`. `paddings` holds the widths before and after each axis in turn.

    Unlike Fluid, its gradient is right for any width. Fluid's may take elements from the padding where a row is not a
    multiple of 8 floats.
    """
    return LayerHelper("pad", name=name).emit("pad", {"X": x}, paddings=paddings, pad_value=pad_value)


def one_hot(input: Variable, depth: int | Variable, allow_out_of_range: bool = False) -> Variable:
    """Replace the last axis, which holds one index, with `depth` floats that are 1 at that index and 0 elsewhere."""
    number, variable = number_or_variable(depth)
    inputs = {"X": input, "depth_tensor": variable}
    out = LayerHelper("one_hot").emit("one_hot", inputs, depth=number, allow_out_of_range=allow_out_of_range)
    return without_gradient(out)


def shape(input: Variable) -> Variable:
    """The sizes that `input` has when the program runs, as int32."""
    return LayerHelper("shape").emit("shape", {"Input": input})


def size(input: Variable) -> Variable:
    """How many elements `input` has when the program runs, as int64."""
    return LayerHelper("size").emit("size", {"Input": input})


def rank(input: Variable) -> Variable:
    """How many axes `input` is declared with, as int32."""
    return assign(np.array(len(input.shape), np.int32))


def is_empty(x: Variable, cond: Variable | None = None) -> Variable:
    """Whether `x` has no elements, written to `cond` if that is given."""
    out = LayerHelper("is_empty").emit("is_empty", {"X": x}, into={"Out": cond})
    return without_gradient(out)
