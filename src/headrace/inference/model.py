"""What `headrace.load` returns."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from headrace.compiler.host import MOST_THREADS
from headrace.errors import ProgramError, user_line
from headrace.execution import Sequences
from headrace.execution.devices import Choice, run_on
from headrace.inference.engines import Engine, Part, parts_of, runnable
from headrace.inference.feeds import as_feed
from headrace.inference.trained import Port, Trained
from headrace.runtime.scope import Array


class Model:
    """Any number of threads may call it at once. Nothing else may change the scope of what it is made from."""

    def __init__(
        self,
        trained: Trained,
        threads: int | None = None,
        engine: str | Engine | None = None,
        device: Choice | None = None,
    ) -> None:
        self._device = device
        self.inputs, self.outputs = trained.inputs, trained.outputs
        trained.scope.is_frozen = True
        self._trained, self._names = trained, [port.name for port in self.inputs]
        declared = trained.program.blocks[0].vars
        self._checked = [(at, port) for at, port in enumerate(self.inputs) if declared[port.name].need_check_feed]
        self._unchecked = [each for each in enumerate(self.inputs) if each not in self._checked]
        self._runnable = runnable(trained, engine, checked_threads(threads))

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Its output, or a tuple if it has several. Inputs go in order, by name, or in one dict."""
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            return self(**inputs[0], **named)
        if named or len(inputs) != len(self._names):
            inputs = self._in_order(inputs, named)
        results = self._results(inputs)
        return results[0] if len(results) == 1 else tuple(results)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Array | Sequences]:
        """Its outputs by name."""
        if not isinstance(inputs, Mapping):
            message = f"run takes a dict of the inputs {self._names}, got {type(inputs).__name__}"
            raise user_line().error(message, "to give them in order, call the model itself")
        return {port.name: each for port, each in zip(self.outputs, self._results(self._in_order((), inputs)))}

    @property
    def parts(self) -> list[Part]:
        """Its operators in order, by the engine that runs them."""
        return parts_of(self._trained, self._runnable)

    def refresh_tables(self) -> None:
        """Read what has been saved to its growing tables since they were loaded. Calls may go on meanwhile."""
        self._trained.refresh_tables()

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{port.name}: {port.dtype}{list(port.shape)}" for port in ports)
            for ports in (self.inputs, self.outputs)
        )
        return f"<Model {self._trained.source} ({inputs}) -> ({outputs})>"

    def _results(self, inputs: tuple[Any, ...]) -> list[Array | Sequences]:
        feeds = list(map(as_feed, self.inputs, inputs))
        for at, port in self._checked:  # a step would let the last axes be left out, as only Fluid's scripts may
            if not isinstance(fed := feeds[at], Sequences) and fed.ndim < len(port.shape):
                raise user_line().error(_misfit(port, fed))
        try:
            return run_on(self._device, self._runnable.run, self._trained.scope, feeds)
        except ProgramError as error:  # most models' shapes are only hints, so it is an operator that objects
            if misfits := [text for at, port in self._unchecked if (text := _misfit(port, feeds[at]))]:
                raise ProgramError("\nhint: ".join([str(error), *misfits])) from None
            raise

    def _in_order(self, first: tuple[Any, ...], named: Mapping[str, Any]) -> tuple[Any, ...]:
        rest = self._names[len(first) :]
        if len(first) > len(self._names) or named.keys() != set(rest):
            given = [f"{len(first)} by position"] * bool(first) + [f"{list(named)} by name"] * bool(named)
            raise user_line().error(f"the model has the inputs {self._names}, but got {' and '.join(given) or 'none'}")
        return (*first, *(named[name] for name in rest))


def _misfit(port: Port, fed: Array | Sequences) -> str:
    """Empty if it has the declared shape."""
    rows = fed.rows if isinstance(fed, Sequences) else fed
    if rows.ndim == len(port.shape) and all(size in (-1, found) for size, found in zip(port.shape, rows.shape)):
        return ""
    return f"{port.name} was fed {rows.dtype}{list(rows.shape)}, but is declared {port.dtype}{list(port.shape)}"


def checked_threads(threads: int | None) -> int | None:
    if threads is not None and not (isinstance(threads, Integral) and 1 <= threads <= MOST_THREADS):
        raise user_line().error(f"the number of threads must be from 1 to {MOST_THREADS}, got {threads!r}")
    return None if threads is None else int(threads)
