"""Draws from a given state. Each function returns the next state and the sample."""

from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np

from headrace.theano.gof.graph import Constant
from headrace.theano.problems import problem
from headrace.theano.settings import config
from headrace.theano.tensor import draws
from headrace.theano.tensor.creation import alloc
from headrace.theano.tensor.elemwise import cast, second
from headrace.theano.tensor.shapes import patternbroadcast, sizes_in
from headrace.theano.tensor.type import dtype_name, upcast
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable

Drawn = tuple[TensorVariable, TensorVariable]


class RandomStateType:
    """A name in Theano's own pickles."""


def _layout(size: Any, ndim: int | None, *parameters: TensorVariable) -> tuple[list[TensorVariable], list[bool]]:
    """The sizes of a draw, and its pattern. The parameters decide a size of -1, or all of them if `size` is None."""
    template = reduce(second, parameters) if parameters else None
    if size is None:
        if template is None:
            raise problem(TypeError, "this draw needs a size", "give () for one number")
        return [template.shape[axis] for axis in range(template.ndim)], list(template.broadcastable)
    if not isinstance(size, list | tuple):
        sizes = sizes_in(size, ndim)
        pattern = [False] * len(sizes)
    else:
        given, pattern = list(size), [isinstance(each, Integral) and each == 1 for each in size]
        for axis, each in enumerate(size, -len(size)):
            if isinstance(each, Integral) and int(each) < 0:
                if each != -1 or template is None or template.ndim < -axis:
                    raise problem(ValueError, f"a draw cannot have the size {size}")
                given[axis], pattern[axis] = template.shape[axis], template.broadcastable[axis]
        sizes = sizes_in(given, ndim)
    if template is not None and template.ndim > len(sizes):
        raise problem(ValueError, f"the draw has {len(sizes)} axes, but its parameters have {template.ndim}")
    return sizes, pattern


def _spread(x: TensorVariable, sizes: list[TensorVariable]) -> TensorVariable:
    """As in NumPy, any axis of size 1 is repeated, whether or not it is broadcastable."""
    return alloc(x, *sizes) if x.ndim else x


def _drawn(state: TensorVariable, sample: TensorVariable, dtype: Any, pattern: list[bool]) -> Drawn:
    return draws.advanced(state), patternbroadcast(cast(sample, dtype), pattern)


def real_dtype(dtype: Any, *parameters: TensorVariable) -> str:
    return upcast(config.floatX, *(each.dtype for each in parameters)) if dtype is None else dtype_name(dtype)


def is_one(n: Any) -> bool:
    n = as_tensor_variable(n)
    return isinstance(n, Constant) and n.data.ndim == 0 and bool(n.data == 1)


def uniform(
    random_state: Any, size: Any = None, low: Any = 0.0, high: Any = 1.0, ndim: int | None = None, dtype: Any = None
) -> Drawn:
    low, high = as_tensor_variable(low), as_tensor_variable(high)
    dtype, (sizes, pattern) = real_dtype(dtype, low, high), _layout(size, ndim, low, high)
    unit = draws.standard("uniform", random_state, sizes, dtype)
    low, high = (_spread(cast(each, unit.dtype), sizes) for each in (low, high))
    return _drawn(random_state, unit * (high - low) + low, dtype, pattern)


def normal(
    random_state: Any, size: Any = None, avg: Any = 0.0, std: Any = 1.0, ndim: int | None = None, dtype: Any = None
) -> Drawn:
    avg, std = as_tensor_variable(avg), as_tensor_variable(std)
    dtype, (sizes, pattern) = real_dtype(dtype, avg, std), _layout(size, ndim, avg, std)
    unit = draws.standard("normal", random_state, sizes, dtype)
    avg, std = (_spread(cast(each, unit.dtype), sizes) for each in (avg, std))
    return _drawn(random_state, unit * std + avg, dtype, pattern)


def binomial(
    random_state: Any,
    size: Any = None,
    n: Any = 1,
    p: Any = 0.5,
    ndim: int | None = None,
    dtype: Any = "int64",
    prob: Any = None,
) -> Drawn:
    n, p = as_tensor_variable(n), as_tensor_variable(p if prob is None else prob)
    if isinstance(p, Constant) and not np.all((p.data >= 0) & (p.data <= 1)):
        raise problem(ValueError, f"a probability must be from 0 to 1, got {p.data}")
    sizes, _ = _layout(size, ndim, n, p)
    if is_one(n):
        sample = draws.standard("uniform", random_state, sizes, "float32") < _spread(cast(p, "float32"), sizes)
    else:
        sample = draws.on_host("binomial", random_state, sizes, n, p)
    return _drawn(random_state, sample, dtype, [False] * len(sizes))


def multinomial(
    random_state: Any,
    size: Any = None,
    n: Any = 1,
    pvals: Any = (0.5, 0.5),
    ndim: int | None = None,
    dtype: Any = "int64",
) -> Drawn:
    n, pvals = as_tensor_variable(n), as_tensor_variable(pvals)
    sizes, pattern = _layout(size, ndim, n, pvals.sum(-1))
    if is_one(n):
        sample = draws.one_of(random_state, pvals, sizes, last_takes_rest=True)
    else:
        sample = draws.on_host("multinomial", random_state, sizes, cast(n, "int64"), pvals, each=[pvals.shape[-1]])
    return _drawn(random_state, sample, dtype, [*pattern, pvals.broadcastable[-1]])


def random_integers(
    random_state: Any, size: Any = None, low: Any = 0, high: Any = 1, ndim: int | None = None, dtype: Any = "int64"
) -> Drawn:
    """`high` is included."""
    low, high = cast(low, "int64"), cast(high, "int64")
    sizes, pattern = _layout(size, ndim, low, high)
    return _drawn(random_state, draws.on_host("random_integers", random_state, sizes, low, high), dtype, pattern)


def choice(
    random_state: Any,
    size: Any = None,
    a: Any = 2,
    replace: Any = True,
    p: Any = None,
    ndim: int | None = None,
    dtype: Any = "int64",
) -> Drawn:
    a, replace, p = map(as_tensor_variable, (a, replace, [] if p is None else p))
    if a.ndim > 1 or p.ndim != 1:
        raise problem(ValueError, f"choice takes a number or a vector, and a vector p, got a {a.type} and a {p.type}")
    sizes, pattern = _layout(size, ndim)
    sample = draws.on_host("choice", random_state, sizes, a, replace, p, dtype=upcast(a.dtype, "int64"))
    return _drawn(random_state, sample, dtype, pattern)


def poisson(
    random_state: Any, size: Any = None, lam: Any = 1.0, ndim: int | None = None, dtype: Any = "int64"
) -> Drawn:
    lam = as_tensor_variable(lam)
    sizes, pattern = _layout(size, ndim, lam)
    return _drawn(random_state, draws.on_host("poisson", random_state, sizes, lam), dtype, pattern)


def permutation(
    random_state: Any, size: Any = None, n: Any = 1, ndim: int | None = None, dtype: Any = "int64"
) -> Drawn:
    """The result has one more axis than `size`, of length `n`."""
    sizes, pattern = ([], []) if size is None or (isinstance(size, tuple) and not size) else _layout(size, ndim)
    [n] = sizes_in([n])
    return _drawn(
        random_state, draws.on_host("permutation", random_state, sizes, n, each=[n]), dtype, [*pattern, False]
    )
