"""Formulas that scripts write plainly, and count on Theano to compute in a form that does not overflow.

A graph stays as it was built. Functions and gradients go by way of these forms.
"""

from collections.abc import Callable, Container
from typing import Any

from headrace.theano.gof.graph import Constant, Variable
from headrace.theano.lowering.sketches import known_integer
from headrace.theano.lowering.traced import Traced, made_by
from headrace.theano.tensor import reductions
from headrace.theano.tensor.elemwise import cast, exp, expm1, isinf, log, log1p, operands_of, sigmoid, softplus, switch
from headrace.theano.tensor.masking import is_unbounded, masked_form
from headrace.theano.tensor.shapes import REARRANGEMENTS, patternbroadcast
from headrace.theano.tensor.softmaxes import logits_of, logsoftmax, softmax
from headrace.theano.tensor.subtensor import SELECTIONS, indexed_by
from headrace.theano.tensor.var import TensorVariable

_DEEPEST = 8


class _Matcher:
    """It looks inside no variable that is `opaque`."""

    def __init__(self, opaque: Container[Variable]) -> None:
        self._opaque, self._depth = opaque, 0

    def form(self, x: Any) -> Any:
        if x.owner is None or not isinstance(x.owner.op, Traced) or (rule := _RULES.get(str(x.owner.op))) is None:
            return None
        self._depth += 1
        found = rule(self, x) if self._depth <= _DEEPEST else None
        self._depth -= 1
        return (
            patternbroadcast(cast(found, x.dtype), x.broadcastable)
            if found is not None and found.ndim == x.ndim
            else None
        )

    def inside(self, x: Any) -> Any:
        """Something to match that equals `x`, or a variable that matches nothing."""
        return x.type() if x in self._opaque else (self.form(x) or x)

    def argument(self, x: Any, name: str) -> Any:
        return (operands_of(self.inside(x), name) or [None])[0]

    def beside_one(self, x: Any) -> Any:
        """The `y` of `1 + y`."""
        match operands_of(self.inside(x), "add"):
            case [a, b] if _is_one(a) or _is_one(b):
                return b if _is_one(a) else a
        return None

    def logarithm(self, x: Any, depth: int = 0) -> Any:
        """Of a probability, without computing that first."""
        x = self.inside(x)
        if (logits := logits_of(x)) is not None:
            return logsoftmax(logits)
        if operands := operands_of(x, "sigmoid"):
            return -softplus(-cast(operands[0], x.dtype))
        node = made_by(x, *REARRANGEMENTS, *SELECTIONS)
        if node and depth < _DEEPEST and (whole := self.logarithm(node.inputs[0], depth + 1)) is not None:
            return node.clone_with_new_inputs([whole, *node.inputs[1:]]).outputs[0]
        return None


def _is_one(x: Variable) -> bool:
    return isinstance(x, Constant) and x.data.size == 1 and x.data.item() == 1


def _log(match: _Matcher, out: Any) -> Any:
    [x] = out.owner.inputs
    if (found := match.logarithm(x)) is not None:
        return found
    if (exponent := match.argument(x, "exp")) is not None:
        return exponent
    if (term := match.beside_one(x)) is not None:
        return log1p(cast(term, out.dtype))
    if (total := reductions.summed(match.inside(x))) and (logits := match.argument(total[0], "exp")) is not None:
        _, axes, keep = total
        return _log_sum_exp(cast(logits, out.dtype), axes, keep)
    return None


def _log_sum_exp(x: TensorVariable, axes: tuple[int, ...], keep: bool) -> TensorVariable:
    from headrace.theano.gradient import zero_grad  # which uses this module

    top = zero_grad(reductions.max(x, axes, keepdims=True))
    top = switch(isinf(top), 0, top)
    # The copy keeps this from matching again.
    total = top + log(reductions.sum(exp(x - top), axes, keepdims=True).copy())
    return total if keep else total.dimshuffle([axis for axis in range(x.ndim) if axis not in axes])


def _log1p(match: _Matcher, out: Any) -> Any:
    x = match.argument(out.owner.inputs[0], "exp")
    return None if x is None else softplus(cast(x, out.dtype))


def _subtract(match: _Matcher, out: Any) -> Any:
    a, b = out.owner.inputs
    if _is_one(a) and (x := match.argument(b, "sigmoid")) is not None:
        return sigmoid(-cast(x, out.dtype))
    return expm1(cast(x, out.dtype)) if _is_one(b) and (x := match.argument(a, "exp")) is not None else None


def _summed_by_row(match: _Matcher, column: Any) -> Any:
    """The `x` of `x.sum(1)` as a column, or a variable that matches nothing."""
    total, is_kept = match.inside(column), True
    node: Any = made_by(total, *REARRANGEMENTS, *SELECTIONS)
    if node and node.op.params in ({"order": (0, "x")}, {"entries": ((False, False, False), "new")}):
        total, is_kept = match.inside(node.inputs[0]), False
    found = reductions.summed(total)
    return found[0] if found and (tuple(found[1]), found[2]) == ((1,), is_kept) else column.type()


def _multiply(match: _Matcher, out: Any) -> Any:
    """A switch's zero stays zero, whatever the other factor is there."""
    factors = out.owner.inputs
    for chosen, other in (factors, factors[::-1]) if len(factors) == 2 else ():
        if other.owner and is_unbounded(other.owner) and (operands := operands_of(match.inside(chosen), "switch")):
            condition, *sides = operands
            if any(map(_is_zero, sides)):
                return switch(condition, *(side if _is_zero(side) else side * other for side in sides))
    return None


def _is_zero(x: Variable) -> bool:
    return isinstance(x, Constant) and x.data.size == 1 and x.data.item() == 0


def _divide(match: _Matcher, out: Any) -> Any:
    *above, below = out.owner.inputs
    logits = match.argument(above[0], "exp") if above and out.ndim == 2 else None
    if logits is not None and logits.ndim == 2 and match.argument(_summed_by_row(match, below), "exp") is logits:
        return softmax(cast(logits, out.dtype))
    if (term := match.beside_one(below)) is None or (x := match.argument(term, "exp")) is None:
        return None
    if not above or _is_one(above[0]):
        return sigmoid(-cast(x, out.dtype))
    return sigmoid(cast(x, out.dtype)) if match.argument(above[0], "exp") is x else None


def _last_step(match: _Matcher, out: Any) -> Any:
    """A scan whose earlier steps nobody reads need not keep them."""
    found = indexed_by(out)
    assert found is not None
    whole, entries, operands = found
    last_of = getattr(whole.owner.op, "last_of", None) if whole.owner and match.inside(whole) is whole else None
    if last_of is None or entries[0] != "index" or "new" in entries or len(operands) != 1 or operands[0].ndim:
        return None
    return last_of(whole) if known_integer(operands[0]) == -1 else None


_RULES: dict[str, Callable[[_Matcher, Any], Any]] = {
    "log": _log,
    "log1p": _log1p,
    "sub": _subtract,
    "mul": _multiply,
    "true_div": _divide,
    "inv": _divide,
    "subtensor": _last_step,
}


def stable_form(variable: Variable, opaque: Container[Variable] = ()) -> Variable | None:
    """An equal variable of the same type, which bypasses none that is `opaque`."""
    form = _Matcher(opaque).form
    return form(variable) or masked_form(variable, form, opaque)
