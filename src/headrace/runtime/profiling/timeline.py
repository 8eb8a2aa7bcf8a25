"""What each thread did when, in Chrome's trace format."""

import errno
import json
import math
import os
import threading
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from headrace.files import atomic_write
from headrace.runtime.profiling.rows import Activity, Work, title

MOST_EVENTS = 200_000

Event = tuple[int, int, int, Work | Activity]
"""Its start, end, thread and subject."""


class Timeline:
    """Keeps the earliest events, in whatever order they come."""

    def __init__(self, began: int) -> None:
        self.began, self.until = began, math.inf
        self._events: list[Event] = []
        self._callers: dict[int, str] = {}

    def add_own(self, activity: Activity, start: int, end: int) -> None:
        if start < self.until:
            if (thread := threading.get_ident()) not in self._callers:
                self._callers[thread] = threading.current_thread().name
            self.add([(start, end, thread, activity)])

    def add(self, events: Iterable[Event]) -> None:
        self._events += events
        if len(self._events) > MOST_EVENTS:
            self._events.sort(key=lambda event: event[0])
            self.until = self._events[MOST_EVENTS * 3 // 4][0]  # which leaves room for logs that are read later
            self._events = [event for event in self._events if event[0] < self.until]

    def write(self, path: Path) -> None:
        if path.exists() and not path.is_file():  # the new file would take the place of a pipe or a device
            raise OSError(errno.EINVAL, "Not a regular file", str(path))
        with atomic_write(path.resolve()) as file:
            for number, record in enumerate(self._records()):
                file.write((b",\n" if number else b'{"traceEvents": [\n') + json.dumps(record).encode())
            file.write(b"\n]}\n")

    def _records(self) -> Iterator[dict[str, Any]]:
        events, pid = sorted(self._events, key=lambda event: (event[0], -event[1])), os.getpid()
        threads = dict.fromkeys(chain(self._callers, (thread for _, _, thread, _ in events)))
        tracks = {thread: number for number, thread in enumerate(threads, 1)}
        yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": "headrace"}}
        for thread, track in tracks.items():
            name = self._callers.get(thread, f"worker {track - len(self._callers)}")
            yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": track, "args": {"name": name}}
        labels = {subject: _label(subject) for subject in {event[3] for event in events}}
        for start, end, thread, subject in events:
            times = {"ts": (start - self.began) / 1e3, "dur": (end - start) / 1e3}
            yield {"ph": "X", "pid": pid, "tid": tracks[thread], **times, **labels[subject]}


def _label(subject: Work | Activity) -> dict[str, Any]:
    if isinstance(subject, Activity):
        return {"name": "step" if subject is Activity.STEP else subject.value, "cat": "activity"}
    details = {"kernel": subject.kernel}
    if subject.operators:
        chief, *others = subject.operators
        fused = ", ".join(f"{each.type} ({each.origin})" for each in others)
        details |= {"line": str(chief.origin), "output": chief.output, "fused": fused}
    return {"name": title(subject), "cat": "kernel", "args": details}
