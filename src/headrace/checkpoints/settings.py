"""Where and how often a launcher or a cluster job has asked for checkpoints."""

import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from headrace.distributed.intervals import Interval, parse_interval
from headrace.distributed.job import current_job
from headrace.files import as_path

FOLDER, INTERVAL = "HEADRACE_CHECKPOINT_DIR", "HEADRACE_CHECKPOINT_EVERY"

_models: Iterator[int] = count(1)


def folder() -> str:
    """Empty if none is asked for."""
    return os.environ.get(FOLDER, "").strip()


def interval() -> Interval:
    return parse_interval(os.environ.get(INTERVAL, "").strip() or "10m", INTERVAL)


def folder_for_next_model(is_alone: bool) -> Path:
    """An unchanged script may train several, known by their order. A job's processes may each train alone."""
    path, job = as_path(folder()), current_job()
    if is_alone and job.trainers > 1:
        path /= f"process-{job.index}"
    return path if (number := next(_models)) == 1 else path / f"model-{number}"
