"""Ways to give a variable its first value. Each adds one operator to the startup program."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from headrace.errors import user_line
from headrace.fluid.framework import Block, Operator, Variable, convert_dtype, dtype_is_floating
from headrace.fluid.missing import missing_names
from headrace.fluid.table_makers import make_table
from headrace.runtime.scope import Array

__all__ = [
    *("Bilinear", "Constant", "MSRA", "Normal", "TruncatedNormal", "Uniform", "Xavier"),
    *("BilinearInitializer", "ConstantInitializer", "MSRAInitializer", "NormalInitializer"),
    *("NumpyArrayInitializer", "TruncatedNormalInitializer", "UniformInitializer", "XavierInitializer"),
    *("Initializer", "force_init_on_cpu", "init_on_cpu"),
]


class Initializer:
    def __call__(self, var: Variable, block: Block) -> Operator:
        """Add to `block` the operator that sets `var`."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__(var, block)")


def _fill(op_type: str, var: Variable, block: Block, **attrs: Any) -> Operator:
    if var._desc.is_growing_table:
        return make_table(var, block, op_type, attrs)
    return block._prepend_op(op_type, {}, {"Out": var}, {"shape": var.shape, "dtype": var.dtype, **attrs})


def _draw(op_type: str, var: Variable, block: Block, seed: int, **attrs: Any) -> Operator:
    return _fill(op_type, var, block, seed=seed or block.program.random_seed, **attrs)


def _draw_with_variance(variance: float, uniform: bool, var: Variable, block: Block, seed: int) -> Operator:
    if uniform:
        limit = math.sqrt(3 * variance)
        return _draw("uniform_random", var, block, seed, min=-limit, max=limit)
    return _draw("gaussian_random", var, block, seed, mean=0.0, std=math.sqrt(variance))


def _fans(shape: tuple[int, ...]) -> tuple[int, int]:
    """The inputs to each unit and the outputs from it, for a vector, a matrix or a convolution's filters."""
    if len(shape) <= 2:
        return (shape[0], shape[-1]) if shape else (1, 1)
    window = math.prod(shape[2:])
    return shape[1] * window, shape[0] * window


class ConstantInitializer(Initializer):
    """Every element is `value`. `force_cpu` has no effect."""

    def __init__(self, value: float = 0.0, force_cpu: bool = False) -> None:
        self._value, self._force_cpu = value, force_cpu

    def __call__(self, var: Variable, block: Block) -> Operator:
        return _fill("fill_constant", var, block, value=self._value, force_cpu=self._force_cpu)


class UniformInitializer(Initializer):
    """Uniform on [low, high). Then `diag_num` elements, with `diag_step` others between them, become `diag_val`."""

    def __init__(
        self,
        low: float = -1.0,
        high: float = 1.0,
        seed: int = 0,
        diag_num: int = 0,
        diag_step: int = 0,
        diag_val: float = 1.0,
    ) -> None:
        if high < low:
            raise user_line().error(f"Uniform needs low <= high, got {low} and {high}")
        self._low, self._high, self._seed = low, high, seed
        self._diagonal = {"diag_num": diag_num, "diag_step": diag_step, "diag_val": diag_val}

    def __call__(self, var: Variable, block: Block) -> Operator:
        return _draw("uniform_random", var, block, self._seed, min=self._low, max=self._high, **self._diagonal)


class NormalInitializer(Initializer):
    """Normal, with the mean `loc` and the standard deviation `scale`."""

    _op_type = "gaussian_random"

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        self._mean, self._std_dev, self._seed = loc, scale, seed

    def __call__(self, var: Variable, block: Block) -> Operator:
        return _draw(self._op_type, var, block, self._seed, mean=self._mean, std=self._std_dev)


class TruncatedNormalInitializer(NormalInitializer):
    """Normal, without the values that lie more than twice `scale` from `loc`."""

    _op_type = "truncated_gaussian_random"


class XavierInitializer(Initializer):
    """Uniform or normal, with the variance 2 / (fan_in + fan_out). The fans default to those of the shape."""

    def __init__(
        self, uniform: bool = True, fan_in: float | None = None, fan_out: float | None = None, seed: int = 0
    ) -> None:
        self._uniform, self._fan_in, self._fan_out, self._seed = uniform, fan_in, fan_out, seed

    def __call__(self, var: Variable, block: Block) -> Operator:
        given = (self._fan_in, self._fan_out)
        fans = sum(natural if fan is None else fan for fan, natural in zip(given, _fans(var.shape)))
        return _draw_with_variance(2 / fans, self._uniform, var, block, self._seed)


class MSRAInitializer(Initializer):
    """Uniform or normal, with the variance 2 / fan_in. The fan defaults to that of the shape."""

    def __init__(self, uniform: bool = True, fan_in: float | None = None, seed: int = 0) -> None:
        self._uniform, self._fan_in, self._seed = uniform, fan_in, seed

    def __call__(self, var: Variable, block: Block) -> Operator:
        fan_in = _fans(var.shape)[0] if self._fan_in is None else self._fan_in
        return _draw_with_variance(2 / fan_in, self._uniform, var, block, self._seed)


def _holding(values: Array, var: Variable) -> dict[str, Any]:
    """The attributes with which `assign_value` gives `var` those elements."""
    dtype = convert_dtype(var.dtype)
    attribute = {"float32": "fp32_values", "int32": "int32_values", "int64": "int64_values"}.get(dtype)
    if attribute is None:
        raise user_line().error(f"{var.name} is {dtype}, and a program can hold float32, int32 and int64 values")
    if values.size != math.prod(var.shape):
        shapes = f"the shape {list(var.shape)}, but its first value has {list(values.shape)}"
        raise user_line().error(f"{var.name} has {shapes}")
    return {"shape": var.shape, "dtype": var.dtype, attribute: values.astype(dtype).ravel().tolist()}


class NumpyArrayInitializer(Initializer):
    """The elements of `value`, in the variable's dtype."""

    def __init__(self, value: Array) -> None:
        self._value = np.asarray(value)

    def __call__(self, var: Variable, block: Block) -> Operator:
        return _fill("assign_value", var, block, **_holding(self._value, var))


class BilinearInitializer(Initializer):
    """Filters with which a transposed convolution upsamples by bilinear interpolation."""

    def __call__(self, var: Variable, block: Block) -> Operator:
        if len(var.shape) != 4 or var.shape[2] != var.shape[3] or not dtype_is_floating(var.dtype):
            found = f"{convert_dtype(var.dtype)}{list(var.shape)}"
            raise user_line().error(f"Bilinear makes square float filters of rank 4, but {var.name} is {found}")
        size = var.shape[3]
        factor = math.ceil(size / 2)
        centre = (2 * factor - 1 - factor % 2) / (2 * factor)
        # Fluid 1.8 on Python 3 does not round the row number down, and trained models start from its values.
        position = np.arange(size * size)
        column, row = (1 - abs(place / factor - centre) for place in (position % size, position / size))
        filters = np.broadcast_to((column * row).reshape(size, size), var.shape)
        return block.append_op("assign_value", {}, {"Out": var}, _holding(filters, var))


Constant = ConstantInitializer
Uniform = UniformInitializer
Normal = NormalInitializer
TruncatedNormal = TruncatedNormalInitializer
Xavier = XavierInitializer
MSRA = MSRAInitializer
Bilinear = BilinearInitializer


@contextmanager
def init_on_cpu() -> Iterator[None]:
    """Has no effect: every variable is on the CPU."""
    yield


def force_init_on_cpu() -> bool:
    """Always False: no variable needs forcing."""
    return False


__getattr__ = missing_names("paddle.fluid.initializer")
