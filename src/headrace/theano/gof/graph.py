"""Variables, and the nodes that apply an Op to some and give others."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from copy import copy
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

from headrace.errors import user_line
from headrace.theano.settings import is_watching
from headrace.traversal import post_order

if TYPE_CHECKING:
    from headrace.theano.gof.op import Op


class Type:
    def make_variable(self, name: str | None = None) -> Any:
        return Variable(self, name=name)

    def __call__(self, name: str | None = None) -> Any:
        return self.make_variable(name)


class Variable:
    """`==` is identity."""

    def __init__(
        self, type: Any, owner: Apply | None = None, index: int | None = None, name: str | None = None
    ) -> None:
        if not isinstance(name, str | None):
            raise TypeError(f"{user_line()}: a variable's name must be a string, got {name!r}")
        self.type, self.owner, self.index, self.name = type, owner, index, name
        self.tag = SimpleNamespace()

    def __repr__(self) -> str:
        if self.name is not None:
            return self.name
        return f"<{self.type}>" if self.owner is None else f"{self.owner.op}.{self.index}"

    def clone(self) -> Any:
        """One of the same type and name, that nothing computes."""
        twin = self.type.make_variable(self.name)
        twin.tag = copy(self.tag)
        return twin

    def get_parents(self) -> list[Apply]:
        return [self.owner] if self.owner else []

    def eval(self, inputs_to_values: Mapping[Variable, Any] | None = None) -> Any:
        from headrace.theano.compile.defining import function  # which is built on this

        given, functions = dict(inputs_to_values or {}), vars(self).setdefault("_functions", {})
        if (inputs := tuple(given)) not in functions:
            functions[inputs] = function(list(inputs), self)
        return functions[inputs](*given.values())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_functions"}


class Constant(Variable):
    def __init__(self, type: Any, data: Any, name: str | None = None) -> None:
        super().__init__(type, name=name)
        self.data = self.value = data

    def clone(self) -> Any:
        return copy(self)


def _refuse_theanos_pickle() -> NoReturn:
    hint = "under Theano, save only the shared variables or their values"
    raise user_line().error("this pickle holds a graph that Theano made, which cannot be loaded", hint)


class Apply:
    def __new__(cls, *args: Any, **named: Any) -> Apply:
        """Theano's pickles give no arguments. They come here before they fail on some Op's name."""
        if not args and not named:
            _refuse_theanos_pickle()
        return super().__new__(cls)

    def __getnewargs__(self) -> tuple[None]:
        return (None,)

    def __init__(self, op: Op, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self.op, self.inputs, self.outputs, self.origin = op, list(inputs), list(outputs), user_line()
        self.tag = SimpleNamespace()
        for each in (*self.inputs, *self.outputs):
            if not isinstance(each, Variable):
                raise TypeError(f"{self.origin}: the inputs and outputs of {op} must be variables, got {each!r}")
        for index, output in enumerate(self.outputs):
            if output.owner is not None:
                raise self.origin.error(f"an output of {op} is computed by {output.owner.op} already")
            output.owner, output.index = self, index
        if is_watching():
            from headrace.theano.compile.watching import watch  # which is built on this

            watch(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "origin" not in state:  # text pickles do not call __new__
            _refuse_theanos_pickle()
        vars(self).update(state)

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(str, self.inputs))})"

    @property
    def nin(self) -> int:
        return len(self.inputs)

    @property
    def nout(self) -> int:
        return len(self.outputs)

    @property
    def out(self) -> Variable:
        return self.default_output()

    def default_output(self) -> Variable:
        [output] = self.outputs if self.op.default_output is None else [self.outputs[self.op.default_output]]
        return output

    def get_parents(self) -> list[Variable]:
        return list(self.inputs)

    def clone_with_new_inputs(self, inputs: Sequence[Variable], strict: bool = True) -> Apply:
        """`strict` has no effect: the inputs must have the old ones' types."""
        twin = copy(self)
        twin.inputs, twin.outputs = list(inputs), [output.clone() for output in self.outputs]
        for index, output in enumerate(twin.outputs):
            output.owner, output.index = twin, index
        return twin


def _sources(variable: Variable) -> Sequence[Variable]:
    return variable.owner.inputs if variable.owner else ()


def ancestors(variable_list: Iterable[Variable], blockers: Container[Variable] | None = None) -> list[Variable]:
    """Those and all that they depend on, each after its sources. Blockers are among them, but their sources are not."""
    stops = set(blockers) if isinstance(blockers, list | tuple) else blockers or ()
    return post_order(variable_list, lambda each: () if each in stops else _sources(each))


def inputs(variable_list: Iterable[Variable], blockers: Container[Variable] | None = None) -> list[Variable]:
    """The last variable's come first. Libraries order their parameters by this, and saved weights with them."""
    return [each for each in ancestors(list(variable_list)[::-1], blockers) if each.owner is None]


def is_same_graph(var1: Variable, var2: Variable, givens: Any = None) -> bool:
    from headrace.theano.scan_module.scan_utils import clone, equal_computations  # which are built on this

    return equal_computations([clone(var1, givens)], [clone(var2, givens)])


def io_toposort(inputs: Iterable[Variable], outputs: Iterable[Variable]) -> list[Apply]:
    """The nodes between them, each after those that it needs."""
    given = set(inputs)
    return list(dict.fromkeys(each.owner for each in ancestors(outputs, given) if each.owner and each not in given))


def rebuilt(
    outputs: Sequence[Variable],
    replacements: Mapping[Variable, Variable],
    instead: Callable[[Variable], Variable | None] = lambda _: None,
) -> list[Variable]:
    """With those variables replaced, and any for which `instead` has another. That one is rebuilt in its turn."""
    done, detours = dict(replacements), dict[Variable, Variable]()

    def sources(variable: Variable) -> Sequence[Variable]:
        if (other := instead(variable)) is None:
            return _sources(variable)
        detours[variable] = other
        return [other]

    twins: dict[Apply, Apply] = {}
    for old in post_order(outputs, sources, set(replacements)):
        if old in detours or (node := old.owner) is None:
            done[old] = done[detours[old]] if old in detours else old
            continue
        if node not in twins:
            new = [done[each] for each in node.inputs]
            twins[node] = node if new == node.inputs else node.clone_with_new_inputs(new)
        done[old] = twins[node].outputs[node.outputs.index(old)]
    return [done[each] for each in outputs]
