"""Operators that are Python functions of arrays."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, overload

import numpy as np

from headrace.custom.host_calls import HostOperator, Like, Spec
from headrace.custom.operators import Attributes, CustomOperator, described, identify, registered
from headrace.graph.core import Array


class _FromNumpy(HostOperator):
    def __init__(self, function: Callable[..., Any], name: str | None, like: Like | None) -> None:
        super().__init__(*identify(function, name), like)
        self._function, self.__doc__ = function, function.__doc__

    def _of_its_kind(self, function: Callable[..., Any]) -> CustomOperator:
        gradient = _FromNumpy(function, None, None)
        gradient.name = f"the gradient of {self.name}"
        return gradient

    def _run(self, inputs: Sequence[Array], outputs: Sequence[Spec], attributes: Attributes, is_gradient: bool) -> Any:
        with self._running_users_code(inputs):
            results = self._listed(self._function(*map(np.array, inputs), **attributes), len(outputs))
        for at, (result, spec) in enumerate(zip(results, outputs)):
            if is_gradient and (result is None or spec.dtype.kind != "f"):
                result = np.zeros(spec.shape, spec.dtype)
            array = np.asarray(result) if isinstance(result, np.ndarray | np.generic | int | float) else None
            if array is None or array.shape != spec.shape or not _may_stand_for(array.dtype, spec.dtype):
                found = type(result).__name__ if array is None else described(array)
                hint = "" if is_gradient else "like= says what an operator gives"
                raise self._error(f"result {at} must be {described(spec)}, got {found}", hint)
            results[at] = np.array(array, spec.dtype)  # a copy, since the function may use its array again
        return results


def _may_stand_for(given: np.dtype[Any], declared: np.dtype[Any]) -> bool:
    """Floats are rounded, since NumPy widens them at the slightest cause."""
    return given == declared or given.kind == declared.kind == "f"


@overload
def from_numpy(
    function: Callable[..., Any], *, name: str | None = None, like: Like | None = None
) -> CustomOperator: ...
@overload
def from_numpy(
    *, name: str | None = None, like: Like | None = None
) -> Callable[[Callable[..., Any]], CustomOperator]: ...
def from_numpy(function: Callable[..., Any] | None = None, *, name: str | None = None, like: Like | None = None) -> Any:
    """An operator from a function of arrays. It has one output, like its first input, unless `like` says otherwise."""
    if function is None:
        return partial(from_numpy, name=name, like=like)
    return registered(_FromNumpy(function, name, like))
