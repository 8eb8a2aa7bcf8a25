"""Fourier transforms, as products with a matrix. That suits the short frames of audio."""

import numpy as np

from headrace.errors import OperandError
from headrace.graph import require
from headrace.onnx.reading import arithmetic as a
from headrace.onnx.reading import shaping as s
from headrace.onnx.reading.converters import converts
from headrace.onnx.reading.nodes.indexing import gather
from headrace.onnx.reading.nodes.products import matmul
from headrace.onnx.reading.tensors import Tensor, constant

LONGEST = 4096
"""The matrix grows with its square."""


def _transformed(x: Tensor, length: int, is_onesided: bool, is_inverse: bool) -> Tensor:
    """`x[..., time, :]` has a real part, and perhaps an imaginary one. It is cut or filled with zeros to `length`."""
    require(0 < length <= LONGEST, f"the length must be from 1 to {LONGEST}, got {length}")
    require(x.shape[-1] in (1, 2), f"the last axis must have size 1 or 2, got {x}")
    half, parts = length // 2 + 1, s.fixed_size(x, -1)
    given = min(s.fixed_size(x, -2), half if is_onesided and is_inverse else length)
    turns = np.outer(np.arange(given), np.arange(half if is_onesided and not is_inverse else length)) % length
    basis = np.exp(2j * np.pi * turns / length) / length if is_inverse else np.exp(-2j * np.pi * turns / length)
    if is_onesided and is_inverse:  # each frequency but the two ends stands for its mirror image too
        basis[1 : (length + 1) // 2] *= 2
    of_parts = np.stack([basis, 1j * basis][:parts], 1)
    matrix = np.stack([of_parts.real, of_parts.imag][: 1 if is_onesided and is_inverse else 2], -1)
    outer = s.extents(x)[:-2]
    rows = s.reshape(s.cut(x, x.rank - 2, 0, given), [*outer, given * parts])
    return s.reshape(matmul(rows, constant(matrix.reshape(given * parts, -1), x.dtype)), [*outer, *matrix.shape[2:]])


@converts("DFT")
def fourier(
    x: Tensor,
    dft_length: Tensor | None = None,
    axis: Tensor | int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    version: int,
) -> Tensor:
    axis = (1 if version < 20 else -2) if axis is None else axis
    [along] = s.integers_of(axis if isinstance(axis, Tensor) else [axis], "axis")
    size = s.fixed_size(x, along)
    [length] = s.integers_of(dft_length or [2 * size - 2 if inverse and onesided else size], "dft_length")
    return s.move_axis(_transformed(s.move_axis(x, along, -2), length, bool(onesided), bool(inverse)), -2, along)


@converts("STFT")
def short_time_fourier(
    signal: Tensor, step: Tensor, window: Tensor | None = None, frame_length: Tensor | None = None, *, onesided: int = 1
) -> Tensor:
    if not (window or frame_length):
        raise OperandError("needs a window or a frame_length")
    [length] = [s.fixed_size(window, 0)] if window else s.integers_of(frame_length or (), "frame_length")
    signal, stride = signal if signal.rank == 3 else s.unsqueeze(signal, [2]), s.as_extent(step)
    count = s.plus(s.over(s.minus(s.extent(signal, 1), length), stride), 1)
    frames = gather(signal, a.add(a.multiply(s.positions(count, 0, 2), stride), s.positions(length, 1, 2)), axis=1)
    frames = a.multiply(frames, s.unsqueeze(window, [1])) if window else frames
    return _transformed(frames, length, bool(onesided), False)
