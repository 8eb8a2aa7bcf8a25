"""A `switch` through whose other side no gradient flows, even where the slope there is infinite or NaN.

Scripts write `switch(x > 0, log(x), 0)` and count on that.
"""

from collections.abc import Callable, Container, Sequence
from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.theano.gof.graph import Constant, Variable
from headrace.theano.lowering.traced import apply, made_by
from headrace.theano.tensor import elemwise
from headrace.theano.tensor.elemwise import Patterns, joint_pattern, operands_of, switch, together

_DEEPEST = 8
_UNBOUNDED = {"true_div", "inv", "pow", "sqrt", "tan", "sinh", "cosh", "gamma", "gammaln", "psi", "erfinv", "erfcinv"}
_UNBOUNDED |= {"exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "arcsin", "arccos", "arccosh", "arctanh"}


def _masked(x: Value, condition: Value, *, patterns: Patterns, side: bool) -> Value:
    x, condition = together([x, g.cast(condition, g.BOOL)], patterns)
    return g.with_gradient(x, [x, condition if side else ~condition], _only_where)


def _only_where(cotangent: Value, x: Value, is_taken: Value) -> Sequence[Value | None]:
    return g.where(is_taken, cotangent, 0), None


def is_unbounded(node: Any) -> bool:
    """Whether its value or its slope can be infinite or NaN for ordinary operands."""
    if not elemwise.is_formula(node.outputs[0]):
        return False
    if str(node.op) == "true_div":
        return not isinstance(node.inputs[1], Constant)
    return str(node.op) in _UNBOUNDED or node.op.params.get("exponent", 0) < 0


class _Side:
    """The elementwise formula that ends in one side of a switch."""

    def __init__(self, end: Variable, form: Callable[[Variable], Variable | None], opaque: Container[Variable]) -> None:
        self._end, self._nodes = end, dict[Variable, Any]()
        level, self._is_masked = [end], False
        for _ in range(_DEEPEST):
            found = {x: form(x) or x for x in level if x not in opaque and x not in self._nodes}
            self._is_masked |= any(made_by(x, _masked) for x in level)
            nodes: dict[Variable, Any] = {x: same.owner for x, same in found.items() if elemwise.is_formula(same)}
            self._nodes |= nodes
            level = list(dict.fromkeys(x for node in nodes.values() for x in node.inputs))

    def masked(self, condition: Any, side: bool) -> Any:
        if self._is_masked or not any(map(is_unbounded, self._nodes.values())):
            return self._end
        done: dict[Variable, Any] = {}

        def again(x: Any) -> Any:
            if x not in done:
                done[x] = compute(x)
            return done[x]

        def compute(x: Any) -> Any:
            if (node := self._nodes.get(x)) is not None:
                operands = list(map(again, node.inputs))
                return x if operands == node.inputs else elemwise.with_operands(node, operands)
            if isinstance(x, Constant) or not x.type.is_float:
                return x
            patterns = x.broadcastable, condition.broadcastable
            return apply(_masked, [x, condition], x.dtype, joint_pattern([x, condition]), patterns=patterns, side=side)

        return again(self._end)


def masked_form(
    variable: Variable, form: Callable[[Variable], Variable | None], opaque: Container[Variable]
) -> Variable | None:
    """If it is a switch that needs one. `form` gives the stable forms, which a mask would hide."""
    if not (operands := operands_of(variable, "switch")):
        return None
    condition, *sides = operands
    masked = [_Side(end, form, opaque).masked(condition, side) for end, side in zip(sides, (True, False))]
    return None if masked == sides else switch(condition, *masked)
