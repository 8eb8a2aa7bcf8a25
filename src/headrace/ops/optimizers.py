"""Updates of parameters. Factors common to all elements are worked out before they are broadcast."""

from collections.abc import Callable

from headrace import graph as g
from headrace.graph import Value
from headrace.ops import growing_tables
from headrace.ops.attributes import Long
from headrace.ops.clipping import shrinking
from headrace.ops.define import operator
from headrace.ops.registry import Randomness
from headrace.ops.requirements import one_number
from headrace.ops.samples import Sample, exactly, floats, selected
from headrace.ops.selected_rows import densified, full_shape, without_repeats
from headrace.ops.values import GrowingTable, SelectedRows

Gradient = Value | SelectedRows
Weights = Value | GrowingTable
Updated = tuple[Value, ...]
Kept = tuple[Weights, ...]


def update(rule: Callable[..., Updated], grad: Gradient, *kept: Weights, lazily: bool = True) -> Kept:
    """`rule(grad, param, *state)`. Lazily, or in a growing table, it takes only the rows that `grad` lists."""
    tables = [each for each in kept if isinstance(each, Value)]
    if len(tables) < len(kept):
        return growing_tables.updated(rule, grad, kept)
    for shape in map(full_shape, (grad, *tables[1:])):
        g.require(g.shapes_equal(shape, tables[0].shape), f"cannot update {tables[0]} with the shape {list(shape)}")
    if isinstance(grad, Value) or not lazily:
        return rule(densified(grad), *tables)
    grad = without_repeats(grad)
    updated = rule(grad.values, *(g.take_rows(table, grad.rows) for table in tables))
    return tuple(g.replace_rows(table, grad.rows, rows) for table, rows in zip(tables, updated, strict=True))


_MATRIX, _POSITIVE, _FRACTION = floats(3, 5), floats(3, 5, low=0), floats(1, low=0.1, high=0.9)
_SPARSE = selected([2, 0, 2, 2], floats(4, 5), 3)


@operator(
    "Param LearningRate Grad -> ParamOut",
    samples=[Sample(_MATRIX, _FRACTION, _MATRIX), Sample(_MATRIX, _FRACTION, _SPARSE)],
    rejects=[
        (Sample(_MATRIX, floats(5), _MATRIX), "must be one number"),
        (Sample(_MATRIX, _FRACTION, floats(5)), "cannot update"),
        (Sample(floats(2, 5), _FRACTION, _SPARSE), "cannot update"),
    ],
)
def sgd(param: Weights, rate: Value, grad: Gradient) -> Weights:
    """One step against the gradient."""
    rate = one_number(rate, "the learning rate", param.dtype)
    return update(lambda grad, param: (param - rate * grad,), grad, param)[0]


@operator(
    "Param Grad Velocity LearningRate -> ParamOut VelocityOut",
    samples=[
        Sample(_MATRIX, _MATRIX, _MATRIX, _FRACTION, mu=0.9),
        Sample(_MATRIX, _MATRIX, _MATRIX, _FRACTION, mu=0.5, use_nesterov=True),
        Sample(_MATRIX, _SPARSE, _MATRIX, _FRACTION, mu=0.5, use_nesterov=True),
    ],
    rejects=[(Sample(_MATRIX, _MATRIX, floats(5), _FRACTION, mu=0.9), "cannot update")],
)
def momentum(
    param: Weights, grad: Gradient, velocity: Weights, rate: Value, *, mu: float, use_nesterov: bool = False
) -> Kept:
    """The velocity sums gradients, and the learning rate scales it only when it is applied. Every row moves."""
    rate = one_number(rate, "the learning rate", param.dtype)

    def rule(grad: Value, param: Value, velocity: Value) -> Updated:
        velocity = velocity * mu + grad
        return param - rate * (grad + velocity * mu if use_nesterov else velocity), velocity

    return update(rule, grad, param, velocity, lazily=False)


_ZEROS = exactly([[0] * 5] * 3)


@operator(
    "Param Grad Velocity LearningRate -> ParamOut VelocityOut",
    samples=[
        Sample(_MATRIX, _MATRIX, _MATRIX, _FRACTION, mu=0.9, lars_coeff=0.5, lars_weight_decay=0.25),
        Sample(_MATRIX, _MATRIX, _ZEROS, _FRACTION, mu=0.5),
        Sample(_ZEROS, _MATRIX, _MATRIX, _FRACTION, mu=0.5),
        Sample(_MATRIX, _ZEROS, _MATRIX, _FRACTION, mu=0.5, lars_weight_decay=0.25),
        Sample(_ZEROS, selected([1, 1], exactly([[1] * 5, [2] * 5]), 3), _ZEROS, exactly([0.5]), mu=0.9).against(
            lambda *_: (exactly([[0.0] * 5, [-1.5] * 5, [0.0] * 5]), exactly([[0.0] * 5, [1.5] * 5, [0.0] * 5]))
        ),
    ],
    rejects=[(Sample(_MATRIX, _MATRIX, floats(5), _FRACTION, mu=0.9), "cannot update")],
)
def lars_momentum(
    param: Value,
    grad: Gradient,
    velocity: Value,
    rate: Value,
    *,
    mu: float,
    lars_coeff: float = 0.001,
    lars_weight_decay: float = 0.0005,
) -> Kept:
    """The learning rate is scaled by the norm of the parameter over that of its gradient, unless either is zero."""
    rate = one_number(rate, "the learning rate", param.dtype)

    def rule(grad: Value, param: Value, velocity: Value) -> Updated:
        param_norm, grad_norm = (g.sqrt(g.reduce_sum(x * x)) for x in (param, grad))
        scaled = rate * lars_coeff * param_norm / (grad_norm + lars_weight_decay * param_norm)
        own_rate = g.where((param_norm > 0) & (grad_norm > 0), scaled, rate)
        velocity = velocity * mu + own_rate * (grad + lars_weight_decay * param)
        return param - velocity, velocity

    return update(rule, grad, param, velocity, lazily=False)


@operator(
    "Param Grad Moment LearningRate -> ParamOut MomentOut",
    samples=[Sample(_MATRIX, _MATRIX, _POSITIVE, _FRACTION), Sample(_MATRIX, _SPARSE, _POSITIVE, _FRACTION, epsilon=1)],
    rejects=[(Sample(_MATRIX, _MATRIX, floats(5), _FRACTION), "cannot update")],
)
def adagrad(param: Weights, grad: Gradient, moment: Weights, rate: Value, *, epsilon: float = 1e-6) -> Kept:
    """Each element's step shrinks with the sum of its squared gradients."""
    rate = one_number(rate, "the learning rate", param.dtype)

    def rule(grad: Value, param: Value, moment: Value) -> Updated:
        moment = moment + grad * grad
        return param - rate * grad / (g.sqrt(moment) + epsilon), moment

    return update(rule, grad, param, moment)


@operator(
    "Param Grad AvgSquaredGrad AvgSquaredUpdate -> ParamOut AvgSquaredGradOut AvgSquaredUpdateOut",
    samples=[
        Sample(_MATRIX, _MATRIX, _POSITIVE, _POSITIVE),
        Sample(_MATRIX, _MATRIX, _POSITIVE, _POSITIVE, rho=0.5, epsilon=0.1),
    ],
)
def adadelta(
    param: Weights, grad: Gradient, grads: Weights, steps: Weights, *, rho: float = 0.95, epsilon: float = 1e-6
) -> Kept:
    """`grads` and `steps` are running averages of squares, whose ratio takes the place of a learning rate.

    Unlike the paper, Fluid works the step out a second time, once `steps` has taken it in.
    """

    def rule(grad: Value, param: Value, grads: Value, steps: Value) -> Updated:
        grads = rho * grads + (1 - rho) * (grad * grad)
        steps = rho * steps + (1 - rho) * ((steps + epsilon) / (grads + epsilon) * (grad * grad))
        return param - g.sqrt((steps + epsilon) / (grads + epsilon)) * grad, grads, steps

    return update(rule, grad, param, grads, steps, lazily=False)


@operator(
    "Param Grad LearningRate Moment1 Moment2 Beta1Pow Beta2Pow Beta1Tensor? Beta2Tensor?"
    " -> ParamOut Moment1Out Moment2Out Beta1PowOut Beta2PowOut",
    ignores="min_row_size_to_use_multithread",
    samples=[
        Sample(_MATRIX, _MATRIX, _FRACTION, _MATRIX, _POSITIVE, _FRACTION, _FRACTION),
        Sample(_MATRIX, _MATRIX, _FRACTION, _MATRIX, _POSITIVE, _FRACTION, _FRACTION, beta1=0.5, beta2=0.7, epsilon=1),
        Sample(_MATRIX, _SPARSE, _FRACTION, _MATRIX, _POSITIVE, _FRACTION, _FRACTION),
        Sample(_MATRIX, _SPARSE, _FRACTION, _MATRIX, _POSITIVE, _FRACTION, _FRACTION, lazy_mode=True),
        Sample(_MATRIX, _MATRIX, _FRACTION, _MATRIX, _POSITIVE, *[_FRACTION] * 4),
    ],
    rejects=[(Sample(_MATRIX, _MATRIX, _FRACTION, _MATRIX, _POSITIVE, floats(2), _FRACTION), "must be one number")],
)
def adam(
    param: Weights,
    grad: Gradient,
    rate: Value,
    moment1: Weights,
    moment2: Weights,
    beta1_pow: Value,
    beta2_pow: Value,
    given_beta1: Value | None,
    given_beta2: Value | None,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    lazy_mode: bool = False,
) -> Kept:
    """The correction for bias goes into the learning rate, and leaves `epsilon` as it is.

    As in Fluid, a sparse gradient gets the correction of the next step.
    """
    keep1 = beta1 if given_beta1 is None else one_number(given_beta1, "beta1", param.dtype)
    keep2 = beta2 if given_beta2 is None else one_number(given_beta2, "beta2", param.dtype)
    next_powers = beta1_pow * keep1, beta2_pow * keep2
    power1, power2 = next_powers if isinstance(grad, SelectedRows) else (beta1_pow, beta2_pow)
    bias1, bias2 = 1 - one_number(power1, "Beta1Pow", param.dtype), 1 - one_number(power2, "Beta2Pow", param.dtype)
    rate = one_number(rate, "the learning rate", param.dtype) * (g.sqrt(bias2) / bias1)

    def rule(grad: Value, param: Value, moment1: Value, moment2: Value) -> Updated:
        moment1 = keep1 * moment1 + (1 - keep1) * grad
        moment2 = keep2 * moment2 + (1 - keep2) * grad * grad
        return param - rate * (moment1 / (g.sqrt(moment2) + epsilon)), moment1, moment2

    return *update(rule, grad, param, moment1, moment2, lazily=lazy_mode), *next_powers


@operator(
    "Param SquaredAccumulator LinearAccumulator Grad LearningRate -> ParamOut SquaredAccumOut LinearAccumOut",
    samples=[
        Sample(_MATRIX, _POSITIVE, _MATRIX, _MATRIX, _FRACTION),
        Sample(_MATRIX, _POSITIVE, _MATRIX, _MATRIX, _FRACTION, l1=0.5, l2=0.2, lr_power=-0.7),
    ],
)
def ftrl(
    param: Weights,
    squares: Weights,
    linear: Weights,
    grad: Gradient,
    rate: Value,
    *,
    l1: float = 0.0,
    l2: float = 0.0,
    lr_power: float = -0.5,
) -> Kept:
    """Follow the regularized leader: the parameter is worked out afresh from two sums, and `l1` makes it sparse."""
    rate = one_number(rate, "the learning rate", param.dtype)

    def slowness(squares: Value) -> Value:
        return g.sqrt(squares) if lr_power == -0.5 else g.power(squares, g.as_value(-lr_power, squares.dtype))

    def rule(grad: Value, param: Value, before: Value, earlier: Value) -> Updated:
        squares = before + grad * grad
        linear = earlier + grad - (slowness(squares) - slowness(before)) / rate * param
        shrunk = (l1 * g.sign(linear) - linear) / (slowness(squares) / rate + 2 * l2)
        updated = g.where(g.absolute(linear) <= l1, 0, shrunk), squares, linear
        # Dividing by a rate of 0 would spoil the sums for good.
        return tuple(g.where(g.equal(rate, 0), old, new) for old, new in zip((param, before, earlier), updated))

    return update(rule, grad, param, squares, linear)


@operator(
    "Param Grad LearningRate -> ParamOut",
    samples=[
        Sample(_MATRIX, _MATRIX, _FRACTION, clip=0.5, sigma=0),
        Sample(_MATRIX, _MATRIX, _FRACTION, sigma=0),
        Sample(_MATRIX, _MATRIX, _FRACTION).random(),
    ],
    rejects=[(Sample(_MATRIX, _MATRIX, _FRACTION, batch_size=0), "must be above 0")],
)
def dpsgd(
    param: Value,
    grad: Gradient,
    rate: Value,
    *,
    clip: float = 10.0,
    batch_size: float = 16.0,
    sigma: float = 1.0,
    seed: int = 0,
    random: Randomness,
) -> Weights:
    """One step against the gradient, cut to the norm `clip` and with noise on every element."""
    g.require(clip > 0 and batch_size > 0, f"clip and batch_size must be above 0, got {clip} and {batch_size}")
    rate = one_number(rate, "the learning rate", param.dtype)
    noise = g.random.normal(random.fresh(seed), param.shape, param.dtype) * (sigma / batch_size)

    def rule(grad: Value, param: Value) -> Updated:
        return (param - rate * (grad * shrinking(grad, clip) + noise),)

    return update(rule, grad, param, lazily=False)[0]


_LONGEST_SUM = 16384
"""After so many steps the first sum moves to the second, before it grows too large to take in small terms."""


def _after(steps: int) -> Sample:
    return Sample(*[_MATRIX] * 4, *(exactly([count], "int64") for count in (2, 4, steps)), max_average_window=10000)


@operator(
    "param in_sum_1 in_sum_2 in_sum_3 in_num_accumulates in_old_num_accumulates in_num_updates"
    " -> out_sum_1 out_sum_2 out_sum_3 out_num_accumulates out_old_num_accumulates out_num_updates",
    samples=[
        _after(9).against(lambda x, a, b, c, count, last, steps: (a + x, b, c, count + 1, last, steps + 1)),
        _after(_LONGEST_SUM - 1).against(
            lambda x, a, b, c, count, last, steps: (0 * a, a + b + x, c, count + 1, last, steps + 1)
        ),
    ],
)
def average_accumulates(
    param: Value,
    recent: Value,
    earlier: Value,
    last_window: Value,
    count: Value,
    last_count: Value,
    steps: Value,
    *,
    average_window: float = 0.0,
    max_average_window: Long,
    min_average_window: Long = 10000,
) -> Updated:
    """Sums of a parameter's values over this window and the last. A window is about `average_window` of all steps."""
    g.require(min_average_window <= max_average_window, "min_average_window is above max_average_window")
    count, steps, recent = count + 1, steps + 1, recent + param
    window = g.minimum(g.cast(g.cast(steps, g.FLOAT32) * average_window, steps.dtype), max_average_window)
    closes = count >= g.maximum(window, min_average_window)
    moves = g.equal(g.fmod(steps, g.as_value(_LONGEST_SUM, steps.dtype)), 0)
    total = recent + earlier
    sums = g.where(closes | moves, 0, recent), g.where(closes, 0, g.where(moves, total, earlier))
    return (
        *sums,
        g.where(closes, total, last_window),
        g.where(closes, 0, count),
        g.where(closes, count, last_count),
        steps,
    )
