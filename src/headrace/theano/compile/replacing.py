"""Graphs with some variables replaced, and the updates that a graph implies."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from headrace.theano.compile.sharedvalue import SharedVariable
from headrace.theano.gof.bundles import Bundle
from headrace.theano.gof.graph import Variable, ancestors, inputs, rebuilt
from headrace.theano.problems import problem
from headrace.theano.tensor.elemwise import cast
from headrace.theano.tensor.var import as_tensor_variable


def pairs_in(given: Any, what: str) -> list[tuple[Any, Any]]:
    """From a dict, a list of pairs or None."""
    items = list(given.items() if isinstance(given, Mapping) else () if given is None else given)
    for item in items:
        if not isinstance(item, tuple | list) or len(item) != 2 or not isinstance(item[0], Variable):
            raise problem(TypeError, f"{what} must be a dict or a list of (variable, value), but has {item!r}")
    return [pair for key, value in items for pair in _by_parts(key, value)]


def _by_parts(key: Any, value: Any) -> Iterable[tuple[Any, Any]]:
    if not isinstance(key, Bundle):
        return [(key, value)]
    kind: Any = key.type
    return zip(key.parts, kind.filter_variable(value, f"what replaces {key}").parts)


def replacements_in(given: Any, what: str) -> dict[Variable, Variable]:
    return {old: old.type.filter_variable(new, f"what replaces {old}") for old, new in pairs_in(given, what)}


def givens_in(given: Any) -> dict[Variable, Variable]:
    """Each replacement is subject to those before it."""
    done: dict[Variable, Variable] = {}
    for old, new in replacements_in(given, "givens").items():
        [done[old]] = rebuilt([new], done)
    return done


def updates_in(given: Any) -> dict[SharedVariable, Variable]:
    updates: dict[SharedVariable, Variable] = {}
    for variable, new in pairs_in(given, "updates"):
        if not isinstance(variable, SharedVariable):
            raise problem(TypeError, f"only a shared variable can be updated, and {variable} is not one")
        if variable in updates:
            raise problem(ValueError, f"{variable} is updated twice")
        updates[variable] = variable.type.filter_variable(new, f"the update of {variable}")
    return updates


def default_updates(
    outputs: Sequence[Variable], stops: Iterable[Variable], without: Iterable[Variable]
) -> dict[SharedVariable, Variable]:
    """Of the shared variables that the outputs read, and of those that these updates read in turn."""
    found: dict[SharedVariable, Variable] = {}
    stops, pending = set(stops), list(outputs)
    skipped = stops.union(without)
    while pending:
        read = (each for each in ancestors(pending, stops) if isinstance(each, SharedVariable) and each not in skipped)
        new = updates_in([(each, update) for each in read if (update := vars(each).get("default_update")) is not None])
        found |= new
        skipped.update(new)
        pending = list(new.values())
    return found


def aliases_in(variables: Sequence[Variable], stops: Iterable[Variable]) -> dict[Variable, Variable]:
    """For each shared variable that they read, the first that holds the very same value, as its clones do."""
    firsts: dict[int, Variable] = {}
    read = (each for each in ancestors(variables, set(stops)) if isinstance(each, SharedVariable))
    return {each: firsts.setdefault(id(each._cell), each) for each in read}


def clone(
    output: Any, replace: Any = None, strict: bool = True, share_inputs: bool = True, copy_inputs: Any = None
) -> Any:
    """Nodes that no replacement reaches are shared with the original. Unless `strict`, replacements are cast."""
    if not strict:
        replace = [(old, cast(new, old.dtype)) for old, new in pairs_in(replace, "replace")]
    is_list = isinstance(output, list | tuple)
    copies = rebuilt(
        list(map(as_tensor_variable, output if is_list else [output])), replacements_in(replace, "replace")
    )
    if not share_inputs or copy_inputs is False:
        copies = rebuilt(copies, {each: each.clone() for each in inputs(copies)})
    return copies if is_list else copies[0]
