"""One profile: what has been recorded between its start and its stop."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

from headrace.runtime.profiling.recording import recorder
from headrace.runtime.profiling.rows import Activity, Row, Work, title
from headrace.runtime.profiling.table import format_rows
from headrace.runtime.profiling.task_log import Tasks, now
from headrace.runtime.profiling.timeline import Timeline

ORDERS: dict[str | None, Callable[[Row], float]] = {
    None: lambda row: row.began,
    "total": lambda row: -row.seconds,
    "calls": lambda row: -row.calls,
    "max": lambda row: -row.longest,
    "min": lambda row: -row.shortest,
    "ave": lambda row: -row.seconds / row.calls,
}

_DETAILS: dict[str, Callable[[Work], str]] = {
    "line": lambda work: "",
    "operator": lambda work: work.operators[0].output,
    "kernel": lambda work: f"{work.operators[0].output} [{work.kernel}]",
}


class Profile:
    """Records every thread's steps, as a context manager or from `start` to `stop`. Several may record at once."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        with recorder.settled():
            self.steps = 0
            """How many ran to their end in native code."""
            self._arena_bytes = 0
            self._totals: dict[Work | Activity, Row] = {}
            self._timeline = Timeline(now())

    def start(self) -> None:
        with recorder.settled():
            if self not in recorder.listeners:
                recorder.listeners.append(self)

    def stop(self) -> None:
        with recorder.settled():
            if self in recorder.listeners:
                recorder.listeners.remove(self)

    def __enter__(self) -> Profile:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def rows(self, by: str = "line", order: str | None = "total") -> list[Row]:
        """One for each operator type on a line, each operator or each kernel, and one for each other use of time."""
        detail, key = _chosen("by", by, _DETAILS), _chosen("order", order, ORDERS)
        with recorder.settled():
            totals = dict(self._totals)
        if step := totals.get(Activity.STEP):
            left = max(step.seconds - sum(row.seconds for each, row in totals.items() if isinstance(each, Work)), 0)
            totals[Activity.STEP] = replace(step, seconds=left, shortest=left / step.calls, longest=left / step.calls)
        rows: dict[Hashable, Row] = {}
        for subject, row in totals.items():
            if isinstance(subject, Work) and subject.operators:
                chief, *others = subject.operators
                fused = tuple(dict.fromkeys(each.type for each in others))
                row = replace(row, origin=chief.origin, fused=fused, detail=detail(subject))
            _add(rows, (row.name, row.origin, row.detail), row)
        return sorted(rows.values(), key=key)

    @property
    def flops(self) -> int:
        return sum(row.flops for row in self.rows())

    @property
    def arena_bytes(self) -> int:
        """The most memory that a step has used for temporaries."""
        with recorder.settled():
            return self._arena_bytes

    def table(self, by: str = "line", order: str | None = "total") -> str:
        rows = self.rows(by, order)
        seconds, flops = sum(row.seconds for row in rows), sum(row.flops for row in rows)
        native = sum(row.seconds for each, row in list(self._totals.items()) if each is Activity.STEP)
        summary = (
            f"Profile of {seconds:.3f} s. Native steps: {self.steps}, in {native:.3f} s"
            f" at {flops / (native or 1) / 1e9:.1f} GFLOP/s. Largest arena: {self.arena_bytes / 1e6:.3f} MB."
        )
        lines = [summary, "", *format_rows(rows)]
        if (traced := self._timeline.until - self._timeline.began) < math.inf:
            lines += ["", f"The trace holds only the first {traced / 1e9:.3f} s."]
        return "\n".join(lines)

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        with recorder.settled():
            self._timeline.write(Path(path))

    def add_tasks(self, tasks: Tasks) -> None:
        for work, row in tasks.totals:
            _add(self._totals, work, row)
        self._arena_bytes = max(self._arena_bytes, tasks.arena_bytes)
        self._timeline.add(tasks.events(before=self._timeline.until))

    def add_span(self, activity: Activity, start: int, end: int) -> None:
        start = min(max(start, self._timeline.began), end)
        seconds = (end - start) / 1e9
        _add(self._totals, activity, Row(title(activity), 1, seconds, seconds, seconds, start))
        if activity is not Activity.PYTHON:  # which is no one thread's, and shows as the gaps
            self._timeline.add_own(activity, start, end)


def _add(rows: dict[Any, Row], key: Hashable, row: Row) -> None:
    rows[key] = rows[key] + row if key in rows else row


def _chosen(argument: str, value: Any, choices: dict[Any, Any]) -> Any:
    if value not in tuple(choices):
        raise ValueError(f"{argument} must be one of {tuple(choices)}, not {value!r}")
    return choices[value]
