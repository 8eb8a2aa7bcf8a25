"""More updates of parameters: those that keep a decaying measure of the gradient's size, and the proximal ones."""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.clipping import norm_of
from headrace.ops.define import operator
from headrace.ops.optimizers import Gradient, Kept, Updated, Weights, update
from headrace.ops.requirements import one_number
from headrace.ops.samples import Sample, exactly, floats, selected

_MATRIX, _POSITIVE, _FRACTION = floats(3, 5), floats(3, 5, low=1, high=2), floats(1, low=0.1, high=0.9)
_SPARSE = selected([2, 0, 2, 2], floats(4, 5), 3)
_RATE = "the learning rate"


@operator(
    "Param MeanSquare MeanGrad? LearningRate Grad Moment -> ParamOut MomentOut MeanSquareOut MeanGradOut",
    samples=[
        Sample(_MATRIX, _POSITIVE, _MATRIX, _FRACTION, _MATRIX, _MATRIX, momentum=0.5, epsilon=0.1, centered=True),
        Sample(_MATRIX, _POSITIVE, _MATRIX, _FRACTION, _MATRIX, _MATRIX, decay=0.7),
        Sample(_MATRIX, _POSITIVE, _MATRIX, _FRACTION, _SPARSE, _MATRIX, momentum=0.5, centered=True),
    ],
    rejects=[(Sample(_MATRIX, _POSITIVE, None, _FRACTION, _MATRIX, _MATRIX, centered=True), "needs MeanGrad")],
)
def rmsprop(
    param: Weights,
    squares: Weights,
    mean: Weights | None,
    rate: Value,
    grad: Gradient,
    moment: Weights,
    *,
    epsilon: float = 1e-10,
    decay: float = 0.9,
    momentum: float = 0.0,
    centered: bool = False,
) -> tuple[Weights | None, ...]:
    """`epsilon` goes under the root, and the learning rate into the moment. `mean` moves only if `centered`."""
    g.require(mean is not None or not centered, "with centered set, it needs MeanGrad")
    rate = one_number(rate, _RATE, param.dtype)

    def rule(grad: Value, param: Value, moment: Value, squares: Value, mean: Value | None = None) -> Updated:
        squares = decay * squares + (1 - decay) * grad * grad
        means = () if mean is None else (decay * mean + (1 - decay) * grad,)
        spread = squares - means[0] * means[0] if means else squares
        moment = momentum * moment + rate * grad / g.sqrt(spread + epsilon)
        return param - moment, moment, squares, *means

    if centered and mean is not None:
        return update(rule, grad, param, moment, squares, mean, lazily=False)
    return *update(rule, grad, param, moment, squares, lazily=False), mean


@operator(
    "Param Grad Moment LearningRate -> ParamOut MomentOut",
    samples=[
        Sample(_MATRIX, _MATRIX, _POSITIVE, _FRACTION),
        Sample(_MATRIX, _MATRIX, _POSITIVE, _FRACTION, decay=0.5, epsilon=0.1),
    ],
)
def decayed_adagrad(
    param: Weights, grad: Gradient, moment: Weights, rate: Value, *, decay: float = 0.95, epsilon: float = 1e-6
) -> Kept:
    rate = one_number(rate, _RATE, param.dtype)

    def rule(grad: Value, param: Value, moment: Value) -> Updated:
        moment = decay * moment + (1 - decay) * grad * grad
        return param - rate * grad / (g.sqrt(moment) + epsilon), moment

    return update(rule, grad, param, moment, lazily=False)


@operator(
    "Param Grad LearningRate Moment InfNorm Beta1Pow -> ParamOut MomentOut InfNormOut",
    samples=[
        Sample(_MATRIX, _MATRIX, _FRACTION, _MATRIX, floats(3, 5, low=0), _FRACTION),
        Sample(_MATRIX, _MATRIX, _FRACTION, _MATRIX, floats(3, 5, low=0), _FRACTION, beta1=0.5, beta2=0.7, epsilon=0.1),
    ],
)
def adamax(
    param: Weights,
    grad: Gradient,
    rate: Value,
    moment: Weights,
    peak: Weights,
    beta1_pow: Value,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
) -> Kept:
    """`epsilon` is added to the decayed peak at every step. Another operator moves `beta1_pow` on."""
    rate = one_number(rate, _RATE, param.dtype) / (1 - one_number(beta1_pow, "Beta1Pow", param.dtype))

    def rule(grad: Value, param: Value, moment: Value, peak: Value) -> Updated:
        moment = beta1 * moment + (1 - beta1) * grad
        peak = g.maximum(g.absolute(grad), beta2 * peak + epsilon)
        return param - rate * (moment / peak), moment, peak

    return update(rule, grad, param, moment, peak, lazily=False)


def _lamb_sample(param: object, grad: object, **attrs: float) -> Sample:
    return Sample(param, grad, _FRACTION, _MATRIX, _POSITIVE, _FRACTION, _FRACTION, **attrs)


@operator(
    "Param Grad LearningRate Moment1 Moment2 Beta1Pow Beta2Pow -> ParamOut Moment1Out Moment2Out",
    samples=[
        _lamb_sample(_MATRIX, _MATRIX, weight_decay=0.3, beta1=0.5, beta2=0.7, epsilon=0.1),
        _lamb_sample(exactly([[0] * 5] * 3), _MATRIX, weight_decay=0),
        _lamb_sample(_MATRIX, _SPARSE, weight_decay=0.3),
    ],
)
def lamb(
    param: Value,
    grad: Gradient,
    rate: Value,
    moment1: Value,
    moment2: Value,
    beta1_pow: Value,
    beta2_pow: Value,
    *,
    weight_decay: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-6,
) -> Kept:
    """The step's norm is the learning rate times the parameter's, unless either norm is zero. The powers are unused."""
    rate = one_number(rate, _RATE, param.dtype)

    def rule(grad: Value, param: Value, moment1: Value, moment2: Value) -> Updated:
        moment1 = beta1 * moment1 + (1 - beta1) * grad
        moment2 = beta2 * moment2 + (1 - beta2) * grad * grad
        direction = moment1 / (g.sqrt(moment2) + epsilon) + weight_decay * param
        size, length = norm_of(param), norm_of(direction)
        own_rate = g.where((size > 0) & (length > 0), rate * (size / length), rate)
        return param - own_rate * direction, moment1, moment2

    return update(rule, grad, param, moment1, moment2, lazily=False)


def _shrunk(x: Value, rate: Value, l1: float, l2: float) -> Value:
    """The point that best trades its distance from `x` against both penalties."""
    return (g.sign(x) * g.maximum(g.absolute(x) - rate * l1, 0) if l1 > 0 else x) / (1 + rate * l2)


@operator(
    "Param Grad LearningRate -> ParamOut",
    samples=[Sample(_MATRIX, _MATRIX, _FRACTION, l1=0.6, l2=0.3), Sample(_MATRIX, _MATRIX, _FRACTION, l2=0.3)],
)
def proximal_gd(param: Weights, grad: Gradient, rate: Value, *, l1: float = 0.0, l2: float = 0.0) -> Weights:
    rate = one_number(rate, _RATE, param.dtype)
    return update(lambda grad, param: (_shrunk(param - rate * grad, rate, l1, l2),), grad, param, lazily=False)[0]


@operator(
    "Param Moment Grad LearningRate -> ParamOut MomentOut",
    samples=[
        Sample(_MATRIX, _POSITIVE, _MATRIX, _FRACTION, l1=0.6, l2=0.3),
        Sample(_MATRIX, _POSITIVE, _MATRIX, _FRACTION),
    ],
)
def proximal_adagrad(
    param: Weights, moment: Weights, grad: Gradient, rate: Value, *, l1: float = 0.0, l2: float = 0.0
) -> Kept:
    """An element that has never had a gradient takes no step, where Fluid divides 0 by 0."""
    rate = one_number(rate, _RATE, param.dtype)

    def rule(grad: Value, param: Value, moment: Value) -> Updated:
        moment = moment + grad * grad
        step = g.where(g.equal(moment, 0), 0, rate * grad / g.sqrt(moment))
        return _shrunk(param - step, rate, l1, l2), moment

    return update(rule, grad, param, moment, lazily=False)
