"""One loaded version of a model: warmed up, and batched if that is known to change no answer."""

import logging
import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from headrace.errors import ProgramError
from headrace.inference import Model, Trained
from headrace.ops import OPERATORS
from headrace.serving.independence import Mixes
from headrace.serving.joining import Joining, agree, counts_of
from headrace.serving.protocol import Refusal, Request, Status, quoted
from headrace.serving.samples import Guess, guesses_for, made_up
from headrace.serving.settings import Settings
from headrace.serving.signature import Signature, Tensors
from headrace.serving.survey import Survey

log = logging.getLogger(__package__)

_TRIAL_SIZES = (1, 2, 3)
"""They rise, so that sorting by length moves every request."""


class Work(NamedTuple):
    """A request that a version has accepted."""

    feeds: Tensors
    counts: list[int]
    kind: Hashable | None
    """None if it must run alone."""


class Version:
    """Only one thread at a time may call `run`."""

    def __init__(self, name: str, platform: str, trained: Trained, settings: Settings) -> None:
        self.name, self.platform, self.trained = name, platform, trained
        self.unbatched_because = self.cold_because = ""
        self._joining: Joining | None = None
        self._is_on_trial = True
        self._private = _paths_in(trained)
        if unknown := sorted({op.type for x in trained.program.blocks for op in x.ops} - {"feed", "fetch", *OPERATORS}):
            raise ProgramError(f"{trained.source}: headrace cannot run the operators {unknown}")
        survey, guesses = self._surveyed()
        self.signature = Signature(trained.inputs, survey.outputs() if survey else trained.outputs)
        try:
            if settings.max_batch == 1 or survey is None:
                raise Mixes("batching is off" if settings.max_batch == 1 else "it cannot be traced for any batch size")
            self._joining = survey.joining()
        except Mixes as reason:
            self.unbatched_because = str(reason)
        self._model = Model(trained, settings.threads, settings.engine)
        with _state_kept(trained):
            self._warm_up(guesses, is_traced=survey is not None)

    def accept(self, request: Request) -> Work:
        if request.version not in ("", self.name):
            raise Refusal(f"version {quoted(request.version)} is not served: {self.name} is", Status.NOT_FOUND)
        self.signature.check_wanted(request.outputs)
        return self._as_work(self.signature.feeds(request.tensors))

    def run(self, batch: Sequence[Work]) -> list[Tensors | Refusal]:
        """If a batch fails, its requests run alone, so that each gets its own results or its own error."""
        if len(batch) > 1 and (joining := self._joining):
            try:
                together = self._together(joining, batch)
                if self._is_on_trial:
                    self._compare(together, batch)
                return list(together)
            except Mixes as reason:
                self._joining, self.unbatched_because = None, str(reason)
            except Exception:
                pass
        return [self._alone(work.feeds) for work in batch]

    def _as_work(self, feeds: Tensors) -> Work:
        if (joining := self._joining) is None:
            return Work(feeds, [], None)
        return Work(feeds, counts := counts_of(feeds), joining.kind_of(feeds, counts))

    def _results(self, feeds: Tensors) -> Tensors:
        results = self._model(*feeds)
        return [results] if len(self.signature.outputs) == 1 else list(results)

    def _together(self, joining: Joining, batch: Sequence[Work]) -> list[Tensors]:
        results = self._results(joining.join([work.feeds for work in batch]))
        return joining.split(results, [work.counts for work in batch])

    def _compare(self, together: list[Tensors], batch: Sequence[Work]) -> None:
        for results, work in zip(together, batch):
            for port, joined, alone in zip(self.signature.outputs, results, self._results(work.feeds)):
                if not agree(joined, alone):
                    raise Mixes(f"in a trial, {port.name} was not the same in a batch")
        self._is_on_trial = False

    def _alone(self, feeds: Tensors) -> Tensors | Refusal:
        try:
            return self._results(feeds)
        except ProgramError as error:
            return Refusal(self._without_paths(error))
        except MemoryError:
            return Refusal("there is not enough memory for inputs of these sizes", Status.TOO_LARGE)
        except Exception:
            log.exception("%s failed", self.trained.source)
            return Refusal("the model failed: see the server's log", Status.INTERNAL)

    def _without_paths(self, error: ProgramError) -> str:
        """Nor the line of source, which is indented."""
        text = "; ".join(line for line in str(error).splitlines() if not line.startswith("    "))
        for path in self._private:
            text = text.replace(path, os.path.basename(path))
        return text.removeprefix("headrace: ")

    def _surveyed(self) -> tuple[Survey | None, Sequence[Guess]]:
        """And the guesses that are worth a try. Another engine may run what ours cannot trace."""
        for guess in (guesses := guesses_for(self.trained.inputs)):
            with suppress(Exception):
                return Survey(self.trained, guess), [guess]
        return None, guesses

    def _warm_up(self, guesses: Sequence[Guess], is_traced: bool) -> None:
        """A size of 1 may need code of its own. A model that traces has been compiled, even if it rejects the data."""
        random, reasons = np.random.default_rng(0), []
        for guess in guesses:
            samples = [[made_up(port, size, guess, random) for port in self.signature.inputs] for size in _TRIAL_SIZES]
            outcomes = self.run(list(map(self._as_work, samples)))
            reasons = [each for each in outcomes if isinstance(each, Refusal)]
            if len(reasons) < len(outcomes) or (is_traced and reasons[0].status is Status.INVALID_ARGUMENT):
                return
        self.cold_because = str(reasons[0])


@contextmanager
def _state_kept(trained: Trained) -> Iterator[None]:
    """Such as a counter of calls."""
    written = {name for block in trained.program.blocks for op in block.ops for name in op.output_names()}
    tensors = filter(None, map(trained.scope.find, written))
    before = [(tensor, tensor.storage.array.copy()) for tensor in tensors if tensor.storage]
    yield
    for tensor, array in before:
        if tensor.storage is None or not np.array_equal(tensor.storage.array, array):
            tensor.assign(array)


def _paths_in(trained: Trained) -> list[str]:
    """Those that errors may name, longest first."""
    files = {op.origin.file for block in trained.program.blocks for op in block.ops}
    return sorted({trained.source, *(file for file in files if trained.source not in file)}, key=len, reverse=True)
