"""Sums, extremes and their positions."""

from collections.abc import Callable, Sequence

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints, Long
from headrace.ops.binary import booleans, divide
from headrace.ops.constants import element_type
from headrace.ops.define import operator
from headrace.ops.samples import Sample, bools, exactly, floats, int32s, ints
from headrace.program.desc import VarType
from headrace.sizes import product

Reducer = Callable[[Value, Sequence[int], bool], Value]


def _reduction(op_type: str, reducer: Reducer, gradient: str, samples: list[Sample]) -> None:
    @operator(
        "X -> Out",
        type=op_type,
        gradient=gradient,
        ignores="in_dtype",
        samples=samples,
        rejects=[(Sample(samples[0].inputs[0], dim=(3,)), "has no axis 3")],
    )
    def definition(
        x: Value, *, dim: Ints = (0,), keep_dim: bool = False, reduce_all: bool = False, out_dtype: int = -1
    ) -> Value:
        axes = range(x.rank) if reduce_all or not dim else sorted({g.axis_of(x, axis) for axis in dim})
        out = reducer(x if out_dtype < 0 else g.cast(x, element_type(out_dtype)), axes, keep_dim)
        return g.reshape(out, out.shape or (1,))


def _mean(x: Value, axes: Sequence[int], keep: bool) -> Value:
    total, count = g.reduce_sum(x, axes, keep), g.as_value(product(x.shape[axis] for axis in axes), x.dtype)
    return divide(total, count)


def _samples(draw: Callable[..., object]) -> list[Sample]:
    return [
        Sample(draw(5, 3, 2), dim=(0, -1)),
        Sample(draw(2, 3, 4), dim=(1,), keep_dim=True),
        Sample(draw(2, 3), reduce_all=True),
        Sample(draw(4)),
    ]


_NUMBERS = [*_samples(floats), Sample(ints(3, 4, low=-9), dim=(1,))]
_TIED = Sample(exactly([[1, 3, 3, 1]]), dim=(1,))
_FROM_INPUT = "Out@GRAD X -> X@GRAD"
_FROM_BOTH = "Out Out@GRAD X -> X@GRAD"

_reduction(
    "reduce_sum",
    g.reduce_sum,
    _FROM_INPUT,
    [
        *_NUMBERS,
        Sample(floats(2, 3), reduce_all=True, keep_dim=True).against(lambda x: x.sum(keepdims=True)),
        Sample(ints(3, 4, dtype="int32"), in_dtype=VarType.INT32, out_dtype=VarType.INT64),
    ],
)
_reduction("reduce_mean", _mean, _FROM_INPUT, _NUMBERS)
_reduction("reduce_max", g.reduce_max, _FROM_BOTH, [*_NUMBERS, _TIED])
_reduction("reduce_min", g.reduce_min, _FROM_BOTH, [*_NUMBERS, _TIED])
_reduction("reduce_prod", lambda x, axes, keep: g.reduce("multiply", x, axes, keep), _FROM_BOTH, _NUMBERS)
_reduction("reduce_all", lambda x, axes, keep: g.reduce_min(booleans(x), axes, keep), "", _samples(bools))
_reduction("reduce_any", lambda x, axes, keep: g.reduce_max(booleans(x), axes, keep), "", _samples(bools))


@operator(
    "X -> Out",
    gradient=_FROM_INPUT,
    lod_from="",
    samples=[Sample(floats(5, 3)), Sample(floats(1, dtype="float64"))],
    rejects=[(Sample(ints(3)), "needs floating-point")],
)
def mean(x: Value) -> Value:
    return g.reshape(g.reduce_mean(x), (1,))


@operator(
    "X K? -> Out Indices",
    gradient="Indices Out@GRAD X -> X@GRAD",
    lod_from="X -> Out Indices",
    samples=[
        Sample(floats(5, 7), k=3),
        Sample(floats(2, 3, 4)),
        Sample(floats(4), k=4),
        Sample(floats(3, 4), int32s(2)),
        Sample(exactly([[1, 2, 2, 1]]), k=3).against(lambda x: (exactly([[2, 2, 1]]), [[1, 2, 0]])),
    ],
    rejects=[(Sample(floats(2, 3), k=4), "cannot take the top 4"), (Sample(floats(2, 3), k=0), "the top 0")],
)
def top_k(x: Value, given_k: Value | None = None, *, k: int = 1) -> tuple[Value, Value]:
    count = k if given_k is None else g.measure(given_k)
    g.require(g.size_at_least(count, 1), f"cannot take the top {count} of each row of {x}")
    indices = g.arg_top(x, count)
    return g.gather(x, indices, -1), indices


@top_k.gradient
def _top_k_gradient(indices: Value, cotangent: Value, x: Value) -> Value:
    return g.scatter(cotangent, indices, -1, x.shape[-1])


def _position_of(op_type: str, extreme: Reducer) -> None:
    @operator(
        "X -> Out",
        type=op_type,
        lod_from="",
        samples=[
            Sample(floats(5, 7, 2), axis=1),
            Sample(ints(9, 4, high=3), axis=0),
            Sample(floats(4), axis=-1),
            Sample(floats(3, 4), axis=-1, keepdims=True, dtype=VarType.INT32),
            Sample(exactly([[1, np.nan, 2]]), axis=1).against(lambda x: np.array([1])),
        ],
        rejects=[(Sample(floats(2, 0), axis=1), "axis 1 of float32[2, 0] is empty")],
    )
    def definition(x: Value, *, axis: Long, keepdims: bool = False, dtype: int = -1) -> Value:
        axis = g.axis_of(x, axis)
        g.require(g.size_at_least(x.shape[axis], 1), f"axis {axis} of {x} is empty")
        is_nan = ~g.equal(x, x)
        position = g.first_true(g.equal(x, extreme(x, [axis], True)) | is_nan, axis, keepdims)
        return position if dtype < 0 else g.cast(position, element_type(dtype))


_position_of("arg_max", g.reduce_max)
_position_of("arg_min", g.reduce_min)
