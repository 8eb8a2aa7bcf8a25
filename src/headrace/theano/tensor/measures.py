"""Norms, ranges and comparisons of whole tensors."""

import math
from typing import Any

from headrace.theano.problems import problem
from headrace.theano.tensor import reductions
from headrace.theano.tensor.elemwise import abs_, cast, eq, isinf, isnan, neq, switch
from headrace.theano.tensor.shapes import concatenate, shape_padleft, stack
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable


def norm(x: Any, L: float, axis: Any = None, keepdims: bool = False) -> TensorVariable:
    if L in (math.inf, -math.inf):
        return (reductions.max if L > 0 else reductions.min)(abs_(x), axis, keepdims)
    if L == 0:
        return neq(x, 0).sum(axis, keepdims=keepdims)
    return (abs_(x) ** L).sum(axis, keepdims=keepdims) ** (1.0 / L)


def ptp(a: Any, axis: Any = None) -> TensorVariable:
    return reductions.max(a, axis) - reductions.min(a, axis)


def smallest(*args: Any) -> TensorVariable:
    if len(args) == 2:
        return switch(as_tensor_variable(args[0]) < args[1], *args)
    return stack(list(args)).min(0)


def largest(*args: Any) -> TensorVariable:
    if len(args) == 2:
        return switch(as_tensor_variable(args[0]) > args[1], *args)
    return stack(list(args)).max(0)


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> TensorVariable:
    a, b = (x if x.type.is_float else cast(x, "float64") for x in map(as_tensor_variable, (a, b)))
    is_close = eq(a, b) | ((abs_(a - b) <= atol + rtol * abs_(b)) & ~isinf(b))
    return is_close | (isnan(a) & isnan(b)) if equal_nan else is_close


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> TensorVariable:
    return isclose(a, b, rtol, atol, equal_nan).all()


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: None = None,
    aweights: None = None,
) -> TensorVariable:
    if fweights is not None or aweights is not None:
        raise problem(NotImplementedError, "cov takes neither fweights nor aweights")
    parts = [as_tensor_variable(each) for each in (m, y) if each is not None]
    rows = concatenate([shape_padleft(x) if x.ndim == 1 else x if rowvar else x.T for x in parts])
    centred = rows - rows.mean(1, keepdims=True)
    return (centred.dot(centred.T) / (rows.shape[1] - (int(not bias) if ddof is None else ddof))).squeeze()
