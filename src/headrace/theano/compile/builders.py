"""An Op made of a graph."""

from collections.abc import Sequence
from typing import Any

from headrace.arguments import as_list
from headrace.theano.compile.sharedvalue import SharedVariable
from headrace.theano.gof.graph import Apply, Constant, Variable, ancestors, rebuilt
from headrace.theano.gof.op import Op
from headrace.theano.gradient import DisconnectedType, NullType, grad, grad_undefined
from headrace.theano.problems import MissingInputError, problem


def _is_default(override: Any) -> bool:
    return isinstance(override, str) and override == "default"


class OpFromGraph(Op):
    """The graph is always inlined, so `inline`, `connection_pattern` and the options of `function` have no effect.

    With overrides, a node follows it that takes its inputs, shared variables and results, and passes the results on.
    """

    passes_inputs_on = True

    def __init__(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        inline: bool = False,
        lop_overrides: Any = "default",
        grad_overrides: Any = "default",
        rop_overrides: Any = "default",
        connection_pattern: Any = None,
        name: str | None = None,
        mode: Any = None,
        on_unused_input: str | None = None,
    ) -> None:
        if not isinstance(outputs, list) or not all(isinstance(each, Variable) for each in (*inputs, *outputs)):
            raise problem(TypeError, "the inputs and outputs of OpFromGraph must be lists of variables")
        if not _is_default(rop_overrides):
            raise problem(NotImplementedError, "rop_overrides is not supported", "Rop follows from the gradient")
        if not (_is_default(lop_overrides) or _is_default(grad_overrides)):
            raise problem(ValueError, "give lop_overrides or grad_overrides, and not both")
        self.inputs, self.outputs, self.name = list(inputs), list(outputs), name
        roots = [each for each in ancestors(outputs, inputs) if each.owner is None and each not in inputs]
        self.shared_inputs = [each for each in roots if not isinstance(each, Constant)]
        for each in self.shared_inputs:
            if not isinstance(each, SharedVariable):
                raise problem(MissingInputError, f"{each} is not among the inputs of OpFromGraph")
        self._sees_outputs = not _is_default(lop_overrides)
        self._overrides = lop_overrides if self._sees_outputs else grad_overrides
        if isinstance(self._overrides, list) and len(self._overrides) != len(inputs):
            raise problem(ValueError, f"there are {len(self._overrides)} overrides for {len(inputs)} inputs")

    def __repr__(self) -> str:
        return self.name or "OpFromGraph"

    def _typed(self, given: Sequence[Any]) -> list[Variable]:
        if len(given) != len(self.inputs):
            raise problem(ValueError, f"{self} takes {len(self.inputs)} inputs, got {len(given)}")
        return [x.type.filter_variable(y, f"input {at} of {self}") for at, (x, y) in enumerate(zip(self.inputs, given))]

    def _inlined(self, given: Sequence[Variable]) -> list[Variable]:
        return rebuilt(self.outputs, dict(zip([*self.inputs, *self.shared_inputs], given)))

    def make_node(self, *inputs: Any) -> Apply:
        given = [*self._typed(inputs), *self.shared_inputs]
        return Apply(self, [*given, *self._inlined(given)], [each.type() for each in self.outputs])

    def __call__(self, *inputs: Any, return_list: bool = False, **options: Any) -> Any:
        if not _is_default(self._overrides):
            return super().__call__(*inputs, return_list=return_list, **options)
        results = self._inlined(self._typed(inputs))
        return results if return_list or len(results) != 1 else results[0]

    def L_op(self, inputs: list[Variable], outputs: list[Variable], output_grads: list[Variable]) -> Any:
        given, count = inputs[: -len(outputs)], len(self.inputs)
        arguments = [given[:count], *[outputs] * self._sees_outputs, output_grads]
        rules = self._overrides
        if isinstance(rules, OpFromGraph):
            rules = as_list(rules(*(x for each in arguments for x in each)))
        elif isinstance(rules, list):
            rules = [each(*arguments) if callable(each) else each for each in rules]
        else:
            rules = as_list(rules(*arguments)) if callable(rules) else [rules] * count
        if len(rules) != count:
            raise problem(ValueError, f"the override of {self} gives {len(rules)} gradients for {count} inputs")
        rules += ["default"] * len(self.shared_inputs)
        usual = self._usual_gradients(given, output_grads) if any(map(_is_default, rules)) else rules
        for at, rule in enumerate(rules):
            if isinstance(getattr(rule, "type", None), NullType) or rule is None:
                rules[at] = grad_undefined(self, at, given[at])
            elif _is_default(rule):
                rules[at] = usual[at]
        return [*rules, *(DisconnectedType()() for _ in outputs)]

    def _usual_gradients(self, given: Sequence[Any], arriving: Sequence[Variable]) -> Any:
        handles = [each.copy() for each in given]  # one variable may be given twice
        results: list[Any] = self._inlined(handles)
        return grad(None, handles, handles, "ignore", known_grads={x.copy(): y for x, y in zip(results, arriving)})
