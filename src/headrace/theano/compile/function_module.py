"""What `theano.function` returns. Pickles name this module."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from headrace.errors import Origin, ProgramError, user_line
from headrace.execution import Step
from headrace.graph.core import Array
from headrace.runtime.scope import Scope, Storage, Tensor
from headrace.theano.compile.io import In
from headrace.theano.compile.mode import Mode
from headrace.theano.compile.replacing import replacements_in, updates_in
from headrace.theano.compile.sharedvalue import SharedVariable
from headrace.theano.gof.graph import Constant, Variable, ancestors, rebuilt
from headrace.theano.lowering.guards import FORBIDDEN, ForbiddenValue
from headrace.theano.lowering.programs import Lowered
from headrace.theano.lowering.subgraphs import Subgraph, is_inline
from headrace.theano.problems import BadIndex, MissingInputError, problem
from headrace.theano.tensor.selections import OUTSIDE


class Function:
    """It compiles at its first call. No result shares memory with anything else."""

    trust_input = False
    """Has no effect: arguments are always checked."""

    def __init__(
        self,
        inputs: Sequence[In],
        outputs: Any,
        updates: Mapping[SharedVariable, Variable],
        name: str | None,
        origin: Origin,
        mode: Mode,
    ) -> None:
        """`outputs` is a variable, a list or a dict. An input with an update has a shared variable as its value."""
        self._inputs, self._outputs, self._updates, self.name, self._origin = inputs, outputs, updates, name, origin
        self._mode = mode
        results: list[Any] = flat_outputs(outputs)
        self._fed = [each for each in inputs if each.update is None]
        fed, roots = [each.variable for each in self._fed], [*results, *updates.values()]
        found = [each for each in ancestors([*roots, *updates], fed) if each.owner is None and not is_inline(each)]
        given = set(fed)
        stored = [each for each in found if each not in given]
        _require_no_missing(stored, roots, fed)
        self._graph = Subgraph([*fed, *stored], roots)
        positions = {each: at for at, each in enumerate(stored, len(fed))}
        updated = [positions[each] for each in updates]
        self._lowered = lowered = Lowered(self._graph, len(fed), updated, origin, mode.guard)
        self._step, self._scope = Step(lowered.program, lowered.feeds, lowered.fetches), Scope()
        self._scope.tensors = dict(zip(lowered.stored, map(_tensor_of, stored)))
        self._shared = [each for each in stored if isinstance(each, SharedVariable)]
        self._cells = [(each._cell, each in updates) for each in self._shared]
        self._unsigned = [at for at, each in enumerate(results) if each.dtype == "uint64"]
        self._labels = [f"argument {at}" + (f" ({each.name})" if each.name else "") for at, each in enumerate(inputs)]

    def __call__(self, *args: Any, **named: Any) -> Any:
        if named or len(args) != len(self._fed) or len(args) != len(self._inputs):
            args = self._completed(args, named)
        feeds = [
            self._feed(each, label, given)
            for each, label, given in zip(self._inputs, self._labels, args)
            if each.update is None
        ]
        for cell, is_updated in self._cells:
            if cell.loan is not None:
                cell.before_use(is_updated)
        try:
            results: list[Any] = self._step.run(self._scope, feeds)
        except ProgramError as error:
            raise self._explained(error, feeds) from None
        for at in self._unsigned:
            results[at] = results[at].view("uint64")
        return _arranged_like(self._outputs, results)

    @staticmethod
    def _feed(taker: In, label: str, given: Any) -> Array:
        kind = taker.variable.type
        array = kind.filter(given, taker.strict, taker.allow_downcast, label)
        if not (array.flags.c_contiguous and array.flags.aligned):
            array = np.array(array, order="C")
        return array.view("int64") if kind.dtype == "uint64" else array

    def _completed(self, args: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        """With an argument for each input. One that is given for a state sets it."""
        if len(args) > len(self._inputs):
            raise problem(TypeError, f"the function takes {len(self._inputs)} arguments, got {len(args)}")
        given = dict(enumerate(args))
        for name, value in named.items():
            if (at := self._position(name)) in given:
                raise problem(TypeError, f"{self._labels[at]} is given twice")
            given[at] = value
        for at, each in enumerate(self._inputs):
            if at not in given and each.value is None:
                raise problem(TypeError, f"{self._labels[at]} is missing")
        for at in (at for at in given if self._inputs[at].update is not None):
            self[at] = given[at]
        defaults = (x.value.get_value() if isinstance(x.value, SharedVariable) else x.value for x in self._inputs)
        return tuple(given.get(at, default) for at, default in enumerate(defaults))

    def _position(self, key: Any) -> int:
        found = [at for at, each in enumerate(self._inputs) if key is each.variable or key == each.name or key == at]
        if len(found) != 1:
            raise problem(TypeError, f"the function has {'several inputs' if found else 'no input'} called {key!r}")
        return found[0]

    def __getitem__(self, key: Any) -> Any:
        """An input's default or state, by its name, position or variable."""
        value = self._inputs[self._position(key)].value
        return value.get_value() if isinstance(value, SharedVariable) else value

    def __setitem__(self, key: Any, value: Any) -> None:
        taker = self._inputs[at := self._position(key)]
        array = np.array(taker.variable.type.filter(value, taker.strict, taker.allow_downcast, self._labels[at]))
        if isinstance(taker.value, SharedVariable):
            taker.value.set_value(array)
        else:
            taker.value = array

    def _explained(self, error: ProgramError, feeds: Sequence[Array]) -> ProgramError:
        given = ", ".join(f"{name}: {x.dtype}{list(x.shape)}" for name, x in zip(self._lowered.feeds, feeds))
        kind = BadIndex if OUTSIDE in str(error) else ForbiddenValue if FORBIDDEN in str(error) else type(error)
        return kind(f"{error}\nin the call at {user_line()}" + (f", with {given}" if given else ""))

    def get_shared(self) -> list[SharedVariable]:
        return list(self._shared)

    @property
    def maker(self) -> Any:
        """Scripts look here at the nodes, to see where they run."""
        graph = self._graph
        fgraph = SimpleNamespace(
            inputs=graph.inputs, outputs=graph.outputs, apply_nodes=set(graph.nodes), toposort=graph.nodes.copy
        )
        return SimpleNamespace(fgraph=fgraph, env=fgraph, inputs=list(self._inputs), mode=self._mode)

    def copy(
        self,
        share_memory: bool = False,
        swap: Any = None,
        delete_updates: bool = False,
        name: str | None = None,
        profile: None = None,
    ) -> Function:
        """`share_memory` and `profile` have no effect."""
        for old in swap or {}:
            if old not in self._shared:
                raise problem(ValueError, f"{old} is not a shared variable of the function")
        swaps = replacements_in(swap, "swap")
        kept = {} if delete_updates else self._updates
        outputs, new = rebuilt_outputs(self._outputs, list(kept.values()), swaps)
        updates = updates_in([((swap or {}).get(old, old), each) for old, each in zip(kept, new)])
        return Function([replace(each) for each in self._inputs], outputs, updates, name, self._origin, self._mode)

    def free(self) -> None:
        """Has no effect: all functions share their working memory."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self._inputs, self._outputs, self._updates, self.name, self._origin, self._mode)


def _tensor_of(variable: Any) -> Tensor:
    if isinstance(variable, SharedVariable):
        return variable._cell
    return Tensor(Storage(variable.data.view(variable.type.inner_dtype)))


def _require_no_missing(stored: Sequence[Variable], roots: Sequence[Variable], fed: Sequence[Variable]) -> None:
    for each in stored:
        if not isinstance(each, SharedVariable | Constant):
            reader = next((x.owner for x in ancestors(roots, fed) if x.owner and each in x.owner.inputs), None)
            use = f", and {reader.op} (made at {reader.origin}) needs it" if reader else ""
            raise problem(
                MissingInputError, f"{each} is not an input of the function{use}", "add it to the inputs or givens"
            )


def rebuilt_outputs(
    outputs: Any, more: list[Variable], replacements: Mapping[Variable, Variable]
) -> tuple[Any, list[Variable]]:
    flat = flat_outputs(outputs)
    new = rebuilt([*flat, *more], replacements)
    return _arranged_like(outputs, new[: len(flat)]), new[len(flat) :]


def _arranged_like(outputs: Any, results: list[Any]) -> Any:
    if isinstance(outputs, Variable):
        return results[0]
    return dict(zip(outputs, results)) if isinstance(outputs, dict) else results


def flat_outputs(outputs: Any) -> list[Variable]:
    return list(outputs.values()) if isinstance(outputs, dict) else outputs if isinstance(outputs, list) else [outputs]
