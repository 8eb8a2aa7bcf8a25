"""Tensor arrays: lists of tensors that a program writes and reads by position."""

from headrace.errors import user_line
from headrace.fluid import unique_name
from headrace.fluid.framework import DTypeSpec, Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import listed
from headrace.fluid.layers.blocks import check_scalar, check_variable, declare_like
from headrace.program.desc import VarType

__all__ = ["array_length", "array_read", "array_write", "create_array", "tensor_array_to_tensor"]

ARRAY = VarType.LOD_TENSOR_ARRAY


def temporary_like(helper: LayerHelper, like: Variable, **changes: object) -> Variable:
    """The layer's next temporary: a tensor that is otherwise declared as `like` is, except for `changes`."""
    return declare_like(like, unique_name.generate(f"{helper.name}.tmp"), **{"type": VarType.LOD_TENSOR} | changes)


def create_array(dtype: DTypeSpec) -> Variable:
    """An empty tensor array."""
    helper = LayerHelper("array")
    return helper.create_variable(name=f"{helper.name}.out", type=ARRAY, dtype=dtype)


def array_write(x: Variable, i: Variable, array: Variable | None = None) -> Variable:
    """Put `x` at position `i` of `array`, or of a new array, and return the array."""
    check_variable(x, "array_write: x")
    check_scalar(i, "array_write: i", ["int64"])
    helper = LayerHelper("array_write")
    if array is None:
        array = helper.create_variable(name=f"{helper.name}.out", type=ARRAY, dtype=x.dtype)
    check_variable(array, "array_write: array", ARRAY)
    helper.append_op("write_to_array", {"X": x, "I": i}, {"Out": array})
    array.desc.set_shape(x.shape)
    array.desc.set_dtype(x.dtype)
    array.desc.set_lod_level(x.lod_level)
    return array


def array_read(array: Variable, i: Variable) -> Variable:
    """The tensor at position `i`."""
    check_variable(array, "array_read: array", ARRAY)
    check_scalar(i, "array_read: i", ["int64"])
    helper = LayerHelper("array_read")
    return helper.emit("read_from_array", {"X": array, "I": i}, into={"Out": temporary_like(helper, array)})


def array_length(array: Variable) -> Variable:
    """One more than the highest position written, as an int64 of shape [1]."""
    check_variable(array, "array_length: array", ARRAY)
    helper = LayerHelper("array_length")
    out = temporary_like(helper, array, shape=[1], dtype="int64", lod_level=0, stop_gradient=True)
    return helper.emit("lod_array_length", {"X": array}, into={"Out": out})


def tensor_array_to_tensor(
    input: Variable, axis: int = 1, name: str | None = None, use_stack: bool = False
) -> tuple[Variable, Variable]:
    """The tensors of an array, concatenated or stacked along `axis`; and the size of each along that axis."""
    check_variable(input, "tensor_array_to_tensor: input", ARRAY)
    return join_array(LayerHelper("tensor_array_to_tensor", name=name), input, axis, use_stack)


def sole_array(given: object) -> Variable | None:
    """The array, if that is all that a layer was given in place of a list of variables."""
    variables: list[Variable] = listed(given)
    return variables[0] if [getattr(each, "type", None) for each in variables] == [ARRAY] else None


def join_array(helper: LayerHelper, array: Variable, axis: int, use_stack: bool) -> tuple[Variable, Variable]:
    shape = list(array.shape)
    if shape:
        rank = len(shape) + use_stack
        if not -rank <= axis < rank:
            raise user_line().error(f"{helper.layer_type}: axis {axis} is outside the result's {rank} axes")
        shape[axis % rank : axis % rank + (not use_stack)] = [-1]
    out = temporary_like(helper, array, shape=shape, lod_level=0)
    sizes = helper.create_variable_for_type_inference("int32")
    outputs = {"Out": out, "OutIndex": sizes}
    helper.append_op("tensor_array_to_tensor", {"X": array}, outputs, {"axis": axis, "use_stack": use_stack})
    return out, sizes
