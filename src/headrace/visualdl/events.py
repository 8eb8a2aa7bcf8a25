"""Event files. A record is appended by one system call, with no queue, thread, lock or open file between calls.

So a process may be killed or forked at any time, and need not close anything.
"""

import hashlib
import os
import re
import struct
import time
from functools import cache
from pathlib import Path
from typing import Any

from headrace.extras import library
from headrace.visualdl import arguments

_LONGEST_NAME = 160  # bytes, which leaves room for a prefix and suffix in the 255 of most file systems
_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)


@cache
def proto(name: str) -> Any:
    """One of TensorBoard's schemas."""
    return library(f"tensorboardX.proto.{name}_pb2", "visualdl")


def safe_name(text: str) -> str:
    """One part of a path, and a different one for each text."""
    name = re.sub(r'^\.|[\x00-\x1f/\\%:*?"<>|]', lambda match: f"%{ord(match[0]):02X}", text)
    if len(data := name.encode()) <= _LONGEST_NAME:
        return name
    return f"{data[: _LONGEST_NAME - 17].decode(errors='ignore')}-{hashlib.sha256(data).hexdigest()[:16]}"


class Run:
    """A folder that TensorBoard shows as one run."""

    def __init__(self, folder: Path, suffix: str, is_written: bool) -> None:
        self.folder, self.is_written, self._suffix = folder, is_written, suffix
        self.path = self._new_path()
        self._inner: dict[str, Run] = {}
        self._text_steps: dict[str, int] = {}

    def inner(self, name: str) -> "Run":
        if name not in self._inner:
            self._inner.setdefault(name, Run(self.folder / safe_name(name), self._suffix, self.is_written))
        return self._inner[name]

    def text_step(self, tag: str, step: Any) -> int:
        """By default, one past the last, since TensorBoard keeps only one record of a step."""
        given = self._text_steps.get(tag, -1) + 1 if step is None else arguments.whole("step", step)
        self._text_steps[tag] = given
        return given

    def add(self, value: Any, step: Any, walltime: Any = None) -> None:
        """Log a `Summary.Value`. `walltime` is in milliseconds."""
        seconds = time.time() if walltime is None else arguments.number("walltime", walltime) / 1000
        if not 0 <= seconds < 1e11:
            raise arguments.misfit("walltime", "milliseconds since 1970", walltime)
        self._append(_record(step=arguments.whole("step", step), wall_time=seconds, summary={"value": [value]}))

    def add_graph(self, graph: Any) -> None:
        self._append(_record(wall_time=time.time(), graph_def=graph.SerializeToString()))

    def begin(self) -> None:
        """Make the run known to TensorBoard, before it has any record."""
        self._append(b"")

    def _new_path(self) -> Path:
        # TensorBoard reads a run's files in the order of their names.
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        return self.folder / f"events.out.tfevents.{seconds:010}.{nanoseconds:09}.{os.getpid()}{self._suffix}"

    def _append(self, data: bytes) -> None:
        if not self.is_written:
            return
        try:
            file = os.open(self.path, _APPEND)
        except FileNotFoundError:  # the first record, or the script has cleared its logs
            data = _record(wall_time=time.time(), file_version="brain.Event:2") + data
            self.folder.mkdir(parents=True, exist_ok=True)
            file = os.open(self.path, _APPEND | os.O_CREAT, 0o666)
        try:
            while data:
                data = data[os.write(file, data) :]
        except OSError as error:
            torn, self.path = self.path, self._new_path()  # readers stop at half a record
            raise OSError(error.errno, error.strerror, str(torn)) from None
        finally:
            os.close(file)


def _record(**fields: Any) -> bytes:
    checksum = library("tensorboardX.record_writer", "visualdl").masked_crc32c
    event = proto("event").Event(**fields).SerializeToString()
    length = struct.pack("<Q", len(event))
    return b"".join([length, struct.pack("<I", checksum(length)), event, struct.pack("<I", checksum(event))])
