"""Linear algebra on values. LAPACK computes the results, and the gradients are made of those and of primitives."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from headrace import graph as g
from headrace.extras import library
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.sizes import Size


@g.host_function
def _ask(*matrices: Array, module: str, name: str, options: tuple[tuple[str, Any], ...]) -> list[Array]:
    found = getattr(library(f"{module}.linalg"), name)(*matrices, **dict(options))
    results = list(map(np.asarray, found if isinstance(found, tuple) else [found]))
    if any(np.iscomplexobj(each) and each.imag.any() for each in results):
        raise np.linalg.LinAlgError(f"the result of {name} is complex, and complex numbers are not supported")
    return [each.real for each in results]


def _call(function: str, inputs: Sequence[Value], *shapes: Sequence[Size | None], **options: Any) -> list[Value]:
    module, name = function.split(".")
    outputs = [(shape, inputs[0].dtype) for shape in shapes]
    return g.host_call(_ask, inputs, outputs, module=module, name=name, options=tuple(options.items()))


def _no_gradient(name: str, cotangent: Value, *sources: Value) -> Sequence[Value]:
    g.require(False, f"{name} has no gradient", "pass its input through theano.gradient.disconnected_grad")
    return []


def _without_gradient(name: str, results: Sequence[Value], *sources: Value) -> list[Value]:
    return [g.with_gradient(each, sources, partial(_no_gradient, name)) for each in results]


def _side(x: Value) -> Size:
    g.require(g.sizes_equal(*x.shape), f"{x} is not square")
    return x.shape[0]


def _t(x: Value) -> Value:
    return g.transpose(x, [1, 0])


def _dot(*factors: Value) -> Value:
    return reduce(g.matmul, factors)


def _depth(x: Value) -> Value:
    """How far below the diagonal each element is."""
    return g.iota(x.shape, 0) - g.iota(x.shape, 1)


def _triangle(x: Value, lower: bool) -> Value:
    return g.where(_depth(x) >= 0 if lower else _depth(x) <= 0, x, 0)


def _folded(x: Value) -> Value:
    """The gradient of a symmetric matrix, for the lower triangle that stands for it."""
    return g.where(_depth(x) > 0, x + _t(x), _triangle(x, lower=True))


def inverse(x: Value) -> Value:
    return g.with_gradient(_call("numpy.inv", [x], [_side(x)] * 2)[0], [x], _inverse_gradient)


def _inverse_gradient(cotangent: Value, x: Value) -> Sequence[Value]:
    return [-_dot(flipped := _t(inverse(x)), cotangent, flipped)]


def pinv(x: Value) -> Value:
    return g.with_gradient(_call("numpy.pinv", [x], x.shape[::-1])[0], [x], _pinv_gradient)


def _pinv_gradient(cotangent: Value, x: Value) -> Sequence[Value]:
    """Golub and Pereyra's, for a rank that stays the same."""
    z = pinv(x)
    left, right = _dot(_t(cotangent), z, _t(z)), _dot(_t(z), z, _t(cotangent))
    return [left - _dot(x, _dot(z, left)) + right - _dot(right, z, x) - _dot(_t(z), cotangent, _t(z))]


def det(x: Value) -> Value:
    _side(x)
    return g.with_gradient(_call("numpy.det", [x], [])[0], [x], _det_gradient)


def _det_gradient(cotangent: Value, x: Value) -> Sequence[Value]:
    return [cotangent * det(x) * _t(inverse(x))]


def eig(x: Value) -> list[Value]:
    return _without_gradient("eig", _call("numpy.eig", [x], [_side(x)], x.shape), x)


def eigh(x: Value, *, lower: bool) -> list[Value]:
    values, vectors = _call("numpy.eigh", [x], [_side(x)], x.shape, UPLO="L" if lower else "U")
    return [g.with_gradient(each, [x], partial(_eigh_gradient, lower)) for each in (values, vectors)]


def _eigh_gradient(lower: bool, cotangent: Value, x: Value) -> Sequence[Value]:
    """For the cotangent of either result."""
    values, vectors = eigh(x, lower=lower)
    if cotangent.rank == 1:
        turned = vectors * cotangent
    else:
        is_diagonal = g.equal(_depth(x), 0)
        gaps = g.where(is_diagonal, 1, values - g.along_axis(values, 0, 2))
        turned = _dot(vectors, g.where(is_diagonal, 0, _dot(_t(vectors), cotangent) / gaps))
    folded = _folded(_dot(turned, _t(vectors)))
    return [folded if lower else _t(folded)]


def _shorter(x: Value) -> Size:
    return x.shape[1] if g.size_at_least(*x.shape) else x.shape[0]


def svd(x: Value, *, is_full: bool, has_vectors: bool) -> list[Value]:
    (rows, columns), least = x.shape, _shorter(x)
    if not has_vectors:
        return [g.with_gradient(_call("numpy.svd", [x], [least], compute_uv=False)[0], [x], _singular_gradient)]
    shapes = (rows, rows if is_full else least), [least], (columns if is_full else least, columns)
    left, values, right = _call("numpy.svd", [x], *shapes, full_matrices=is_full)
    left, right = _without_gradient("a singular vector", [left, right], x)
    return [left, g.with_gradient(values, [x], _singular_gradient), right]


def _singular_gradient(cotangent: Value, x: Value) -> Sequence[Value]:
    left, _, right = svd(x, is_full=False, has_vectors=True)
    return [_dot(left * cotangent, right)]


def qr(x: Value, *, mode: str) -> list[Value]:
    (rows, columns), inner = x.shape, x.shape[0] if mode == "complete" else _shorter(x)
    shapes = [(inner, columns)] if mode == "r" else [(rows, inner), (inner, columns)]
    return _without_gradient("qr", _call("numpy.qr", [x], *shapes, mode=mode), x)


@g.host_function
def _factor(x: Array, *, may_fail: bool) -> list[Array]:
    try:
        return [np.linalg.cholesky(x)]
    except np.linalg.LinAlgError:
        if may_fail:
            raise
        return [np.full_like(x, np.nan)]


def cholesky(x: Value, *, may_fail: bool) -> Value:
    """Of the lower triangle."""
    [factor] = g.host_call(_factor, [x], [([_side(x)] * 2, x.dtype)], may_fail=may_fail)
    return g.with_gradient(factor, [x], partial(_cholesky_gradient, may_fail))


def _cholesky_gradient(may_fail: bool, cotangent: Value, x: Value) -> Sequence[Value]:
    """Murray's, from "Differentiation of the Cholesky decomposition"."""
    upper = _t(cholesky(x, may_fail=may_fail))
    inner = _dot(upper, cotangent)
    inner = g.where(_depth(x) > 0, inner, _triangle(inner, lower=True) / 2)
    return [_folded(solve(upper, _t(solve(upper, inner, lower=False)), lower=False))]


def solve(a: Value, b: Value, *, lower: bool | None) -> Value:
    """`b` is a matrix. `lower` says which triangle of `a` to read, or is None for all."""
    g.require(g.sizes_equal(_side(a), b.shape[0]), f"{a} and {b} differ in their rows")
    if lower is None:
        [x] = _call("numpy.solve", [a, b], b.shape)
    else:
        [x] = _call("scipy.solve_triangular", [a, b], b.shape, lower=lower, check_finite=False)
    return g.with_gradient(x, [a, b], partial(_solve_gradient, lower))


def _solve_gradient(lower: bool | None, cotangent: Value, a: Value, b: Value) -> Sequence[Value]:
    for_b = solve(_t(a), cotangent, lower=None if lower is None else not lower)
    for_a = -_dot(for_b, _t(solve(a, b, lower=lower)))
    return for_a if lower is None else _triangle(for_a, lower), for_b


def expm(x: Value) -> Value:
    return g.with_gradient(_call("scipy.expm", [x], [_side(x)] * 2)[0], [x], _expm_gradient)


def _expm_gradient(cotangent: Value, x: Value) -> Sequence[Value]:
    """The Fréchet derivative is a corner of the exponential of a block matrix."""
    blocks = g.concat([g.concat([_t(x), cotangent], 1), g.concat([g.zeros_like(x), _t(x)], 1)], 0)
    side = x.shape[0]
    return [g.slice_axis(g.slice_axis(expm(blocks), 0, 0, side), 1, side, side)]
