"""Fourier transforms of real tensors, over all axes but the first. A spectrum's last axis has its two parts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.theano.lowering.traced import apply
from headrace.theano.problems import problem
from headrace.theano.tensor.elemwise import cast, sqrt
from headrace.theano.tensor.shapes import size_from
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable


@g.host_function
def _to_spectrum(x: Array) -> list[Array]:
    spectrum = np.fft.rfftn(x, axes=range(1, x.ndim))
    return [np.stack([spectrum.real, spectrum.imag], -1)]


@g.host_function
def _to_signal(x: Array, length: Array) -> list[Array]:
    sizes = (*x.shape[1:-2], int(length))
    return [np.fft.irfftn(x[..., 0] + 1j * x[..., 1], sizes, range(1, x.ndim - 1), norm="forward")]


def _multiplicity(spectrum: Value, length: Value) -> Value:
    """A frequency stands for its mirror image too, unless it is its own."""
    frequency = g.iota(spectrum.shape, spectrum.rank - 2)
    return g.cast((frequency > 0) & (2 * frequency < length), spectrum.dtype) + 1


def _rfft(x: Value) -> Value:
    count = size_from(g.floor_divide(g.as_value(x.shape[-1], g.INT64), g.as_value(2, g.INT64)) + 1)
    [spectrum] = g.host_call(_to_spectrum, [x], [((*x.shape[:-1], count, 2), x.dtype)])
    return g.with_gradient(spectrum, [x], _rfft_gradient)


def _rfft_gradient(cotangent: Value, x: Value) -> Sequence[Value]:
    length = g.as_value(x.shape[-1], g.INT64)
    return [g.reshape(_irfft(cotangent / _multiplicity(cotangent, length), length), x.shape)]


def _irfft(x: Value, length: Value) -> Value:
    """Not divided by the size."""
    g.require(g.sizes_equal(x.shape[-1], 2), f"the last axis of {x} must hold the real and imaginary parts")
    [signal] = g.host_call(_to_signal, [x, length], [((*x.shape[:-2], size_from(length)), x.dtype)])
    return g.with_gradient(signal, [x, length], _irfft_gradient)


def _irfft_gradient(cotangent: Value, x: Value, length: Value) -> Sequence[Value | None]:
    return g.reshape(_rfft(cotangent), x.shape) * _multiplicity(x, length), None


def _checked(given: Any, least_rank: int, norm: str | None) -> TensorVariable:
    if norm not in (None, "ortho", "no_norm"):
        raise problem(ValueError, f"norm must be None, ortho or no_norm, got {norm!r}")
    if (x := as_tensor_variable(given)).ndim < least_rank or not x.type.is_float:
        raise problem(TypeError, f"expected a batch of floats, with {least_rank} axes or more, but {x} is a {x.type}")
    return x


def rfft(inp: Any, norm: str | None = None) -> TensorVariable:
    x = _checked(inp, 2, norm)
    spectrum = apply(_rfft, [x], x.dtype, [False] * (x.ndim + 1))
    return spectrum / sqrt(cast(x.shape[1:].prod(), x.dtype)) if norm == "ortho" else spectrum


def irfft(inp: Any, norm: str | None = None, is_odd: bool = False) -> TensorVariable:
    x = _checked(inp, 3, norm)
    signal = apply(_irfft, [x, 2 * (x.shape[-2] - 1) + int(bool(is_odd))], x.dtype, [False] * (x.ndim - 1))
    size = cast(signal.shape[1:].prod(), x.dtype)
    return signal if norm == "no_norm" else signal / (sqrt(size) if norm == "ortho" else size)
