"""Updates of parameters. Factors common to all elements are worked out before they are broadcast."""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.samples import Sample, floats


def _scalar(x: Value, noun: str, param: Value) -> Value:
    g.require(g.sizes_equal(x.size, 1), f"{noun} must be one number, got {x}")
    return g.cast(g.reshape(x, ()), param.dtype)


def _require_like(param: Value, *others: Value) -> None:
    for other in others:
        g.require(g.shapes_equal(other.shape, param.shape), f"cannot update the parameter {param} with {other}")


_MATRIX, _POSITIVE, _FRACTION = floats(3, 5), floats(3, 5, low=0), floats(1, low=0.1, high=0.9)


@operator(
    "Param LearningRate Grad -> ParamOut",
    samples=[Sample(_MATRIX, _FRACTION, _MATRIX)],
    rejects=[
        (Sample(_MATRIX, floats(5), _MATRIX), "must be one number"),
        (Sample(_MATRIX, _FRACTION, floats(5)), "cannot update"),
    ],
)
def sgd(param: Value, rate: Value, grad: Value) -> Value:
    """One step against the gradient."""
    _require_like(param, grad)
    return param - _scalar(rate, "the learning rate", param) * grad


@operator(
    "Param Grad Velocity LearningRate -> ParamOut VelocityOut",
    samples=[
        Sample(_MATRIX, _MATRIX, _MATRIX, _FRACTION, mu=0.9),
        Sample(_MATRIX, _MATRIX, _MATRIX, _FRACTION, mu=0.5, use_nesterov=True),
    ],
    rejects=[(Sample(_MATRIX, _MATRIX, floats(5), _FRACTION, mu=0.9), "cannot update")],
)
def momentum(
    param: Value, grad: Value, velocity: Value, rate: Value, *, mu: float, use_nesterov: bool = False
) -> tuple[Value, Value]:
    """The velocity sums gradients, and the learning rate scales it only when it is applied."""
    _require_like(param, grad, velocity)
    velocity = velocity * mu + grad
    direction = grad + velocity * mu if use_nesterov else velocity
    return param - _scalar(rate, "the learning rate", param) * direction, velocity


@operator(
    "Param Grad LearningRate Moment1 Moment2 Beta1Pow Beta2Pow"
    " -> ParamOut Moment1Out Moment2Out Beta1PowOut Beta2PowOut",
    ignores="lazy_mode min_row_size_to_use_multithread",  # both concern sparse gradients only
    samples=[
        Sample(_MATRIX, _MATRIX, _FRACTION, _MATRIX, _POSITIVE, _FRACTION, _FRACTION),
        Sample(_MATRIX, _MATRIX, _FRACTION, _MATRIX, _POSITIVE, _FRACTION, _FRACTION, beta1=0.5, beta2=0.7, epsilon=1),
    ],
    rejects=[(Sample(_MATRIX, _MATRIX, _FRACTION, _MATRIX, _POSITIVE, floats(2), _FRACTION), "must be one number")],
)
def adam(
    param: Value,
    grad: Value,
    rate: Value,
    moment1: Value,
    moment2: Value,
    beta1_pow: Value,
    beta2_pow: Value,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
) -> tuple[Value, ...]:
    """The correction for bias goes into the learning rate, and leaves `epsilon` as it is."""
    _require_like(param, grad, moment1, moment2)
    bias1, bias2 = 1 - _scalar(beta1_pow, "Beta1Pow", param), 1 - _scalar(beta2_pow, "Beta2Pow", param)
    rate = _scalar(rate, "the learning rate", param) * (g.sqrt(bias2) / bias1)
    moment1 = beta1 * moment1 + (1 - beta1) * grad
    moment2 = beta2 * moment2 + (1 - beta2) * grad * grad
    param = param - rate * (moment1 / (g.sqrt(moment2) + epsilon))
    return param, moment1, moment2, beta1_pow * beta1, beta2_pow * beta2
