"""MXNet's update rules in graph primitives. Each takes its numbers, the gradient, the weight and its state."""

from collections.abc import Callable
from types import SimpleNamespace as Numbers

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.optimizers import Updated

RULES: dict[str, Callable[..., Updated]] = {}


def _rule(function: Callable[..., Updated]) -> Callable[..., Updated]:
    RULES[function.__name__] = function
    return function


def _within(x: Value, limit: Value) -> Value:
    return g.minimum(g.maximum(x, -limit), limit)


def _clipped(n: Numbers, grad: Value, decay: Value | None = None) -> Value:
    """Some rules clip the weight's decay along with the gradient."""
    scaled = grad * n.rescale_grad
    return _within(scaled if decay is None else scaled + decay, n.clip_gradient)


def _average(old: Value, term: Value, keep: Value) -> Value:
    return keep * old + (1 - keep) * term


def _descent(n: Numbers, grad: Value, weight: Value) -> Value:
    rate: Value = n.lr
    decay: Value = n.wd * weight
    return rate * (_clipped(n, grad) + decay)


@_rule
def sgd(n: Numbers, grad: Value, weight: Value, velocity: Value | None = None) -> Updated:
    if velocity is None:
        return (weight - _descent(n, grad, weight),)
    velocity = n.momentum * velocity - _descent(n, grad, weight)
    return weight + velocity, velocity


@_rule
def nag(n: Numbers, grad: Value, weight: Value, velocity: Value | None = None) -> Updated:
    """As in MXNet, the velocity that is kept takes its decay from the new weight."""
    if velocity is None:
        return sgd(n, grad, weight)
    step, coasting = _descent(n, grad, weight), n.momentum * velocity
    weight = weight + n.momentum * (coasting - step) - step
    return weight, coasting - _descent(n, grad, weight)


@_rule
def adam(n: Numbers, grad: Value, weight: Value, mean: Value, squares: Value) -> Updated:
    grad = _clipped(n, grad, n.wd * weight)
    mean, squares = _average(mean, grad, n.beta1), _average(squares, grad * grad, n.beta2)
    return weight - n.lr * mean / (g.sqrt(squares) + n.epsilon), mean, squares


@_rule
def adagrad(n: Numbers, grad: Value, weight: Value, squares: Value) -> Updated:
    grad = _clipped(n, grad)
    squares = squares + grad * grad
    return weight - n.lr * (grad / g.sqrt(squares + n.float_stable_eps) + n.wd * weight), squares


@_rule
def rmsprop(n: Numbers, grad: Value, weight: Value, squares: Value, *centred: Value) -> Updated:
    grad = _clipped(n, grad, n.wd * weight)
    squares = _average(squares, grad * grad, n.gamma1)
    if not centred:
        return _within(weight - n.lr * grad / g.sqrt(squares + n.epsilon), n.clip_weights), squares
    mean = _average(centred[0], grad, n.gamma1)
    velocity = n.gamma2 * centred[1] - n.lr * grad / g.sqrt(squares - mean * mean + n.epsilon)
    return _within(weight + velocity, n.clip_weights), squares, mean, velocity


@_rule
def adadelta(n: Numbers, grad: Value, weight: Value, squares: Value, steps: Value) -> Updated:
    grad = _clipped(n, grad)
    squares = _average(squares, grad * grad, n.rho)
    step = g.sqrt(steps + n.epsilon) / g.sqrt(squares + n.epsilon) * grad
    return weight - (step + n.wd * weight), squares, _average(steps, step * step, n.rho)


@_rule
def ftrl(n: Numbers, grad: Value, weight: Value, linear: Value, earlier: Value) -> Updated:
    grad = _clipped(n, grad)
    squares = earlier + grad * grad
    linear = linear + grad - (g.sqrt(squares) - g.sqrt(earlier)) * weight / n.lr
    shrunk = (g.sign(linear) * n.lamda1 - linear) / ((n.beta + g.sqrt(squares)) / n.lr + n.wd)
    return g.where(g.absolute(linear) <= n.lamda1, 0, shrunk), linear, squares


@_rule
def test(n: Numbers, grad: Value, weight: Value, copy: Value) -> Updated:
    weight = weight + grad * n.rescale_grad
    return weight, weight
