"""A Trainer's checkpoints. Each folder `checkpoint_N` holds the variables, and the epoch and step that they follow."""

import os
from pathlib import Path

from headrace.errors import Origin, user_line
from headrace.files import new_folder, numbered, remove_tree, write_bytes
from headrace.fluid.executor import Executor
from headrace.fluid.framework import Program
from headrace.fluid.io.variables import PathName, as_path, load_persistables, save_persistables

_MODEL, _PROGRESS, _MARK = "__model__", "trainer_0", "_SUCCESS"


class CheckpointConfig:
    """Save after each step whose epoch and step are multiples of the intervals, by default in the working folder."""

    def __init__(
        self,
        checkpoint_dir: PathName | None = None,
        max_num_checkpoints: int = 3,
        epoch_interval: int = 1,
        step_interval: int = 10,
    ) -> None:
        if min(max_num_checkpoints, epoch_interval, step_interval) < 1:
            raise user_line().error("max_num_checkpoints, epoch_interval and step_interval must be at least 1")
        self.checkpoint_dir = os.getcwd() if checkpoint_dir is None else checkpoint_dir
        self.max_num_checkpoints = max_num_checkpoints
        self.epoch_interval, self.step_interval = epoch_interval, step_interval
        self.epoch_id = self.step_id = 0
        self.load_serial: int | None = None


def _numbered(config: CheckpointConfig) -> dict[int, Path]:
    """Oldest first, whoever made them."""
    return numbered(as_path(config.checkpoint_dir), "checkpoint_")


def _complete(config: CheckpointConfig) -> dict[int, Path]:
    return {serial: path for serial, path in _numbered(config).items() if (path / _MODEL / _MARK).is_file()}


def save_if_due(config: CheckpointConfig, program: Program, epoch: int, step: int) -> None:
    """From the global scope. The folder counts only when it is whole."""
    if epoch % config.epoch_interval or step % config.step_interval:
        return
    root = as_path(config.checkpoint_dir)
    with new_folder(root / f"checkpoint_{max(_numbered(config), default=-1) + 1}") as draft:
        save_persistables(Executor(), draft / _MODEL, program)
        write_bytes(draft / _PROGRESS / "epoch_id", b"%d" % epoch)
        write_bytes(draft / _PROGRESS / "step_id", b"%d" % step)
        write_bytes(draft / _MODEL / _MARK, b"")
    discard(config, keep=config.max_num_checkpoints)


def discard(config: CheckpointConfig, keep: int = 0) -> None:
    for path in list(_complete(config).values())[::-1][keep:]:
        (path / _MODEL / _MARK).unlink()  # first, so that half a folder is never taken for a checkpoint
        remove_tree(path)


def restore(config: CheckpointConfig, program: Program) -> tuple[int, int] | None:
    """Load the latest checkpoint, if there is one, into the global scope. Returns its epoch and step."""
    if not (complete := _complete(config)):
        return None
    folder = complete[serial := max(complete)]
    epoch, step = (_number_in(folder / _PROGRESS / name) for name in ("epoch_id", "step_id"))
    load_persistables(Executor(), folder / _MODEL, program)
    config.load_serial, config.epoch_id, config.step_id = serial, epoch, step
    return epoch, step


def _number_in(path: Path) -> int:
    try:
        return int(path.read_bytes().decode("utf-8-sig"))
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError):
        raise Origin(str(path)).error("the checkpoint is damaged: this file must hold a whole number") from None
