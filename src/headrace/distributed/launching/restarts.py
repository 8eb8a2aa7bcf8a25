"""Starting a whole job again after a failure, and the variables by which its processes get their state back."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import rmtree

import platformdirs

from headrace.distributed.launching.supervisor import Ending
from headrace.distributed.settings import CHECKPOINT_DIR, RESTARTS, begin_attempt
from headrace.errors import ProgramError


def with_restarts(attempt: Callable[[], Ending], most: int) -> Ending:
    """The count is kept in the environment, where the processes read it and an attempt may correct it."""
    if most or RESTARTS not in os.environ:  # or else something outside does the restarting, and counts
        os.environ[RESTARTS] = "0"
    begin_attempt()
    while (ending := attempt()).cause and most:
        if (count := int(os.environ[RESTARTS])) >= most:
            say(f"gave up after {count} restart{'s' * (count != 1)}")
            break
        if not say(f"restart {count + 1} of {most}, because {ending.cause}"):
            break
        os.environ[RESTARTS] = str(count + 1)
        begin_attempt()
    return ending


def with_private_checkpoints(job: Callable[[], Ending]) -> Ending:
    """For a job that names no folder. The system's temporary one is often in memory."""
    with _new_folder(Path(platformdirs.user_state_dir("headrace"))) as folder:
        os.environ[CHECKPOINT_DIR] = str(folder)
        ending = job()
        if ending.status == 0:
            rmtree(folder, ignore_errors=True)
        return ending


@contextmanager
def _new_folder(parent: Path) -> Iterator[Path]:
    try:
        parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="checkpoints-", dir=parent))
    except OSError as error:
        raise ProgramError(
            f"cannot make a folder for checkpoints in {parent}: {error.strerror}\nhint: give --checkpoint-dir"
        ) from None
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()
        if folder.exists():
            say(f"to go on from the job's checkpoints, give --checkpoint-dir {folder}")


def say(text: str) -> bool:
    """Whether anyone is left to read it."""
    try:
        os.write(2, os.fsencode(f"headrace: {text}\n"))
    except OSError:
        return False
    return True
