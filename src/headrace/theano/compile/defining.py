"""`theano.function`: from a script's inputs, updates and givens to the graph of a Function."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from headrace.errors import user_line
from headrace.notices import warn
from headrace.theano.compile.bundling import BundledFunction, has_bundles
from headrace.theano.compile.function_module import Function, flat_outputs, rebuilt_outputs
from headrace.theano.compile.io import In, Out
from headrace.theano.compile.mode import get_mode
from headrace.theano.compile.replacing import aliases_in, default_updates, givens_in, updates_in
from headrace.theano.compile.sharedvalue import SharedVariable, shared
from headrace.theano.gof.graph import Constant, Variable, ancestors, rebuilt
from headrace.theano.problems import UnusedInputError, problem
from headrace.theano.settings import config, unwatched
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable


@unwatched()
def function(
    inputs: Sequence[Any],
    outputs: Any = None,
    mode: Any = None,
    updates: Any = None,
    givens: Any = None,
    no_default_updates: bool | list[SharedVariable] = False,
    accept_inplace: bool = False,
    name: str | None = None,
    rebuild_strict: bool = True,
    allow_input_downcast: bool | None = None,
    profile: Any = None,
    on_unused_input: str | None = None,
) -> Any:
    """`accept_inplace`, `rebuild_strict` and `profile` have no effect."""
    if not isinstance(inputs, list | tuple):
        raise problem(TypeError, f"the inputs must be a list, got {inputs!r}", "put even one in brackets")
    if has_bundles(inputs, outputs):
        options = {"mode": mode, "updates": updates, "givens": givens, "no_default_updates": no_default_updates}
        options |= {"name": name, "allow_input_downcast": allow_input_downcast, "on_unused_input": on_unused_input}
        return BundledFunction(partial(function, **options), inputs, outputs, allow_input_downcast)
    takers = _inputs(inputs, allow_input_downcast)
    variables = [each.variable for each in takers]
    outputs, given = _outputs(outputs), givens_in(givens)
    for each in variables:
        if each in given:
            raise problem(ValueError, f"{each} is both an input and replaced by givens")
    states = {each.variable: each.value for each in takers if each.update is not None}
    changes = updates_in(updates) | updates_in(
        [(each.value, each.update) for each in takers if each.update is not None]
    )
    kept = {each: each for each in variables}
    outputs, new = rebuilt_outputs(outputs, list(changes.values()), kept | given)
    changes = dict(zip(changes, new))
    if no_default_updates is not True:
        implied = default_updates([*flat_outputs(outputs), *new], variables, [*changes, *(no_default_updates or [])])
        changes |= dict(zip(implied, rebuilt(list(implied.values()), kept | given)))
    _report_unused(variables, [*flat_outputs(outputs), *changes.values()], on_unused_input or config.on_unused_input)
    outputs, new = rebuilt_outputs(outputs, list(changes.values()), kept | states)
    aliases: dict[Variable, Any] = aliases_in([*flat_outputs(outputs), *new, *changes], variables)
    outputs, new = rebuilt_outputs(outputs, new, kept | aliases)
    changes = {aliases[old]: each for old, each in zip(changes, new)}
    return Function(takers, outputs, changes, name, user_line(), get_mode(mode))


def _inputs(given: Sequence[Any], allow_downcast: bool | None) -> list[In]:
    takers = [_input(each, allow_downcast) for each in given]
    for each, count in Counter(taker.variable for taker in takers).items():
        if count > 1:
            raise problem(UnusedInputError, f"{each} is listed twice among the inputs")
    return takers


def _input(given: Any, allow_downcast: bool | None) -> In:
    taker = replace(given) if isinstance(given, In) else In(given, allow_downcast=allow_downcast)
    variable = taker.variable
    if not isinstance(variable, TensorVariable) or isinstance(variable, SharedVariable | Constant):
        hint = "a shared variable is read without being listed, and `givens` can replace it"
        raise problem(
            TypeError, f"{variable!r} cannot be an input of a function", hint * isinstance(variable, SharedVariable)
        )
    taker.name = taker.name or (variable.name if taker.autoname else None)
    if taker.value is not None and not isinstance(taker.value, SharedVariable):
        taker.value = np.array(
            variable.type.filter(taker.value, taker.strict, taker.allow_downcast, f"the default of {variable}")
        )
    if taker.update is not None and not isinstance(taker.value, SharedVariable):
        if taker.value is None:
            raise problem(ValueError, f"{variable} has an update, so it needs a first value")
        taker.value = shared(taker.value, taker.name, broadcastable=variable.broadcastable)
    return taker


def _outputs(given: Any) -> Any:
    if isinstance(given, dict):
        return {key: _output(each) for key, each in given.items()}
    return list(map(_output, given or [])) if isinstance(given, list | tuple | None) else _output(given)


def _output(given: Any) -> TensorVariable:
    variable = given.variable if isinstance(given, Out) else given
    if not isinstance(variable, TensorVariable):
        raise problem(TypeError, f"an output must be a tensor variable, got {variable!r}")
    return as_tensor_variable(variable)


def _report_unused(inputs: Sequence[Variable], outputs: Sequence[Variable], action: str) -> None:
    if action not in ("raise", "warn", "ignore"):
        raise problem(ValueError, f"on_unused_input must be 'raise', 'warn' or 'ignore', got {action!r}")
    used = set(ancestors(outputs, set(inputs)))
    used.update(each for each in inputs if hasattr(each.tag, "is_part"))  # few results need all of a sparse matrix
    for at, each in enumerate(inputs):
        if each in used or action == "ignore":
            continue
        if action == "raise":
            raise problem(
                UnusedInputError, f"nothing needs input {at}, {each}", "pass on_unused_input='ignore' to allow that"
            )
        warn(f"nothing needs input {at} of the function, {each}")
