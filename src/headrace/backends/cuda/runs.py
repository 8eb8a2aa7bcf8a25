"""Launches that follow one another: kernel by kernel the first time, and as one CUDA graph if they are run again."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, groupby
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple

from headrace.backends.cuda.bindings import checked
from headrace.backends.cuda.context import Context


class Start(NamedTuple):
    wave: int
    on: Callable[[Any], object]
    """Puts a launch on a stream."""
    needs_main_stream: bool
    """The libraries do, since they share one workspace."""


class Run:
    def __init__(
        self, context: Context, starts: Sequence[Start], note: Callable[[], object], is_whole: bool, kept: object
    ) -> None:
        """`kept` holds the memory that they use."""
        self._context, self._starts, self._note, self._kept = context, starts, note, kept
        self._wants_graph = is_whole and bool(starts)
        self._launch_graph: Callable[[], tuple[Any, ...]] | None = None

    def __call__(self) -> None:
        context = self._context
        with context:
            if not self._wants_graph:
                for start in self._starts:
                    start.on(context.stream)
                self._wants_graph = len(self._starts) > 1
                self._note()
                return
            if self._launch_graph is None:
                graph = context.captured(self._start_side_by_side, self)
                self._launch_graph = partial(context.cuda.module.cuGraphLaunch, graph, context.stream)
            # No Python runs until the graph has been launched, so a signal cannot come between the two.
            _, result = map(methodcaller("__call__"), (self._note, self._launch_graph))
            checked("cuGraphLaunch", result)

    def _start_side_by_side(self) -> None:
        """In the graph, the launches of a wave then wait only for the wave before."""
        context = self._context
        for _, starts in groupby(self._starts, attrgetter("wave")):
            first, *others = sorted(starts, key=lambda each: not each.needs_main_stream)
            free = [each for each in others if not each.needs_main_stream]
            sides = context.side_streams[: len(free)]
            for side in sides:
                context.wait(side, context.stream)
            for start in (first, *others[: len(others) - len(free)]):
                start.on(context.stream)
            for start, side in zip(free, cycle(sides)):
                start.on(side)
            for side in sides:
                context.wait(context.stream, side)
