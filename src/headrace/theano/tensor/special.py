"""Special functions of values. The error and gamma functions are compiled, in float64; the rest are SciPy's."""

import math
from collections.abc import Sequence
from functools import partial

from headrace import graph as g
from headrace.extras import library
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.theano.tensor.formulas import Formula, with_slope

_HALF_ROOT_PI = math.sqrt(math.pi) / 2
_FRACTION_DEPTH = 20
"""Enough for every digit of erfcx from 2 on."""
_SHIFT = 10
"""From here on, Stirling's series with these Bernoulli numbers has every digit."""
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}


def _widely(function: Formula, x: Value) -> Value:
    return g.cast(function(g.cast(x, g.FLOAT64)), x.dtype)


def _far_erfcx(x: Value) -> Value:
    """Laplace's continued fraction, two terms at a time."""
    twice_square = 2 * x * x
    below = twice_square + (4 * _FRACTION_DEPTH + 1)
    for n in range(_FRACTION_DEPTH, 0, -1):
        below = twice_square + (4 * n - 3) - 2 * n * (2 * n - 1) / below
    return g.where(x < 1e8, x / below, 0.5 / x) / _HALF_ROOT_PI


def _erfc(x: Value) -> Value:
    return g.where(x < 2, 1 - g.erf(x), g.exp(-x * x) * _far_erfcx(x))


def _erfcx(x: Value) -> Value:
    return g.where(x < 2, (1 - g.erf(x)) * g.exp(x * x), _far_erfcx(x))


def erfc(x: Value) -> Value:
    return with_slope(_widely(_erfc, x), x, _erfc_slope)


def _erfc_slope(x: Value) -> Value:
    return -g.exp(-x * x) / _HALF_ROOT_PI


def erfcx(x: Value) -> Value:
    return with_slope(_widely(_erfcx, x), x, _erfcx_slope)


def _erfcx_slope(x: Value) -> Value:
    return 2 * x * erfcx(x) - 1 / _HALF_ROOT_PI


def _root(area: Value, tail: Value) -> Value:
    """Where erf is `area` and erfc is `tail`, by Newton's method on the smaller, which has more digits."""
    is_near, spread = area < 0.5, g.log(tail * (2 - tail))
    middle = 4.33 + spread / 2  # Winitzki's approximation
    far = g.sqrt(g.sqrt(middle * middle - spread / 0.147) - middle)
    x = g.where(is_near, _HALF_ROOT_PI * area * (1 + math.pi / 12 * area * area), far)
    for _ in range(3):
        scaled = _erfcx(x)
        step = g.where(is_near, (area - g.erf(x)) * g.exp(x * x), (g.log(scaled) - x * x - g.log(tail)) * scaled)
        x = x + _HALF_ROOT_PI * step
    return g.where(g.equal(tail, 0), math.inf, x)


def _erfinv(y: Value) -> Value:
    return g.sign(y) * _root(g.absolute(y), 1 - g.absolute(y))


def _erfcinv(y: Value) -> Value:
    return g.sign(1 - y) * _root(g.absolute(1 - y), g.minimum(y, 2 - y))


def erfinv(y: Value) -> Value:
    return with_slope(_widely(_erfinv, y), y, _erfinv_slope)


def _erfinv_slope(y: Value) -> Value:
    return -1 / _erfc_slope(erfinv(y))


def erfcinv(y: Value) -> Value:
    return with_slope(_widely(_erfcinv, y), y, _erfcinv_slope)


def _erfcinv_slope(y: Value) -> Value:
    return 1 / _erfc_slope(erfcinv(y))


def _series(z: Value, terms: Sequence[float]) -> Value:
    """The sum of terms[k] / z**(2 * k + 2)."""
    total, ratio = g.zeros_like(z), 1 / (z * z)
    for term in reversed(terms):
        total = (total + term) * ratio
    return total


def _reflected(x: Value) -> tuple[Value, Value]:
    """`x` or 1 - `x`, whichever is positive; and pi times the offset of `x` from the nearest integer."""
    return g.where(x < 0, 1 - x, x), math.pi * (x - g.floor(x + 0.5))


def _gammaln(x: Value) -> Value:
    positive, angle = _reflected(x)
    is_small = positive < _SHIFT
    z, skipped = g.where(is_small, positive + _SHIFT, positive), positive
    for k in range(1, _SHIFT):
        skipped = skipped * (positive + k)
    rest = z * _series(z, [b / (n * (n - 1)) for n, b in _BERNOULLI.items()]) + (math.log(2 * math.pi) - 1) / 2
    result = (z - 0.5) * (g.log(z) - 1) + rest - g.where(is_small, g.log(skipped), 0)
    result = g.where(x < 0, g.log(math.pi / g.absolute(g.sin(angle))) - result, result)
    return g.where(g.equal(x, 1) | g.equal(x, 2), 0, g.where(g.equal(x, math.inf), x, result))


def _gamma(x: Value) -> Value:
    size, is_whole = g.exp(_gammaln(x)), g.equal(x, g.floor(x))
    signed = g.where((x < 0) & (x - 2 * g.floor(x / 2) > 1), -size, size)
    return g.where(is_whole, g.where(x < 0, math.nan, g.floor(size + 0.5)), signed)


def _psi(x: Value) -> Value:
    positive, angle = _reflected(x)
    z = positive + _SHIFT
    result = g.log(z) - 0.5 / z - _series(z, [b / n for n, b in _BERNOULLI.items()])
    for k in range(_SHIFT):
        result = result - 1 / (positive + k)
    return g.where(x < 0, result - math.pi * g.cos(angle) / g.sin(angle), result)


def _tri_gamma(x: Value) -> Value:
    positive, angle = _reflected(x)
    z = positive + _SHIFT
    result = (1 + 0.5 / z + _series(z, list(_BERNOULLI.values()))) / z
    for k in range(_SHIFT):
        result = result + 1 / ((positive + k) * (positive + k))
    sine = g.sin(g.where(x < 0, angle, 1))  # never 0 where it is unused, which would spoil the gradient
    return g.where(x < 0, math.pi**2 / (sine * sine) - result, result)


def gammaln(x: Value) -> Value:
    return with_slope(_widely(_gammaln, x), x, psi)


def gamma(x: Value) -> Value:
    return with_slope(_widely(_gamma, x), x, _gamma_slope)


def _gamma_slope(x: Value) -> Value:
    return gamma(x) * psi(x)


def psi(x: Value) -> Value:
    return with_slope(_widely(_psi, x), x, tri_gamma)


def tri_gamma(x: Value) -> Value:
    return _widely(_tri_gamma, x)


@g.host_function
def _ask_scipy(*operands: Array, name: str) -> list[Array]:
    return [getattr(library("scipy.special"), name)(*operands)]


def _of_order(name: str, order: Value, x: Value) -> Value:
    [result] = g.host_call(_ask_scipy, [order, x], [(x.shape, x.dtype)], name=name)
    return g.with_gradient(result, [order, x], partial(_order_gradient, name))


def _order_gradient(name: str, cotangent: Value, order: Value, x: Value) -> Sequence[Value]:
    """There is none for the order, so that is NaN."""
    if name in ("jv", "iv"):
        below, above = _of_order(name, order - 1, x), _of_order(name, order + 1, x)
        slope = (below - above if name == "jv" else below + above) / 2
    else:
        slope = g.exp((order - 1) * g.log(x) - x - gammaln(order)) * (1 if name == "gammainc" else -1)
    return g.full(order.shape, math.nan, order.dtype), cotangent * slope


def _bessel(name: str, order: int, x: Value) -> Value:
    return _of_order(name, g.full(x.shape, order, x.dtype), x)


OF_ONE: dict[str, Formula] = {
    **{each.__name__: each for each in (erfc, erfcx, erfinv, erfcinv, gamma, gammaln, psi, tri_gamma)},
    **{f"{kind}{order}": partial(_bessel, f"{kind}v", order) for kind in "ij" for order in (0, 1)},
}
OF_TWO: dict[str, Formula] = {
    **{name: partial(_of_order, name) for name in ("jv", "iv", "gammainc", "gammaincc")},
    "gammal": lambda k, x: _of_order("gammainc", k, x) * gamma(k),
    "gammau": lambda k, x: _of_order("gammaincc", k, x) * gamma(k),
    "chi2sf": lambda x, k: _of_order("gammaincc", k / 2, x / 2),
}
