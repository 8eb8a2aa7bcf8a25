"""Sums and extremes over axes, and the positions of extremes."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import listed, without_gradient
from headrace.fluid.layers.size_inputs import number_or_variable

__all__ = [
    *("argmax", "argmin", "logsumexp", "mean", "reduce_all", "reduce_any", "reduce_max", "reduce_mean", "reduce_min"),
    *("reduce_prod", "reduce_sum", "topk"),
]


Dims = int | Sequence[int] | None


class _Reduction(Protocol):
    def __call__(
        self, input: Variable, dim: Dims = None, keep_dim: bool = False, name: str | None = None
    ) -> Variable: ...


_KEEPS_DIMS = "Unlike Fluid, its values and gradients are right with `keep_dim` over every axis."
_AT_ZERO = "Unlike Fluid, whose gradient at a zero is NaN, it gives the true one: the product of the other elements."


def _reduction(op_type: str, result: str, *differences: str) -> _Reduction:
    def layer(input: Variable, dim: Dims = None, keep_dim: bool = False, name: str | None = None) -> Variable:
        axes = [] if dim is None else listed(dim)
        helper = LayerHelper(op_type, name=name)
        return helper.emit(op_type, {"X": input}, dim=axes or [0], keep_dim=keep_dim, reduce_all=not axes)

    layer.__name__ = layer.__qualname__ = op_type
    summary = f"{result} over the axes `dim`, by default all of them. With none left, the shape is [1]."
    layer.__doc__ = "\n\n".join([summary, _KEEPS_DIMS, *differences])
    return layer


reduce_sum = _reduction("reduce_sum", "The sum")
reduce_mean = _reduction("reduce_mean", "The mean")
reduce_max = _reduction("reduce_max", "The maximum")
reduce_min = _reduction("reduce_min", "The minimum")
reduce_prod = _reduction("reduce_prod", "The product", _AT_ZERO)
reduce_all = _reduction("reduce_all", "Whether every element is true")
reduce_any = _reduction("reduce_any", "Whether any element is true")


def mean(x: Variable, name: str | None = None) -> Variable:
    """The mean of all elements, with the shape [1]."""
    return LayerHelper("mean", name=name).emit("mean", {"X": x})


def logsumexp(
    x: Variable, dim: Dims = None, keepdim: bool = False, out: Variable | None = None, name: str | None = None
) -> Variable:
    """`log(reduce_sum(exp(x), dim))`, written to `out` if that is given.

    Unlike Fluid, which overflows from about 88 in float32, it takes the maximum out first.
    """
    # The extra operators have a prefix of their own, so that later variables are named as in Fluid.
    extra, axes, limit = LayerHelper("logsumexp"), [] if dim is None else listed(dim), np.finfo(np.float32).max

    def peak(keep: bool) -> Variable:
        top = extra.emit("reduce_max", {"X": x}, dim=axes or [0], keep_dim=keep, reduce_all=not axes)
        return without_gradient(extra.emit("clip", {"X": without_gradient(top)}, min=-limit, max=limit))

    weights = LayerHelper("exp").emit("exp", {"X": extra.emit("elementwise_sub", {"X": x, "Y": peak(True)})})
    parts = {"X": extra.emit("log", {"X": reduce_sum(weights, dim, keepdim)}), "Y": peak(keepdim)}
    return (LayerHelper("log", name=name) if out is None else extra).emit("elementwise_add", parts, into={"Out": out})


def topk(input: Variable, k: int | Variable, name: str | None = None) -> tuple[Variable, Variable]:
    """The `k` largest on the last axis, largest first, and their positions. Both have `stop_gradient` set.

    Unlike Fluid, a NaN is chosen and never skipped, and ties keep their order, so that results can be repeated.
    """
    helper, (number, variable) = LayerHelper("top_k", name=name), number_or_variable(k)
    values, indices = helper.emit("top_k", {"X": input, "K": variable}, ["Out", "Indices"], k=number)
    return without_gradient(values), without_gradient(indices)


def argmax(x: Variable, axis: int = 0) -> Variable:
    """The first position of the maximum on `axis`.

    Unlike Fluid, which may skip a NaN, it chooses one, so that it is not hidden.
    """
    return without_gradient(LayerHelper("arg_max").emit("arg_max", {"X": x}, axis=axis))


def argmin(x: Variable, axis: int = 0) -> Variable:
    """The first position of the minimum on `axis`.

    Unlike Fluid, which may skip a NaN, it chooses one, so that it is not hidden.
    """
    return without_gradient(LayerHelper("arg_min").emit("arg_min", {"X": x}, axis=axis))
