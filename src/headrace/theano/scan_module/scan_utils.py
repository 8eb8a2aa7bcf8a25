"""Making sense of what `scan` is given, and of what its function returns."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from headrace.arguments import as_list_or_empty
from headrace.theano.compile.replacing import clone, updates_in
from headrace.theano.compile.sharedvalue import SharedVariable
from headrace.theano.gof.graph import Variable, inputs
from headrace.theano.lowering.subgraphs import Subgraph, is_inline
from headrace.theano.problems import problem
from headrace.theano.tensor.elemwise import cast
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable

__all__ = ["clone", "equal_computations", "until"]


class until:
    """Returned last from a step, it ends the loop after that step if its condition holds."""

    def __init__(self, condition: Any) -> None:
        self.condition = cast(condition, "bool")
        if self.condition.ndim:
            raise problem(TypeError, f"until takes a scalar, got a {self.condition.type}", "use all or any")


def equal_computations(xs: Sequence[Variable], ys: Sequence[Variable], in_xs: Any = None, in_ys: Any = None) -> bool:
    """Whether they come in the same way from the same variables, with `in_xs` standing for `in_ys`."""
    in_xs, in_ys = as_list_or_empty(in_xs), as_list_or_empty(in_ys)
    roots = inputs([*xs, *ys], [*in_xs, *in_ys])
    common = [each for each in roots if not is_inline(each) and each not in (*in_xs, *in_ys)]
    return Subgraph([*in_xs, *common], xs).key == Subgraph([*in_ys, *common], ys).key


class Tapped(NamedTuple):
    variable: TensorVariable
    taps: list[int]


def sequence_from(given: Any) -> Tapped:
    entry = given if isinstance(given, dict) else {"input": given}
    variable, taps = as_tensor_variable(entry["input"]), as_list_or_empty(entry.get("taps")) or [0]
    if not variable.ndim:
        raise problem(TypeError, f"the sequence {variable} is a scalar", "pass it among non_sequences")
    return Tapped(variable, list(map(int, taps)))


def recurrence_from(given: Any) -> Tapped | None:
    """None for an output that is not fed back."""
    entry = given if isinstance(given, dict) else {"initial": given}
    if entry.get("initial") is None:
        if entry.get("taps"):
            raise problem(ValueError, "an output with taps needs an initial state")
        return None
    variable, taps = as_tensor_variable(entry["initial"]), list(map(int, as_list_or_empty(entry.get("taps")) or [-1]))
    if max(taps) >= 0 or len(set(taps)) < len(taps):
        raise problem(ValueError, f"an output's taps must be negative and distinct, got {taps}")
    if taps != [-1] and not variable.ndim:
        raise problem(ValueError, f"with the taps {taps}, the initial state needs a first axis of {-min(taps)} steps")
    return Tapped(variable, taps)


class Returned(NamedTuple):
    outputs: list[TensorVariable]
    updates: dict[SharedVariable, Variable]
    stop: TensorVariable | None


def _is_updates(item: Any) -> bool:
    if isinstance(item, Mapping):
        return True
    is_pairs = isinstance(item, list | tuple) and all(
        isinstance(each, list | tuple) and len(each) == 2 for each in item
    )
    return is_pairs and all(isinstance(each[0], SharedVariable) for each in item)


def sorted_out(returned: Any) -> Returned:
    """Outputs and updates in either order, in lists or not, and last perhaps an `until`."""
    items = [returned] if _is_updates(returned) else as_list_or_empty(returned)
    stop = items.pop().condition if items and isinstance(items[-1], until) else None
    updates = [
        pair for item in items if _is_updates(item) for pair in (item.items() if isinstance(item, Mapping) else item)
    ]
    outputs = [each for item in items if not _is_updates(item) for each in as_list_or_empty(item)]
    for each in outputs:
        if not isinstance(each, TensorVariable):
            raise problem(ValueError, f"a step returns variables, updates, and last an until; but it gave {each!r}")
    return Returned(outputs, updates_in(updates), stop)
