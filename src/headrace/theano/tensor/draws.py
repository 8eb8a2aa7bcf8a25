"""Random tensors, each a pure function of a stream's state: a seed and a count."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace import graph as g
from headrace.errors import user_line
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.theano.lowering.traced import apply
from headrace.theano.tensor.shapes import pattern_of, size_from
from headrace.theano.tensor.var import TensorVariable


def advanced(state: TensorVariable) -> TensorVariable:
    return apply(_advanced, [state], "int64", [False])


def _advanced(state: Value) -> Value:
    return g.reshape(state, [2]) + g.constant([0, 1], g.INT64)


def _key(state: Value) -> g.random.Key:
    return g.random.make_key(*(g.reshape(g.slice_axis(g.reshape(state, [2]), 0, at, 1), []) for at in range(2)))


def _open_uniform(key: g.random.Key, shape: Sequence[Any], dtype: Any) -> Value:
    """Never 0 or 1, since scripts take its logarithm."""
    bits = 23 if dtype == g.FLOAT32 else 31
    return (g.cast(g.cast(g.random.random_bits(key, shape) >> (32 - bits), g.INT32), dtype) + 0.5) * 2.0**-bits


def _standard(state: Value, *sizes: Value, name: str, dtype: str) -> Value:
    draw = {"uniform": _open_uniform, "normal": g.random.normal, "truncated_normal": g.random.truncated_normal}[name]
    return draw(_key(state), list(map(size_from, sizes)), np.dtype(dtype))


def standard(name: str, state: TensorVariable, sizes: Sequence[TensorVariable], dtype: str) -> TensorVariable:
    """In float32 if `dtype` is that, and otherwise in float64."""
    dtype = "float32" if dtype == "float32" else "float64"
    return apply(_standard, [state, *sizes], dtype, pattern_of(sizes), name=name, dtype=dtype)


def _one_of(state: Value, chances: Value, *sizes: Value, last_takes_rest: bool) -> Value:
    rows, count = list(map(size_from, sizes)), chances.shape[-1]
    limits = g.broadcast(g.cumulative_sum(g.cast(g.stop_gradient(chances), g.FLOAT64)), [*rows, count])
    chosen = g.first_true(_open_uniform(_key(state), [*rows, 1], g.FLOAT64) < limits, len(rows), keep=True)
    return g.equal(g.iota([*rows, count], len(rows)), g.minimum(chosen, count - 1) if last_takes_rest else chosen)


def one_of(
    state: TensorVariable, chances: TensorVariable, sizes: Sequence[TensorVariable], last_takes_rest: bool
) -> TensorVariable:
    """One-hot rows. What the chances leave of 1 goes to the last place, or else to none."""
    return apply(_one_of, [state, chances, *sizes], "bool", [False] * (len(sizes) + 1), last_takes_rest=last_takes_rest)


def _multinomial(source: np.random.Generator, n: Array, chances: Array, *, size: Any) -> Array:
    total = chances.sum(-1, keepdims=True, dtype="float64")
    if (total > 1 + 1e-4).any():
        raise ValueError(f"the probabilities add up to {total.max()}")
    return source.multinomial(n, chances / np.maximum(total, 1), size)


def _permutation(source: np.random.Generator, n: Array, *, size: Any) -> Array:
    return source.permuted(np.broadcast_to(np.arange(n.item()), (*size, n.item())), axis=-1)


def _choice(source: np.random.Generator, a: Array, replace: Array, p: Array, *, size: Any) -> Array:
    return source.choice(a if a.ndim else a.item(), size, bool(replace), p if p.size else None)


def _without_replacement(source: np.random.Generator, chances: Array, *, size: Any) -> Array:
    """The first to finish of races whose speeds are the chances."""
    if size[1] > chances.shape[1]:
        raise ValueError(f"cannot choose {size[1]} of {chances.shape[1]} without replacement")
    with np.errstate(divide="ignore"):
        return np.argsort(source.exponential(size=chances.shape) / chances)[:, : size[1]]


_SAMPLERS: dict[str, Any] = {
    "binomial": lambda source, n, p, size: source.binomial(n.astype("int64"), p, size),
    "poisson": np.random.Generator.poisson,
    "random_integers": lambda source, low, high, size: source.integers(low, high, size, endpoint=True),
    "multinomial": _multinomial,
    "permutation": _permutation,
    "choice": _choice,
    "multinomial_wo_replacement": _without_replacement,
}


@g.host_function
def _sample(state: Array, *given: Array, name: str, rank: int) -> list[Array]:
    source = np.random.default_rng(state.view("uint64"))
    try:
        return [np.asarray(_SAMPLERS[name](source, *given[rank:], size=tuple(map(int, given[:rank]))))]
    except ValueError as error:
        raise user_line().error(f"cannot draw from {name}: {error}") from None


def _on_host(*inputs: Value, name: str, rank: int, ndim: int, dtype: str) -> Value:
    shape = list(map(size_from, inputs[1 : 1 + ndim]))
    given = [*inputs[: 1 + rank], *map(g.stop_gradient, inputs[1 + ndim :])]
    return g.host_call(_sample, given, [(shape, dtype)], name=name, rank=rank)[0]


def on_host(
    name: str,
    state: TensorVariable,
    sizes: Sequence[TensorVariable],
    *parameters: TensorVariable,
    each: Sequence[TensorVariable] = (),
    dtype: str = "int64",
) -> TensorVariable:
    """Drawn by NumPy. `each` is the shape of one sample."""
    ndim, inputs = len(sizes) + len(each), [state, *sizes, *each, *parameters]
    return apply(_on_host, inputs, dtype, [False] * ndim, name=name, rank=len(sizes), ndim=ndim, dtype=dtype)
