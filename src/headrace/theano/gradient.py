"""Symbolic gradients: a walk back through the nodes, which adds one node for the gradient of each."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from headrace import graph as g
from headrace.arguments import as_list
from headrace.graph import Value
from headrace.notices import warn
from headrace.theano.gof.graph import Apply, Type, Variable
from headrace.theano.gof.op import Native
from headrace.theano.lowering.branches import IfElse
from headrace.theano.lowering.nodes import Pullback
from headrace.theano.lowering.traced import apply, made_by
from headrace.theano.problems import DisconnectedInputError, NullTypeGradError, problem
from headrace.theano.settings import config
from headrace.theano.tensor.creation import ones_like, zeros_like
from headrace.theano.tensor.elemwise import add, cast, is_promoting
from headrace.theano.tensor.shapes import patternbroadcast
from headrace.theano.tensor.stability import stable_form
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable
from headrace.traversal import post_order


class DisconnectedType(Type):
    """A variable of it, as a gradient, says that the outputs do not depend on an input."""


class NullType(Type):
    """A variable of it, as a gradient, says that there is none."""

    def __init__(self, why_null: str = "") -> None:
        self.why_null = why_null


disconnected_type = DisconnectedType()


def grad_undefined(op: Any, x_pos: int, x: Any, comment: str = "") -> Variable:
    return NullType(f"the gradient of {op} for its input {x_pos}, {x}, is undefined. {comment}".strip())()


def grad_not_implemented(op: Any, x_pos: int, x: Any, comment: str = "") -> Variable:
    return NullType(f"the gradient of {op} for its input {x_pos}, {x}, is not implemented. {comment}".strip())()


def _altered(x: Value, *, name: str, numbers: tuple[float, ...]) -> Value:
    return g.with_gradient(x, [x], partial(_altered_gradient, name, numbers))


def _altered_gradient(name: str, numbers: tuple[float, ...], cotangent: Value, x: Value) -> Sequence[Value | None]:
    if name == "grad_clip":
        return [g.minimum(g.maximum(cotangent, numbers[0]), numbers[1])]
    g.require(name != "undefined_grad", "a gradient passes through undefined_grad")
    return [cotangent * numbers[0] if name == "grad_scale" else None]


def _alter(name: str, x: Any, *numbers: Any) -> TensorVariable:
    x = as_tensor_variable(x)
    if any(isinstance(each, Variable) for each in numbers):
        raise problem(TypeError, f"{name} takes plain numbers, and not variables")
    return apply(_altered, [x], x.dtype, x.broadcastable, name=name, numbers=tuple(map(float, numbers)))


def grad_clip(x: Any, lower_bound: float, upper_bound: float) -> TensorVariable:
    return _alter("grad_clip", x, lower_bound, upper_bound)


def grad_scale(x: Any, multiplier: float) -> TensorVariable:
    return _alter("grad_scale", x, multiplier)


def zero_grad(x: Any) -> TensorVariable:
    return _alter("zero_grad", x)


def disconnected_grad(x: Any) -> TensorVariable:
    return _alter("disconnected_grad", x)


def undefined_grad(x: Any) -> TensorVariable:
    return _alter("undefined_grad", x)


consider_constant = zero_grad


def _gradient_dtype(x: Any) -> str:
    return x.dtype if x.type.is_float else config.floatX


def _as_gradient_of(x: Any, given: Any, what: str) -> TensorVariable:
    gradient = as_tensor_variable(given)
    if gradient.ndim != x.ndim:
        raise problem(ValueError, f"{what} has {gradient.ndim} axes, but {x} has {x.ndim}")
    return patternbroadcast(cast(gradient, _gradient_dtype(x)), x.broadcastable)


def input_gradients(node: Apply, arriving: Mapping[int, Any], is_wanted: Callable[[Variable], bool]) -> list[Any]:
    """From the gradients of some outputs, by position. None for an input to which nothing flows."""
    if isinstance(node.op, IfElse):
        return _through_branches(node, arriving)
    if not isinstance(node.op, Native):
        return _by_the_user(node, arriving, is_wanted)
    if str(node.op) == "undefined_grad":
        raise NullTypeGradError(str(node.origin.error("a gradient passes through undefined_grad")))
    inputs: list[Any] = node.inputs
    if is_promoting(node.outputs[0]) and any(is_wanted(x) and not x.type.is_float for x in inputs):
        node = node.clone_with_new_inputs(
            [cast(x, config.floatX) if is_wanted(x) and not x.type.is_float else x for x in inputs]
        )
    pullback, flowing = Pullback(node, sorted(arriving)), [arriving[at] for at in sorted(arriving)]
    made = Apply(pullback, [*node.inputs, *flowing], [node.inputs[at].type() for at in pullback.positions])
    made.origin = node.origin
    found = dict(zip(pullback.positions, made.outputs))
    return [found.get(at) for at in range(len(inputs))]


def _through_branches(node: Apply, arriving: Mapping[int, Any]) -> list[Any]:
    """Nothing here reads the side that is not taken, but what passes these on will."""
    from headrace.theano.ifelse import ifelse

    condition, count = node.inputs[0], len(node.outputs)
    gradients: list[Any] = [None] * len(node.inputs)
    for at, gradient in arriving.items():
        gradients[1 + at] = ifelse(condition, gradient, zeros_like(node.inputs[1 + at]))
        gradients[1 + count + at] = ifelse(condition, zeros_like(node.inputs[1 + count + at]), gradient)
    return gradients


def _by_the_user(node: Apply, arriving: Mapping[int, Any], is_wanted: Callable[[Variable], bool]) -> list[Any]:
    flowing = [arriving.get(at) or zeros_like(x, _gradient_dtype(x)) for at, x in enumerate(node.outputs)]
    given = node.op.L_op(list(node.inputs), list(node.outputs), flowing)
    if not isinstance(given, list | tuple) or len(given) != len(node.inputs):
        raise node.origin.error(f"the gradient of {node.op} must be a list of {len(node.inputs)}, got {given!r}")
    gradients: list[Any] = []
    for at, (x, each) in enumerate(zip(node.inputs, given)):
        kind = getattr(each, "type", None)
        if isinstance(kind, NullType) and is_wanted(x):
            raise NullTypeGradError(str(node.origin.error(kind.why_null)))
        flows = is_wanted(x) and each is not None and not isinstance(kind, DisconnectedType)
        gradients.append(_as_gradient_of(x, each, f"gradient {at} of {node.op}") if flows else None)
    return gradients


def _is_disconnected(x: Variable) -> bool:
    return (node := made_by(x, _altered)) is not None and str(node.op) == "disconnected_grad"


class _Walk:
    """Over variables and nodes together. A variable that has a stable form leads to that, and not to its node."""

    def __init__(self, known: Mapping[Variable, Any], wrt: Sequence[Variable], constant: Sequence[Variable]) -> None:
        self._constant, self._opaque = set(constant), {*known, *wrt, *constant}
        self._leads_to: dict[Any, Sequence[Any]] = {}
        order = post_order(list(known), self._sources)
        self.reached, self._active = set(order), set[Any](wrt)
        for item in order:
            if not self._active.isdisjoint(self._leads_to[item]) and (isinstance(item, Apply) or item.type.is_float):
                self._active.add(item)
        self._parts: dict[Variable, list[Any]] = {}
        self.gradients: dict[Variable, Any] = {}
        for item in (item for item in reversed(order) if item in self._active):
            if isinstance(item, Apply):
                self._through(item)
            elif item in known or item in self._parts:
                self.gradients[item] = known[item] if item in known else reduce(add, self._parts[item])
                for form in (each for each in self._leads_to[item] if isinstance(each, Variable)):
                    self._parts.setdefault(form, []).append(self.gradients[item])

    def _sources(self, item: Any) -> Sequence[Any]:
        if isinstance(item, Apply):
            sources: Sequence[Any] = item.inputs
        elif item.owner is None or item in self._constant or _is_disconnected(item):
            sources = ()
        else:
            sources = [stable_form(item, self._opaque) or item.owner]
        self._leads_to[item] = sources
        return sources

    def _through(self, node: Apply) -> None:
        flowing = (at for at, x in enumerate(node.outputs) if x in self.gradients and node in self._leads_to[x])
        if arriving := {at: self.gradients[node.outputs[at]] for at in flowing if node.outputs[at].type.is_float}:
            for x, gradient in zip(node.inputs, input_gradients(node, arriving, self._active.__contains__)):
                if gradient is not None and x in self._active:
                    self._parts.setdefault(x, []).append(_as_gradient_of(x, gradient, "a gradient"))


def like(given: Any, results: Sequence[Any]) -> Any:
    """As a list, a tuple or one result, as `given` was."""
    return type(given)(results) if type(given) in (list, tuple) else results[0]


def grad(
    cost: Any,
    wrt: Any,
    consider_constant: Sequence[Variable] | None = None,
    disconnected_inputs: str = "raise",
    add_names: bool = True,
    known_grads: Mapping[Variable, Any] | None = None,
    return_disconnected: str = "zero",
    null_gradients: str = "raise",
) -> Any:
    choices = {"disconnected_inputs": (disconnected_inputs, ("raise", "warn", "ignore"))}
    choices |= {"return_disconnected": (return_disconnected.lower(), ("zero", "none", "disconnected"))}
    for name, (choice, allowed) in (choices | {"null_gradients": (null_gradients, ("raise",))}).items():
        if choice not in allowed:
            raise problem(ValueError, f"{name} must be one of {allowed}, got {choice!r}")
    variables = as_list(wrt)
    for each in variables:
        if not isinstance(each, TensorVariable):
            raise problem(TypeError, f"a gradient is with respect to a variable, got {each!r}", "give one, or a list")
    if (cost is None and not known_grads) or (cost is not None and getattr(cost, "ndim", None) != 0):
        raise problem(
            TypeError,
            f"the cost must be a scalar variable, got {getattr(cost, 'type', cost)!r}",
            "take its sum or mean",
        )
    known = {} if cost is None else {cost: ones_like(cost, _gradient_dtype(cost))}
    known |= {x: _as_gradient_of(x, each, "a known gradient") for x, each in (known_grads or {}).items()}
    walk, results = _Walk(known, variables, list(consider_constant or [])), []
    for x in variables:
        gradient = walk.gradients.get(x) or zeros_like(x, _gradient_dtype(x))
        if x not in walk.reached:
            if disconnected_inputs == "raise":
                raise problem(
                    DisconnectedInputError,
                    f"the cost does not depend on {x}",
                    "pass disconnected_inputs='ignore' to get zeros",
                )
            if disconnected_inputs == "warn":
                warn(f"the cost does not depend on {x}")
            gradient = {"zero": gradient, "none": None, "disconnected": disconnected_type()}[
                return_disconnected.lower()
            ]
        elif add_names and cost is not None and cost.name and x.name and gradient.name is None:
            gradient.name = f"(d{cost.name}/d{x.name})"
        results.append(gradient)
    return like(wrt, results)


def __getattr__(name: str) -> Any:
    """These are built on `scan` and `function`, which are built on this."""
    from headrace.theano import derivatives, gradient_tools

    for module in (derivatives, gradient_tools):
        if name in module.__all__:
            return getattr(module, name)
    raise AttributeError(f"module 'theano.gradient' has no attribute {name!r}")
