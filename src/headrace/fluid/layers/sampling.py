"""Random tensors, and dropout. A tensor with a `seed` other than 0 is the same on every run."""

from collections.abc import Sequence
from typing import Any

from headrace.fluid.framework import DTypeSpec, Variable, convert_np_dtype_to_dtype_
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.size_inputs import Integers, constants_of, size_inputs
from headrace.fluid.layers.tensor import shape_inputs
from headrace.fluid.old_keywords import old_keywords
from headrace.program.desc import VarType

__all__ = [
    "dropout",
    "gaussian_random",
    "gaussian_random_batch_size_like",
    "sampling_id",
    "uniform_random",
    "uniform_random_batch_size_like",
]


@old_keywords(input="x")
def dropout(
    x: Variable,
    dropout_prob: float,
    is_test: bool = False,
    seed: int | None = None,
    name: str | None = None,
    dropout_implementation: str = "downgrade_in_infer",
) -> Variable:
    """Zero elements at random while training. With no `seed`, or 0, it uses the program's if that is set.

    To make up for the loss, "downgrade_in_infer" scales down in a test, and "upscale_in_train" scales up in training.

    Unlike Fluid, a seed gives a new mask at each step, and the same series of masks in every job: one mask for ever
    would not regularise. With `is_test`, it has the gradient of what it computes, where Fluid has none.
    """
    helper = LayerHelper("dropout", name=name)
    seed = seed or helper.main_program.random_seed or seed
    out, mask = helper.emit(
        "dropout",
        {"X": x},
        ["Out", "Mask"],
        dropout_prob=dropout_prob,
        is_test=is_test,
        fix_seed=seed is not None,
        seed=seed,
        dropout_implementation=dropout_implementation,
    )
    mask.stop_gradient = True
    return out


def _draw(op_type: str, inputs: dict[str, Variable], dtype: DTypeSpec, **attrs: Any) -> Variable:
    out: Variable = LayerHelper(op_type).emit(op_type, inputs, "Out", dtype=convert_np_dtype_to_dtype_(dtype), **attrs)
    return out


def uniform_random(
    shape: Integers, dtype: DTypeSpec = "float32", min: float = -1.0, max: float = 1.0, seed: int = 0
) -> Variable:
    """Numbers that are uniform on [min, max).

    Unlike Fluid, it uses `dtype`, which Fluid ignores, and like every random layer it draws other numbers from the same
    distribution: see `Program`.
    """
    helper, element = LayerHelper("uniform_random"), convert_np_dtype_to_dtype_(dtype)
    inputs = size_inputs(helper, shape, "ShapeTensor", "ShapeTensorList", VarType.INT64)
    return helper.emit("uniform_random", inputs, dtype=element, shape=constants_of(shape), min=min, max=max, seed=seed)


def gaussian_random(
    shape: Integers, mean: float = 0.0, std: float = 1.0, seed: int = 0, dtype: DTypeSpec = "float32"
) -> Variable:
    """Normally distributed numbers."""
    return _draw(
        "gaussian_random", shape_inputs(shape), dtype, shape=constants_of(shape), mean=mean, std=std, seed=seed
    )


def uniform_random_batch_size_like(
    input: Variable,
    shape: Sequence[int],
    dtype: DTypeSpec = "float32",
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
) -> Variable:
    """uniform_random, whose axis `output_dim_idx` is as long as the axis `input_dim_idx` of `input`."""
    sizes = {"shape": shape, "input_dim_idx": input_dim_idx, "output_dim_idx": output_dim_idx}
    return _draw("uniform_random_batch_size_like", {"Input": input}, dtype, min=min, max=max, seed=seed, **sizes)


def gaussian_random_batch_size_like(
    input: Variable,
    shape: Sequence[int],
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: DTypeSpec = "float32",
) -> Variable:
    """gaussian_random, whose axis `output_dim_idx` is as long as the axis `input_dim_idx` of `input`."""
    sizes = {"shape": shape, "input_dim_idx": input_dim_idx, "output_dim_idx": output_dim_idx}
    return _draw("gaussian_random_batch_size_like", {"Input": input}, dtype, mean=mean, std=std, seed=seed, **sizes)


def sampling_id(
    x: Variable, min: float = 0.0, max: float = 1.0, seed: int = 0, dtype: DTypeSpec = "float32"
) -> Variable:
    """Draw a position from each row of probabilities. As in Fluid, they are int64 whatever `dtype` says.

    Unlike Fluid, it declares its ids as the int64 that they are, and not as `dtype`.
    """
    return LayerHelper("sampling_id").emit("sampling_id", {"X": x}, min=min, max=max, seed=seed)
