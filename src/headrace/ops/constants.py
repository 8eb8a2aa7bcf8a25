"""Tensors whose elements come from attributes and sizes."""

from decimal import Decimal

import numpy as np

from headrace import graph as g
from headrace.errors import OperandError
from headrace.graph import Value
from headrace.graph.core import DType
from headrace.ops.attributes import Floats, Ints, Longs
from headrace.ops.define import operator
from headrace.ops.requirements import one_number
from headrace.ops.samples import Sample, bools, exactly, floats, int32s, ints, ragged
from headrace.ops.size_inputs import Parts, sizes
from headrace.ops.values import Ragged
from headrace.program.desc import NUMPY_TYPES, VarType
from headrace.sizes import Shape, product


def element_type(code: int) -> DType:
    """The dtype that an attribute gives by its number in the file format."""
    g.require(code in NUMPY_TYPES, f"{code} is not the number of a dtype")
    g.require(code != VarType.FP16, "float16 is not supported")
    return NUMPY_TYPES[VarType(code)]


def index_type(code: int) -> DType:
    g.require(code in (VarType.INT32, VarType.INT64), "dtype must be int32 or int64")
    return element_type(code)


def checked_shape(shape: Shape) -> Shape:
    g.require(all(g.size_at_least(size, 0) for size in shape), f"the shape {list(shape)} has a negative size")
    return shape


def with_batch_size(shape: Shape, axis: int, like: Value, like_axis: int) -> Shape:
    """`shape`, with the size on `axis` taken from `like_axis` of `like`."""
    g.require(0 <= axis < len(shape), f"the shape {list(shape)} has no axis {axis}")
    return g.resized(shape, axis, like.shape[g.axis_of(like, like_axis)])


def _filled(shape: Shape, code: int, value: float, text: str) -> Value:
    """`text` wins if there is any: it keeps the digits that a float32 attribute loses."""
    dtype = element_type(code)
    try:
        number = Decimal(text or value)
        if dtype.kind in "iu" and not -(2**63) <= number < 2**63:  # before `int` spells out all its digits
            raise OverflowError
        fill = int(number) if dtype.kind in "iu" else float(number)
    except (ArithmeticError, ValueError):
        raise OperandError(f"cannot fill {dtype} with {text or value!r}") from None
    return g.full(checked_shape(shape), fill, dtype)


@operator(
    "ValueTensor? ShapeTensor? ShapeTensorList[]? -> Out",
    lod_from="",
    samples=[
        Sample(shape=(5, 3), value=0.1),
        Sample(None, int32s(2, 3), value=2),
        Sample(floats(1), None, [int32s(2), int32s(3)], shape=(-1, 3)),
        Sample(shape=(2,), dtype=VarType.INT64, str_value=str(2**60 + 1)),
        Sample(shape=(2,), dtype=VarType.INT32, value=-3.7),
        Sample(shape=(2,), dtype=VarType.BOOL, value=1, str_value="1.0"),
        Sample(shape=(2,), dtype=VarType.FP64, str_value="0.1"),
        Sample(shape=(1,), str_value="-inf").against(lambda: exactly([-np.inf])),
    ],
    rejects=[
        (Sample(shape=(-1, 3)), "[-1, 3] has a negative size"),
        (Sample(shape=(1,), dtype=VarType.INT64, value=np.inf), "cannot fill int64 with inf"),
        (Sample(shape=(1,), dtype=VarType.INT32, value=2**40), "does not fit in int32"),
        (Sample(shape=(1,), dtype=VarType.INT64, str_value="1e999999"), "cannot fill int64 with '1e999999'"),
        (Sample(shape=(1,), str_value="many"), "cannot fill float32 with 'many'"),
        (Sample(shape=(1,), dtype=99), "99 is not the number of a dtype"),
    ],
)
def fill_constant(
    fill: Value | None,
    whole: Value | None,
    parts: Parts,
    *,
    shape: Longs = (),
    dtype: int = VarType.FP32,
    value: float = 0.0,
    str_value: str = "",
) -> Value:
    wanted = tuple(sizes(shape, whole, parts))
    if fill is None:
        return _filled(wanted, dtype, value, str_value)
    return g.broadcast(one_number(fill, "the value", element_type(dtype)), checked_shape(wanted))


@operator(
    "Input -> Out",
    samples=[
        Sample(floats(5, 3), shape=(-1, 2), value=1.5),
        Sample(ints(5, 3), shape=(2, 1), input_dim_idx=1, output_dim_idx=1, dtype=VarType.INT64, str_value="7"),
        Sample(ragged([2, 1], ragged([3, 0, 2], floats(5, 4))), shape=(-1, 2)),
        Sample(ragged([3, 2], floats(5, 4)), shape=(-1, 2), input_dim_idx=1),
    ],
    rejects=[(Sample(floats(5), shape=(1, 2), output_dim_idx=2), "[1, 2] has no axis 2")],
)
def fill_constant_batch_size_like(
    like: Value | Ragged,
    *,
    shape: Ints,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    dtype: int = VarType.FP32,
    value: float = 0.0,
    str_value: str = "",
) -> Value:
    """The batch size of sequences is their number."""
    if isinstance(like, Ragged):
        like = like.lengths if input_dim_idx == 0 else like.values
    return _filled(with_batch_size(shape, output_dim_idx, like, input_dim_idx), dtype, value, str_value)


@operator("X -> Out", samples=[Sample(floats(5, 3)), Sample(bools(2))])
def fill_zeros_like(x: Value) -> Value:
    return g.zeros_like(x)


@operator("X -> Out", ignores="dtype", samples=[Sample(floats(5, 3)), Sample(ints(2), dtype=VarType.INT64)])
def fill_zeros_like2(x: Value) -> Value:
    return g.zeros_like(x)


@operator("X -> Out", samples=[Sample(floats(5, 3), value=1.5), Sample(ints(2), value=1)])
def fill_any_like(x: Value, *, value: float = 0.0, dtype: int = -1) -> Value:
    return g.full(x.shape, value, x.dtype if dtype < 0 else element_type(dtype))


@operator(
    "-> Out",
    samples=[
        Sample(shape=(2, 2), dtype=VarType.FP32, fp32_values=(0.5, -1, 2, 3)),
        Sample(shape=(2,), dtype=VarType.INT32, int32_values=(1, -2)),
        Sample(shape=(2,), dtype=VarType.INT64, int64_values=(2**40, -2)),
        Sample(shape=(3,), dtype=VarType.BOOL, bool_values=(1, 0, 1)),
    ],
    rejects=[(Sample(shape=(3,), dtype=VarType.FP32, fp32_values=(1, 2)), "2 float32 values for the shape [3]")],
)
def assign_value(
    *,
    shape: Ints,
    dtype: int,
    bool_values: Ints = (),
    fp32_values: Floats = (),
    int32_values: Ints = (),
    int64_values: Longs = (),
) -> Value:
    element = element_type(dtype)
    lists = {g.BOOL: bool_values, g.FLOAT32: fp32_values, g.INT32: int32_values, g.INT64: int64_values}
    values = lists.get(element, ())
    fits = len(values) == product(checked_shape(shape))
    g.require(fits, f"has {len(values)} {element} values for the shape {list(shape)}")
    return g.constant(np.reshape(values, shape), element)


@operator(
    "-> Out",
    samples=[Sample(shape=(2, 2), value=(0.5, -1, 2, 3)), Sample(shape=(2,), value=(1.7, -2.0), dtype=VarType.INT64)],
    rejects=[(Sample(shape=(3,), value=(1, 2)), "2 values for the shape [3]")],
)
def fill(*, value: Floats, shape: Ints, dtype: int = VarType.FP32) -> Value:
    g.require(len(value) == product(checked_shape(shape)), f"has {len(value)} values for the shape {list(shape)}")
    return g.constant(np.reshape(value, shape), element_type(dtype))


@operator("Input -> Out", type="size", lod_from="", samples=[Sample(floats(5, 3, 2)), Sample(ints(4, dtype="int32"))])
def size_of(x: Value) -> Value:
    return g.full((1,), x.size, g.INT64)


@operator("Input -> Out", type="shape", samples=[Sample(floats(5, 3, 2)), Sample(ints(4))])
def shape_of(x: Value) -> Value:
    return g.concat([g.full((1,), size, g.INT32) for size in x.shape], 0)


@operator("X -> Out", lod_from="", samples=[Sample(floats(5, 3)), Sample(ints(0, 3))])
def is_empty(x: Value) -> Value:
    return g.equal(g.full((1,), x.size, g.INT64), 0)
