"""What the three kinds of operator share: a name, a gradient, and being called on any front end's variables."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from headrace.arguments import as_list
from headrace.custom.gradients import with_joint_gradient, with_refused_gradient
from headrace.errors import OperandError, Origin, ProgramError, blame, user_line
from headrace.graph import Value
from headrace.graph.core import current_site
from headrace.graph.facts import UnknownSize
from headrace.ops import OPERATORS
from headrace.ops.user_defined import DEFINED, decoded, encoded

Attributes = Mapping[str, Any]
_Given = TypeVar("_Given", bound=Callable[..., Any])
_Operator = TypeVar("_Operator", bound="CustomOperator")


class CustomOperator:
    """Call it on Fluid's variables, Theano's, or the values of a composed operator. Keywords are its attributes."""

    _is_differentiable = False
    """Whether it has a gradient without being given one."""

    def __init__(self, name: str, origin: Origin) -> None:
        self.name, self.origin = name, origin
        self._gradient: CustomOperator | None = None

    def __call__(self, *inputs: Any, **attributes: Any) -> Any:
        """One output, or a list of several."""
        with blame(user_line(), self.name):
            text = encoded(attributes)
        outputs: Sequence[Any]
        if _any_is(inputs, "headrace.fluid.framework", "Variable"):
            from headrace.custom.in_fluid import append_operator

            outputs = append_operator(self, inputs, text)
        elif _any_is(inputs, "headrace.theano.gof.graph", "Variable"):
            from headrace.custom.in_theano import make_outputs

            outputs = make_outputs(self, inputs, text)
        elif inputs and all(isinstance(x, Value) for x in inputs):
            outputs = self.trace(inputs, decoded(text))
        else:
            found = ", ".join(type(x).__name__ for x in inputs) or "nothing"
            raise TypeError(f"{user_line()}: {self.name} takes Fluid's or Theano's variables, got {found}")
        return outputs[0] if len(outputs) == 1 else list(outputs)

    def gradient(self, given: _Given) -> _Given:
        """Set its gradient: an operator of any kind, or a function of the same kind as this operator's.

        That takes the inputs, the outputs, the outputs' gradients and the attributes. It gives each input's gradient.
        """
        self._gradient = given if isinstance(given, CustomOperator) else self._of_its_kind(given)
        DEFINED.revision += 1
        return given

    def trace(self, inputs: Sequence[Value], attributes: Attributes) -> list[Value]:
        """Its outputs, which carry its gradient."""
        return self._differentiable(inputs, self._outputs(inputs, attributes), attributes)

    def _outputs(self, inputs: Sequence[Value], attributes: Attributes, of: Sequence[Value] = ()) -> list[Value]:
        """If it serves as the gradient `of` some values, there is one output like each of those."""
        raise NotImplementedError

    def _of_its_kind(self, function: Callable[..., Any]) -> CustomOperator:
        raise NotImplementedError

    def _differentiable(self, inputs: Sequence[Value], outputs: list[Value], attributes: Attributes) -> list[Value]:
        if self._gradient is not None:
            return with_joint_gradient(inputs, outputs, partial(self._pull_back, self._gradient, attributes))
        if self._is_differentiable:
            return outputs
        refusal = current_site().origin.error(
            f"{self.name} (defined at {self.origin}) has no gradient",
            "give it one with its method `gradient`, or stop the gradient at its output",
        )
        return with_refused_gradient(inputs, outputs, str(refusal))

    def _pull_back(
        self,
        gradient: CustomOperator,
        attributes: Attributes,
        inputs: Sequence[Value],
        outputs: list[Value],
        arriving: Sequence[Value],
    ) -> list[Value]:
        # The outputs get their gradient again, for the sake of second derivatives.
        given = [*inputs, *self._differentiable(inputs, outputs, attributes), *arriving]
        return gradient._differentiable(given, gradient._outputs(given, attributes, of=inputs), attributes)

    def _error(self, message: str, hint: str = "") -> ProgramError:
        return self.origin.error(f"{self.name}: {message}", hint)

    def _listed(self, results: Any, count: int | None) -> list[Any]:
        listed = as_list(results)
        if not listed or count not in (None, len(listed)):
            raise self._error(f"must give {count or 'at least 1'} result{'s' * ((count or 1) > 1)}, got {len(listed)}")
        return listed

    @contextmanager
    def _running_users_code(self, inputs: Sequence[Any]) -> Iterator[None]:
        """Report an exception at the last line that it passed in the file of the user's function."""
        try:
            yield
        except (ProgramError, UnknownSize):
            raise
        except Exception as error:
            places = [Origin(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
            place = next((each for each in reversed(places) if each.file == self.origin.file), self.origin)
            subject = f"{self.name}({', '.join(map(described, inputs))})"
            if isinstance(error, OperandError):
                raise place.error(f"{subject}: {error}", error.hint) from None
            raise place.error(f"{subject}: {type(error).__name__}: {error}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return _by_name, (self.name,)

    def __deepcopy__(self, memo: Any) -> CustomOperator:
        return self

    def __repr__(self) -> str:
        return f"<custom operator {self.name}, defined at {self.origin}>"


def registered(operator: _Operator) -> _Operator:
    """Models now find it by its name. A lambda has none."""
    if operator.name in OPERATORS:
        raise operator._error("headrace has a built-in operator of this name", "choose another")
    if operator.name.isidentifier():
        DEFINED.define(operator.name, operator)
    return operator


def identify(function: Callable[..., Any], name: str | None) -> tuple[str, Origin]:
    """The name and the place of the operator that `function` defines."""
    if not callable(function) or isinstance(function, CustomOperator):
        raise TypeError(f"{user_line()}: an operator is made from a plain function, got {function!r}")
    if name is not None and not (isinstance(name, str) and name.isidentifier()):
        raise user_line().error(f"an operator's name must be an identifier, got {name!r}")
    code = getattr(function, "__code__", None)
    origin = user_line() if code is None else Origin(code.co_filename, code.co_firstlineno)
    return name or str(getattr(function, "__name__", "<unnamed>")), origin


def described(x: Any) -> str:
    """A value or an array, with -1 for a size that is not known yet."""
    return f"{x.dtype}{[size if isinstance(size, int) else -1 for size in x.shape]}"


def _any_is(inputs: Sequence[Any], module: str, name: str) -> bool:
    """Nobody can hold the variables of a front end that has not been imported."""
    return module in sys.modules and any(isinstance(x, getattr(sys.modules[module], name)) for x in inputs)


def _by_name(name: str) -> Any:
    with blame(user_line(), "cannot unpickle"):
        return DEFINED.find(name)
