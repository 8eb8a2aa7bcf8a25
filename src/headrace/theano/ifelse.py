"""`theano.ifelse`."""

from typing import Any

from headrace.arguments import as_list
from headrace.theano.gof.graph import Apply
from headrace.theano.gradient import like
from headrace.theano.lowering.branches import IfElse
from headrace.theano.problems import problem
from headrace.theano.tensor.elemwise import cast, joint_pattern
from headrace.theano.tensor.shapes import patternbroadcast
from headrace.theano.tensor.type import upcast
from headrace.theano.tensor.var import as_tensor_variable


def ifelse(condition: Any, then_branch: Any, else_branch: Any, name: str | None = None) -> Any:
    """Only the side that is taken is computed. Their shapes may differ. `name` has no effect."""
    condition = as_tensor_variable(condition)
    if condition.ndim:
        raise problem(TypeError, f"the condition of ifelse must be a scalar, got a {condition.type}", "use switch")
    sides = [list(map(as_tensor_variable, as_list(side))) for side in (then_branch, else_branch)]
    if [each.ndim for each in sides[0]] != [each.ndim for each in sides[1]]:
        raise problem(
            TypeError, "the sides of ifelse differ: {} and {}".format(*([x.type for x in side] for side in sides))
        )
    pairs = [
        [patternbroadcast(cast(x, upcast(a.dtype, b.dtype)), joint_pattern([a, b])) for x in (a, b)]
        for a, b in zip(*sides)
    ]
    inputs = [cast(condition, "bool"), *(a for a, _ in pairs), *(b for _, b in pairs)]
    return like(then_branch, Apply(IfElse(), inputs, [a.type() for a, _ in pairs]).outputs)
