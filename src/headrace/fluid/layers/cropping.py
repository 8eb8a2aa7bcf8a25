"""Taking a box out of a variable, or putting it in a larger one."""

from collections.abc import Sequence

from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import listed
from headrace.fluid.layers.size_inputs import Integers, constants_of, size_inputs

__all__ = ["crop", "crop_tensor", "pad_constant_like", "strided_slice"]


def crop(
    x: Variable,
    shape: Variable | Sequence[int] | None = None,
    offsets: Variable | Sequence[int] | None = None,
    name: str | None = None,
) -> Variable:
    """The box that begins at `offsets`. A variable as `shape` gives its own shape; a size of -1 reaches to the end."""
    helper = LayerHelper("crop", name=name, input=x)
    offsets = [0] * len(helper.input().shape) if offsets is None else offsets
    like, corner = (given if isinstance(given, Variable) else None for given in (shape, offsets))
    attrs = {"shape": shape if like is None else None, "offsets": offsets if corner is None else None}
    return helper.emit("crop", {"X": x, "Y": like, "Offsets": corner}, "Out", into=None, **attrs)


def crop_tensor(
    x: Variable, shape: Integers | None = None, offsets: Integers | None = None, name: str | None = None
) -> Variable:
    """`crop`, where `shape` and `offsets` may be vectors of sizes, or lists that hold variables."""
    helper = LayerHelper("crop_tensor", name=name, input=x)
    rank, out = len(helper.input().shape), helper.create_variable_for_type_inference(None)
    offsets, shape = [0] * rank if offsets is None else offsets, [-1] * rank if shape is None else shape
    inputs = {"X": x} | size_inputs(helper, offsets, "Offsets", "OffsetsTensor")
    inputs |= size_inputs(helper, shape, "Shape", "ShapeTensor")
    corner = constants_of(offsets) or [-1] * rank
    return helper.emit("crop_tensor", inputs, into={"Out": out}, offsets=corner, shape=constants_of(shape, unknown=0))


def pad_constant_like(x: Variable, y: Variable, pad_value: float = 0.0, name: str | None = None) -> Variable:
    """`y`, padded at the end of each axis to the shape of `x`."""
    helper = LayerHelper("pad_constant_like", name=name)
    return helper.emit("pad_constant_like", {"X": x, "Y": y}, pad_value=pad_value)


def strided_slice(
    input: Variable, axes: Sequence[int], starts: Integers, ends: Integers, strides: Integers
) -> Variable:
    """Python's `start:end:stride` on each of `axes`; but going backwards, an end of -1 is before the first element.

    Unlike Fluid, a stride below -1 always begins at `start`. Fluid counts such strides from the other end.
    """
    helper, flags = LayerHelper("strided_slice"), [1] * len(listed(axes))
    inputs, attrs = {"Input": input}, {}
    for name, given in (("starts", starts), ("ends", ends), ("strides", strides)):
        inputs |= size_inputs(helper, given, f"{name.title()}Tensor", f"{name.title()}TensorList")
        attrs[name] = constants_of(given)
        if isinstance(given, list | tuple) and len(given) == len(flags):
            flags = [-1 if isinstance(each, Variable) else flag for flag, each in zip(flags, given)]
    return helper.emit("strided_slice", inputs, "Out", into=None, axes=axes, infer_flags=flags, **attrs)
