"""Checking a gradient, and taking one in stages."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace.theano.compile.defining import function
from headrace.theano.gradient import grad
from headrace.theano.problems import problem
from headrace.theano.settings import change_flags
from headrace.theano.tensor.elemwise import cast
from headrace.theano.tensor.type import TensorType, float_dtypes

__all__ = ["GradientError", "subgraph_grad", "verify_grad"]


class GradientError(Exception):
    """A gradient differs from finite differences."""


@change_flags(compute_test_value="off")
def verify_grad(
    fun: Any,
    pt: Sequence[Any],
    n_tests: int = 2,
    rng: Any = None,
    eps: float | None = None,
    out_type: Any = None,
    abs_tol: float | None = None,
    rel_tol: float | None = None,
    mode: Any = None,
    cast_to_output_type: bool = False,
    no_debug_ref: bool = True,
) -> None:
    """Against central differences of random weighted sums of the output. An element fails if both its errors are large.

    `out_type` and `no_debug_ref` have no effect.
    """
    points = [np.array(each) for each in pt]
    if rng is None or any(each.dtype.name not in float_dtypes for each in points):
        raise problem(TypeError, "verify_grad needs floating arrays, and a RandomState as rng")
    inputs = [TensorType(each.dtype, [size == 1 for size in each.shape])() for each in points]
    if isinstance(output := fun(*inputs), list | tuple):
        raise problem(NotImplementedError, "verify_grad takes a function with one output")
    is_single = any(each.dtype == "float32" for each in (*inputs, output))
    eps = eps or (3e-4 if is_single else 1e-7)
    abs_tol, rel_tol = ((1e-2 if is_single else 1e-4) if each is None else each for each in (abs_tol, rel_tol))
    weights = TensorType(output.dtype if cast_to_output_type else "float64", output.broadcastable)()
    cost = (cast(output, weights.dtype) * weights).sum()
    forward = function(inputs, output, mode, on_unused_input="ignore")
    slopes = grad(cost, inputs, disconnected_inputs="ignore")
    backward = function([*inputs, weights], slopes, mode, on_unused_input="ignore")
    for _ in range(n_tests):
        chosen = np.asarray(rng.uniform(0.5, 1.5, forward(*points).shape), weights.dtype)
        for at, (point, slope) in enumerate(zip(points, backward(*points, chosen))):
            for index in np.ndindex(point.shape):
                middle, sums = point[index], []
                for step in eps, -eps:
                    point[index] = middle + step
                    sums.append(np.sum(forward(*points) * chosen, dtype="float64"))
                point[index] = middle
                found, expected = float(slope[index]), float(sums[0] - sums[1]) / (2 * eps)
                if not abs(found - expected) <= max(abs_tol, rel_tol * (abs(found) + abs(expected))):
                    message = f"the gradient of input {at} at {index} is {found:g}, but differences give {expected:g}"
                    raise problem(GradientError, message)


vars(verify_grad)["E_grad"] = GradientError


def subgraph_grad(
    wrt: Sequence[Any],
    end: Sequence[Any],
    start: Mapping[Any, Any] | None = None,
    cost: Any = None,
    details: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `wrt` and of `end`, from those in `start` and from `cost`. None passes beyond `end`."""
    if start is None and cost is None:
        raise problem(ValueError, "subgraph_grad needs a cost or a start")
    both = [*wrt, *end]
    from_start = None if start is None else grad(None, both, end, "ignore", known_grads=start)
    from_cost = None if cost is None else grad(cost, both, end, "ignore")
    total: Any = [a + b for a, b in zip(from_start, from_cost)] if from_start and from_cost else from_start or from_cost
    return total[: len(wrt)], total[len(wrt) :], *((from_start, from_cost) if details else ())
