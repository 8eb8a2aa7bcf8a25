"""Random tensors, and dropout."""

from collections.abc import Sequence

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import DType
from headrace.graph.random import Key, make_key
from headrace.ops.attributes import Ints, Longs
from headrace.ops.constants import checked_shape, element_type, with_batch_size
from headrace.ops.define import operator
from headrace.ops.registry import Randomness
from headrace.ops.requirements import require_floats
from headrace.ops.samples import Sample, exactly, floats, int32s
from headrace.ops.size_inputs import Parts, integer, sizes
from headrace.program.desc import VarType
from headrace.sizes import Shape, Size


def key_for(random: Randomness, seed: int) -> Key:
    """As in Fluid, a seed gives the same numbers wherever and whenever it is used."""
    return make_key(seed) if seed else random.fresh(0)


def _float_type(dtype: int) -> DType:
    g.require(dtype in (VarType.FP32, VarType.FP64), "dtype must be float32 or float64")
    return element_type(dtype)


def _checked(shape: Sequence[Size]) -> Shape:
    g.require(len(shape) > 0, "shape must hold one or more sizes")
    return checked_shape(tuple(shape))


@operator(
    "ShapeTensor? ShapeTensorList[]? -> Out",
    lod_from="",
    samples=[
        Sample(shape=[2, 3], min=0.5, max=2, seed=1).random(),
        Sample(exactly([2, 3], "int64")).random(),
        Sample(shape=[3, 4], min=0, max=1e-9, diag_num=3, diag_step=4, diag_val=7, dtype=VarType.FP64),
    ],
    rejects=[
        (Sample(shape=[2], min=1, max=0), "must not exceed max"),
        (Sample(shape=[-1, 3]), "has a negative size"),
        (Sample(shape=[2, 3], dtype=VarType.INT32), "float32 or float64"),
        (Sample(shape=[2, 2], diag_num=3, diag_step=2), "does not fit"),
    ],
)
def uniform_random(
    whole: Value | None = None,
    parts: Parts = (),
    *,
    shape: Longs = (),
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
    diag_num: int = 0,
    diag_step: int = 0,
    diag_val: float = 1.0,
    dtype: int = VarType.FP32,
    random: Randomness,
) -> Value:
    """Uniform on [min, max), but for `diag_num` elements of `diag_val` with `diag_step` others between them."""
    g.require(min <= max, f"min must not exceed max, got {min} and {max}")
    out = (
        g.random.uniform(key_for(random, seed), _checked(sizes(shape, whole, parts)), _float_type(dtype)) * (max - min)
        + min
    )
    if diag_num <= 0:
        return out
    last = (diag_num - 1) * (diag_step + 1)
    g.require(diag_step >= 0 and g.size_at_least(out.size - 1, last), f"the diagonal does not fit in {out}")
    position = g.reshape(g.iota([out.size], 0), out.shape)
    return g.where((position <= last) & g.equal(g.fmod(position, diag_step + 1), 0), diag_val, out)


@operator(
    "Input -> Out",
    lod_from="",
    samples=[Sample(floats(2, 5), shape=[3, -1], input_dim_idx=1, output_dim_idx=1, min=3, max=4).random()],
    rejects=[(Sample(floats(2, 5), shape=[-1, 3], output_dim_idx=2), "has no axis 2")],
)
def uniform_random_batch_size_like(
    x: Value,
    *,
    shape: Ints,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
    diag_num: int = 0,
    diag_step: int = 0,
    diag_val: float = 1.0,
    dtype: int = VarType.FP32,
    random: Randomness,
) -> Value:
    """uniform_random, with one size taken from `x`."""
    batched = with_batch_size(shape, output_dim_idx, x, input_dim_idx)
    diagonal = {"diag_num": diag_num, "diag_step": diag_step, "diag_val": diag_val}
    out: Value = uniform_random(shape=batched, min=min, max=max, seed=seed, dtype=dtype, random=random, **diagonal)
    return out


@operator(
    "ShapeTensor? ShapeTensorList[]? -> Out",
    lod_from="",
    samples=[
        Sample(shape=[2, 3], mean=2, std=3).random(),
        Sample(None, [int32s(2), int32s(3)], shape=[-1, 3]).random(),
    ],
    rejects=[(Sample(), "one or more sizes")],
)
def gaussian_random(
    whole: Value | None = None,
    parts: Parts = (),
    *,
    shape: Longs = (),
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: int = VarType.FP32,
    random: Randomness,
) -> Value:
    """Normally distributed numbers."""
    return g.random.normal(key_for(random, seed), _checked(sizes(shape, whole, parts)), _float_type(dtype)) * std + mean


@operator("Input -> Out", lod_from="", samples=[Sample(floats(4, 5), shape=[-1, 3], mean=2, std=3).random()])
def gaussian_random_batch_size_like(
    x: Value,
    *,
    shape: Ints,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: int = VarType.FP32,
    random: Randomness,
) -> Value:
    """gaussian_random, with one size taken from `x`."""
    batched = with_batch_size(shape, output_dim_idx, x, input_dim_idx)
    out: Value = gaussian_random(shape=batched, mean=mean, std=std, seed=seed, dtype=dtype, random=random)
    return out


@operator("-> Out", samples=[Sample(shape=[2, 3], mean=2, std=3).random()])
def truncated_gaussian_random(
    *,
    shape: Ints,
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: int = VarType.FP32,
    random: Randomness,
) -> Value:
    """Normally distributed numbers, none further than twice `std` from the mean."""
    return g.random.truncated_normal(key_for(random, seed), _checked(shape), _float_type(dtype)) * std + mean


def _kept_scale(dropout_prob: float, implementation: str, is_test: bool) -> float:
    """What the elements that are kept are multiplied by."""
    g.require(0 <= dropout_prob <= 1, f"dropout_prob must be from 0 to 1, got {dropout_prob}")
    if implementation == "downgrade_in_infer":
        return 1 - dropout_prob if is_test else 1
    known = implementation == "upscale_in_train"
    g.require(known, f"dropout_implementation must be downgrade_in_infer or upscale_in_train, got {implementation!r}")
    return 1 if is_test or dropout_prob == 1 else 1 / (1 - dropout_prob)


@operator(
    "X Seed? -> Out Mask",
    gradient="Mask Out@GRAD -> X@GRAD",
    samples=[
        Sample(floats(3, 5), dropout_prob=0),
        Sample(floats(3, 5), int32s(7)).random(),
        Sample(floats(3, 5), dropout_prob=1, dropout_implementation="upscale_in_train"),
        Sample(floats(3, 5), dropout_prob=0.25, is_test=True).against(lambda x: (x * 0.75, np.ones_like(x, "uint8"))),
        Sample(floats(3, 5), dropout_prob=0.25, dropout_implementation="upscale_in_train").random(),
    ],
    rejects=[
        (Sample(floats(3, 5), dropout_prob=1.5), "from 0 to 1"),
        (Sample(floats(3, 5), dropout_implementation="upscale"), "downgrade_in_infer or upscale_in_train"),
    ],
)
def dropout(
    x: Value,
    given_seed: Value | None = None,
    *,
    dropout_prob: float = 0.5,
    is_test: bool = False,
    fix_seed: bool = False,
    seed: int = 0,
    dropout_implementation: str = "downgrade_in_infer",
    random: Randomness,
) -> tuple[Value, Value]:
    """Zeroes elements at random, except in a test. Mask is 1 where an element is kept."""
    require_floats(x)
    scaled = x * _kept_scale(dropout_prob, dropout_implementation, is_test)
    if is_test or dropout_prob == 0:
        return scaled, g.full(x.shape, 1, np.uint8)
    # A fixed seed may be 0, which to `fresh` means none: the high bit keeps the two apart.
    key = random.fresh(seed + 2**32 if fix_seed else 0)
    if given_seed is not None:  # by which a recomputed dropout repeats its mask
        key = make_key(integer(given_seed))
    is_kept = g.random.uniform(key, x.shape, g.FLOAT32) >= dropout_prob
    return g.where(is_kept, scaled, 0), g.cast(is_kept, np.uint8)


@dropout.gradient
def _dropout_grad(
    mask: Value,
    d_out: Value,
    *,
    dropout_prob: float = 0.5,
    is_test: bool = False,
    dropout_implementation: str = "downgrade_in_infer",
) -> Value:
    return g.where(mask > 0, d_out * _kept_scale(dropout_prob, dropout_implementation, is_test), 0)


@operator(
    "X -> Out",
    samples=[
        Sample(floats(5, 3, low=0)).random(),
        Sample(exactly([[0.2, 0.2, 0.6], [0.6, 0.4, 0.0], [0.1, 0.0, 0.0]]), min=0.3, max=0.35),
    ],
    rejects=[(Sample(floats(5)), "a row of probabilities")],
)
def sampling_id(x: Value, *, min: float = 0.0, max: float = 1.0, seed: int = 0, random: Randomness) -> Value:
    """For each row, the first place where its running sum passes a number drawn from [min, max); or else the last."""
    g.require(x.rank == 2 and g.size_at_least(x.shape[1], 1), f"needs a row of probabilities for each id, got {x}")
    drawn = g.random.uniform(key_for(random, seed), (x.shape[0], 1), x.dtype) * (max - min) + min
    passed = g.reduce_sum(g.cast(g.cumulative_sum(x) <= drawn, g.INT64), [1])
    return g.minimum(passed, x.shape[1] - 1)
