"""Where and how often a launcher or a cluster job has asked for checkpoints."""

import multiprocessing
import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from headrace.distributed.intervals import Interval, parse_interval
from headrace.distributed.job import current_job
from headrace.distributed.settings import CHECKPOINT_EVERY, checkpoint_dir
from headrace.files import as_path

_models: Iterator[int] = count(1)


def folder() -> str:
    """Empty if none is asked for."""
    return checkpoint_dir()


def interval() -> Interval:
    return parse_interval(os.environ.get(CHECKPOINT_EVERY, "").strip() or "10m")


def next_model() -> int:
    """A script may train several, which are known by their order."""
    return next(_models)


def folder_for_model(number: int, is_alone: bool) -> Path:
    """A job's processes may each train alone, and so may their children, which are known by their order too."""
    path, job = as_path(folder()), current_job()
    if is_alone and job.trainers > 1:
        path /= f"process-{job.index}"
    for child in multiprocessing.current_process()._identity if is_alone else ():
        path /= f"child-{child}"
    return path if number == 1 else path / f"model-{number}"
