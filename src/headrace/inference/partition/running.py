"""Running the parts in turn."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from headrace.compiler.host import backend
from headrace.errors import ProgramError
from headrace.execution import Sequences
from headrace.execution.sequences import checked_offsets, plain_rows
from headrace.inference.native import native_runnable
from headrace.inference.partition.planning import Log, Piece, pieces
from headrace.inference.partition.protocol import OURS, Engine, Function, Part, Runnable
from headrace.inference.tracing import Layout, Traced, trace_declared, trace_for
from headrace.inference.trained import Port, Trained
from headrace.notices import warn
from headrace.runtime.scope import Array, Scope
from headrace.sizes import Symbol

Fed = Array | Sequences

Pattern = tuple[tuple[np.dtype, tuple[int, ...], int], ...]
"""Each input's dtype, shape and levels of offsets. A size is -1 unless it is the declared one."""

_MOST_PLANS = 8
"""Each holds another copy of the weights."""


def whole(trained: Trained, engine: str = OURS) -> Part:
    operators = [op.type for op in trained.program.blocks[0].ops if op.type not in ("feed", "fetch")]
    return Part(engine, operators, *([port.name for port in ports] for ports in (trained.inputs, trained.outputs)))


class _Stage:
    def __init__(self, piece: Piece, engine: Engine, threads: int | None) -> None:
        self._offsets_from, self._dtypes = piece.offsets_from, [port.dtype for port in piece.model.outputs]
        self._function = None if piece.is_ours else _built(engine, piece.model, threads)
        self._ours = native_runnable(piece.model, threads) if self._function is None else None
        self.part = whole(piece.model, OURS if self._function is None else engine.name)

    def run(self, scope: Scope, feeds: list[Fed]) -> list[Fed]:
        if self._ours is not None:
            return self._ours.run(scope, feeds)
        assert self._function is not None
        results: list[Fed] = []
        given = self._function(list(map(plain_rows, feeds)))
        for result, dtype, source in zip(given, self._dtypes, self._offsets_from, strict=True):
            array, like = np.asarray(result, order="C"), None if source is None else feeds[source]
            if array.dtype != dtype or (like is not None and len(array) != len(plain_rows(like))):
                raise ValueError(f"it gave {array.dtype}{list(array.shape)}, which the model does not")
            results.append(Sequences(array, list(map(np.array, like.levels))) if isinstance(like, Sequences) else array)
        return results


def _built(engine: Engine, part: Trained, threads: int | None) -> Function | None:
    try:
        return engine.build(part, threads or backend().target.threads)
    except ProgramError:
        raise
    except Exception as error:
        warn(f"{engine.name} cannot build its part of {part.source}, so headrace runs it: {error}")
        return None


class Split:
    """It is planned for the inputs as declared, and again for any that have another rank, fixed size or depth."""

    def __init__(self, trained: Trained, engine: Engine, threads: int | None) -> None:
        self._trained, self._engine, self._threads = trained, engine, threads
        self._inputs, self._outputs = trained.inputs, trained.output_names
        self._has_warned = False
        self._plans: dict[Pattern, list[_Stage]] = {}
        self._planning, log = threading.Lock(), Log()
        try:
            traced = trace_declared(trained, log)
        except ProgramError:  # declarations are only hints, so it may yet run
            return
        ports = self._inputs
        declared = tuple((x.dtype, (-1, *x.shape[1:]) if x.lod_level else x.shape, x.lod_level) for x in ports)
        self._plans[declared] = self._stages(traced, log)

    @property
    def parts(self) -> list[Part]:
        return [stage.part for stage in next(iter(self._plans.values()), [])] or [whole(self._trained)]

    def run(self, scope: Scope, feeds: Sequence[Fed]) -> list[Fed]:
        values = {
            port.name: Sequences(fed.rows, checked_offsets(port.name, fed)) if isinstance(fed, Sequences) else fed
            for port, fed in zip(self._inputs, feeds)
        }
        pattern = tuple(map(_pattern, self._inputs, feeds))
        if not (stages := self._plans.get(pattern) or self._plan(pattern, list(values.values()))):
            return self._ours.run(scope, feeds)
        for stage in stages:
            try:
                results = stage.run(scope, [values[name] for name in stage.part.inputs])
            except Exception as error:
                if stage.part.engine == OURS and not isinstance(error, ProgramError):
                    raise
                failure = f"{stage.part.engine} failed on its part of {self._trained.source}: {error}"
                break
            values.update(zip(stage.part.outputs, results))
        else:
            return [values[name] for name in self._outputs]
        results = self._ours.run(scope, feeds)  # which names the cause, if the inputs are at fault
        if not self._has_warned:
            self._has_warned = True
            warn(f"{failure}\nheadrace runs the whole model whenever that happens")
        return results

    @cached_property
    def _ours(self) -> Runnable:
        return native_runnable(self._trained, self._threads)

    def _stages(self, traced: Traced, log: Log) -> list[_Stage]:
        needed = (
            each for each in pieces(self._trained, traced, log, self._engine) if each.is_ours or each.model.outputs
        )
        return [_Stage(piece, self._engine, self._threads) for piece in needed]

    def _plan(self, pattern: Pattern, feeds: list[Fed]) -> list[_Stage] | None:
        """None if the inputs do not suit the model, or it has plans enough."""
        variables, example = self._trained.program.blocks[0].vars, dict[Symbol, int]()

        def unknown(size: int) -> Symbol:
            example[symbol := Symbol(f"n{len(example)}")] = size
            return symbol

        layouts = []
        for port, fed, (dtype, shape, _) in zip(self._inputs, feeds, pattern):
            if dtype != port.dtype or (variables[port.name].need_check_feed and shape != port.shape):
                return None
            sizes = tuple(unknown(size) if known < 0 else size for size, known in zip(plain_rows(fed).shape, shape))
            levels = fed.levels if isinstance(fed, Sequences) else ()
            layouts.append(Layout(sizes, tuple(unknown(len(level) - 1) for level in levels)))
        with self._planning:
            if pattern not in self._plans and len(self._plans) < _MOST_PLANS:
                with suppress(ProgramError):
                    traced = trace_for(self._trained, layouts, example, log := Log())
                    self._plans = self._plans | {pattern: self._stages(traced, log)}
            return self._plans.get(pattern)


def _pattern(port: Port, fed: Fed) -> tuple[np.dtype, tuple[int, ...], int]:
    rows, depth = plain_rows(fed), len(fed.levels) if isinstance(fed, Sequences) else 0
    declared = port.shape if len(port.shape) == rows.ndim else (-1,) * rows.ndim
    shape = tuple(size if size == known else -1 for size, known in zip(rows.shape, declared))
    return rows.dtype, (-1, *shape[1:]) if depth else shape, depth
