"""Constants, progressions and random numbers."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace import graph as g
from headrace.graph import require
from headrace.graph.core import DType
from headrace.onnx.reading import arithmetic as a
from headrace.onnx.reading import shaping as s
from headrace.onnx.reading.building import builder, emit
from headrace.onnx.reading.converters import converts
from headrace.onnx.reading.elements import dtype_of
from headrace.onnx.reading.tensors import Tensor, constant
from headrace.program.desc import ELEMENT_TYPES


@converts("Constant")
def literal(
    *,
    value: Tensor | None = None,
    sparse_value: Tensor | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Tensor:
    given = [each for each in (value, sparse_value) if each is not None]
    given += [constant(each, g.FLOAT32) for each in (value_float, value_floats) if each is not None]
    given += [constant(each, g.INT64) for each in (value_int, value_ints) if each is not None]
    require(len(given) == 1, f"needs one value, got {len(given)}")
    given[0].label = builder().stem
    return given[0]


@converts("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Tensor | None = None) -> Tensor:
    return s.full(s.elements(shape), value or constant(0, g.FLOAT32))


@converts("Range")
def progression(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    """`stash_type` concerns only float16."""
    if start.dtype.kind == "f" and start.array is not None and limit.array is not None and delta.array is not None:
        count = max(math.ceil((limit.array.item() - start.array.item()) / delta.array.item()), 0)
        return a.add(a.multiply(a.cast(s.positions(count), start.dtype), s.scalar(delta)), s.scalar(start))
    return emit("range", *(s.reshape(each, [1]) for each in (start, limit, delta)))


@converts("EyeLike")
def eye_like(x: Tensor, *, dtype: int = 0, k: int = 0) -> Tensor:
    rows, columns = s.extents(x)
    offsets = a.subtract(s.positions(columns, 1, 2), s.positions(rows, 0, 2))
    return a.cast(a.equal(offsets, k), dtype_of(dtype) if dtype else x.dtype)


def _drawn(op_type: str, sizes: Sequence[s.Extent], dtype: DType, seed: float | None, **attrs: Any) -> Tensor:
    """Fluid's seeds are integers, of which 0 is none."""
    number = 0 if seed is None else zlib.crc32(np.float32(seed).tobytes()) // 4 + 1
    out = emit(op_type, s.vector(sizes or [1]), dtype=ELEMENT_TYPES[dtype], seed=number, **attrs)
    return out if sizes else s.scalar(out)


def _wanted(like: Tensor | None, shape: Sequence[int], dtype: int) -> tuple[Sequence[s.Extent], DType]:
    return s.extents(like) if like else shape, dtype_of(dtype) if dtype else like.dtype if like else g.FLOAT32


@converts("RandomUniform", "RandomUniformLike")
def uniform(
    like: Tensor | None = None,
    *,
    shape: Sequence[int] = (),
    dtype: int = 0,
    seed: float | None = None,
    low: float = 0.0,
    high: float = 1.0,
) -> Tensor:
    return _drawn("uniform_random", *_wanted(like, shape, dtype), seed, min=low, max=high)


@converts("RandomNormal", "RandomNormalLike")
def normal(
    like: Tensor | None = None,
    *,
    shape: Sequence[int] = (),
    dtype: int = 0,
    seed: float | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
) -> Tensor:
    return _drawn("gaussian_random", *_wanted(like, shape, dtype), seed, mean=mean, std=scale)


@converts("Dropout")
def dropout(
    x: Tensor,
    ratio: a.Number | None = None,
    training_mode: Tensor | None = None,
    *,
    seed: int = 0,
    outputs: int,
    version: int,
) -> tuple[Tensor, ...]:
    """It drops nothing, so neither the ratio nor the seed matters."""
    require(not (training_mode and s.values_of(training_mode, "training_mode").any()), "training_mode is not supported")
    return (x,) if outputs < 2 else (x, s.full(s.extents(x), constant(1, g.BOOL if version >= 10 else x.dtype)))
