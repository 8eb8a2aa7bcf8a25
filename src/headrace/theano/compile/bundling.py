"""A function that takes or gives sparse matrices, around one of their parts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from headrace.theano.compile.io import In, Out
from headrace.theano.gof.bundles import Bundle, parts_of
from headrace.theano.problems import problem


def _variable_of(given: Any) -> Any:
    return given.variable if isinstance(given, In | Out) else given


def _listed(outputs: Any) -> list[Any]:
    if isinstance(outputs, dict):
        return list(outputs.values())
    return list(outputs or []) if isinstance(outputs, list | tuple | None) else [outputs]


def has_bundles(inputs: Sequence[Any], outputs: Any) -> bool:
    return any(isinstance(_variable_of(each), Bundle) for each in (*inputs, *_listed(outputs)))


def _takers_of(given: Any) -> Sequence[Any]:
    if not isinstance(given, In) or not isinstance(given.variable, Bundle):
        return parts_of(given)
    if given.value is not None or given.update is not None:
        raise problem(TypeError, f"the sparse input {given.variable} can have no default and no update")
    return [replace(given, variable=part, name=None) for part in given.variable.parts]


class BundledFunction:
    def __init__(
        self, build: Callable[..., Any], inputs: Sequence[Any], outputs: Any, allow_downcast: bool | None
    ) -> None:
        """`build` makes a function from lists of tensors."""
        self._inputs, self._outputs, self._allow_downcast = list(inputs), outputs, allow_downcast
        self._results = list(map(_variable_of, _listed(outputs)))
        takers = [taker for each in inputs for taker in _takers_of(each)]
        self._function = build(takers, [part for each in self._results for part in parts_of(each)])

    def __call__(self, *args: Any, **named: Any) -> Any:
        if len(args) > len(self._inputs):
            raise problem(TypeError, f"the function takes {len(self._inputs)} arguments, got {len(args)}")
        values = list(args)
        for each in self._inputs[len(args) :]:
            name = each.name or _variable_of(each).name
            if name not in named and getattr(each, "value", None) is None:
                raise problem(TypeError, f"argument {len(values)} ({name}) is missing")
            values.append(named.pop(name) if name in named else each.value)
        found = iter(self._function(*(x for at, each in enumerate(values) for x in self._split(at, each)), **named))
        results = [
            each.type.join([*islice(found, len(each.parts))]) if isinstance(each, Bundle) else next(found)
            for each in self._results
        ]
        if isinstance(self._outputs, dict):
            return dict(zip(self._outputs, results))
        return results if isinstance(self._outputs, list | tuple | None) else results[0]

    def _split(self, position: int, value: Any) -> Sequence[Any]:
        if not isinstance(variable := _variable_of(given := self._inputs[position]), Bundle):
            return [value]
        allow_downcast = getattr(given, "allow_downcast", self._allow_downcast)
        return variable.type.split(value, allow_downcast, f"argument {position} ({variable})")

    @property
    def maker(self) -> Any:
        return self._function.maker
