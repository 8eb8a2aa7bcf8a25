"""Jacobians, Hessians, and their products with vectors."""

from typing import Any

from headrace.arguments import as_list
from headrace.theano.gradient import grad, like
from headrace.theano.problems import problem
from headrace.theano.scan_module.scan import scan
from headrace.theano.tensor.creation import arange, zeros_like
from headrace.theano.tensor.var import as_tensor_variable

__all__ = ["Lop", "Rop", "hessian", "jacobian"]


def Lop(f: Any, wrt: Any, eval_points: Any, consider_constant: Any = None, disconnected_inputs: str = "raise") -> Any:
    """`eval_points` times the Jacobian."""
    known = dict(zip(as_list(f), as_list(eval_points), strict=True))
    return grad(None, wrt, consider_constant, disconnected_inputs, known_grads=known)


def Rop(
    f: Any, wrt: Any, eval_points: Any, disconnected_outputs: str = "raise", return_disconnected: str = "zero"
) -> Any:
    """The Jacobian times `eval_points`. `Lop` is linear in its vector, so this is `Lop` of `Lop`."""
    results = []
    for output in as_list(f):
        anywhere = zeros_like(output)
        pulled = Lop(output, as_list(wrt), [anywhere], disconnected_inputs="ignore")
        known = dict(zip(pulled, as_list(eval_points), strict=True))
        results.append(grad(None, anywhere, None, disconnected_outputs, False, known, return_disconnected))
    return like(f, results)


def jacobian(expression: Any, wrt: Any, consider_constant: Any = None, disconnected_inputs: str = "raise") -> Any:
    expression = as_tensor_variable(expression)
    if expression.ndim > 1:
        raise problem(ValueError, f"jacobian takes a vector or a scalar, got a {expression.type}", "flatten it")
    if expression.ndim == 0:
        return grad(expression, wrt, consider_constant, disconnected_inputs)
    rows, _ = scan(
        lambda at, *_: grad(expression[at], as_list(wrt), consider_constant, disconnected_inputs),
        arange(expression.shape[0]),
        non_sequences=[expression],
        return_list=True,
    )
    return like(wrt, rows)


def hessian(cost: Any, wrt: Any, consider_constant: Any = None, disconnected_inputs: str = "raise") -> Any:
    for each in as_list(wrt):
        if getattr(each, "ndim", None) != 1:
            raise problem(ValueError, f"a Hessian is with respect to a vector, got {each!r}")
    slopes = grad(cost, as_list(wrt), consider_constant, disconnected_inputs)
    return like(wrt, [jacobian(slope, x, consider_constant, "ignore") for slope, x in zip(slopes, as_list(wrt))])
