"""Sums of products."""

from collections.abc import Sequence
from string import ascii_letters
from typing import Any

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.theano.lowering.traced import apply
from headrace.theano.problems import problem
from headrace.theano.tensor.elemwise import cast
from headrace.theano.tensor.shapes import axis_of, flatten
from headrace.theano.tensor.type import upcast
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable


def _dot(a: Value, b: Value, *, left: str, right: str, result: str) -> Value:
    if a.dtype.kind != "f":
        a, b = g.cast(a, g.INT64), g.cast(b, g.INT64)
    return g.contract(f"{left},{right}->{result}", a, b)


def _contracted(
    a: TensorVariable, b: TensorVariable, of_a: Sequence[Any], of_b: Sequence[Any], batch: int = 0
) -> TensorVariable:
    """Over those axes of each. The first `batch` axes are shared."""
    of_a, of_b = [axis_of(a.ndim, axis) for axis in of_a], [axis_of(b.ndim, axis) for axis in of_b]
    if not len(of_a) == len(set(of_a)) == len(set(of_b)) == len(of_b) or any(axis < batch for axis in (*of_a, *of_b)):
        raise problem(ValueError, f"cannot pair the axes {of_a} and {of_b}")
    left, paired = ascii_letters[: a.ndim], dict(zip(of_b, of_a)) | {axis: axis for axis in range(batch)}
    right = "".join(left[paired[axis]] if axis in paired else ascii_letters[a.ndim + axis] for axis in range(b.ndim))
    kept = [(letter, is_one) for axis, (letter, is_one) in enumerate(zip(left, a.broadcastable)) if axis not in of_a]
    kept += [
        (letter, is_one) for axis, (letter, is_one) in enumerate(zip(right, b.broadcastable)) if axis not in paired
    ]
    dtype, result = upcast(a.dtype, b.dtype), "".join(letter for letter, _ in kept)
    operands = [cast(a, dtype), cast(b, dtype)]
    return apply(_dot, operands, dtype, [is_one for _, is_one in kept], left=left, right=right, result=result)


def _paired_axes(a: TensorVariable, axes: Any, batch: int) -> tuple[list[int], list[int]]:
    if isinstance(axes, int | np.integer):
        return list(range(a.ndim - axes, a.ndim)), list(range(batch, batch + axes))
    of_a, of_b = (np.atleast_1d(each).tolist() for each in axes)
    return of_a, of_b


def dot(a: Any, b: Any) -> TensorVariable:
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    return _contracted(a, b, [-1], [max(b.ndim - 2, 0)]) if a.ndim and b.ndim else a * b


def tensordot(a: Any, b: Any, axes: Any = 2) -> TensorVariable:
    a = as_tensor_variable(a)
    return _contracted(a, as_tensor_variable(b), *_paired_axes(a, axes, 0))


def batched_tensordot(x: Any, y: Any, axes: Any = 2) -> TensorVariable:
    x = as_tensor_variable(x)
    return _contracted(x, as_tensor_variable(y), *_paired_axes(x, axes, 1), batch=1)


def batched_dot(a: Any, b: Any) -> TensorVariable:
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    if not a.ndim or not b.ndim:
        raise problem(TypeError, "batched_dot needs a first axis in both")
    return _contracted(a, b, *(([-1], [max(b.ndim - 2, 1)]) if a.ndim > 1 and b.ndim > 1 else ([], [])), batch=1)


def outer(x: Any, y: Any) -> TensorVariable:
    return flatten(x)[:, None] * flatten(y)[None, :]
