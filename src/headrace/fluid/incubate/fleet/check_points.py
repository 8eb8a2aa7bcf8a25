"""The collective fleet's checkpoints, in Fluid's layout: numbered folders of the variables and the epoch."""

import json
import operator
from pathlib import Path

from headrace.errors import Origin, user_line
from headrace.files import PathName, new_folder, numbered, remove_tree, write_bytes
from headrace.fluid import io
from headrace.fluid.executor import Executor
from headrace.fluid.framework import Program
from headrace.fluid.paddle.distributed.fs_wrapper import BDFS, FS, LocalFS

_PREFIX, _VARIABLES, _STATUS = "__paddle_fleet_checkpoint__.", "_paddle_fleet_param__", "fleet_train_status"


class TrainStatus:
    """The last epoch that was finished."""

    def __init__(self, epoch_no: int = -1) -> None:
        self._epoch_no = epoch_no

    def next(self) -> int:
        return self._epoch_no + 1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TrainStatus) and self._epoch_no == other._epoch_no


def located(path: PathName, fs: FS) -> Path:
    if not isinstance(fs, LocalFS | BDFS):
        hint = "register any other file system with fsspec, and give its URL as the path"
        raise user_line().error(f"fs must be a LocalFS or a BDFS, got {type(fs).__name__}", hint)
    return fs._path(path)


def _complete(root: Path) -> dict[int, Path]:
    return {number: folder for number, folder in numbered(root, _PREFIX).items() if (folder / _STATUS).is_file()}


def save(root: Path, program: Program, status: TrainStatus) -> None:
    if not isinstance(status, TrainStatus):
        raise TypeError(f"{user_line()}: train_status must be a TrainStatus, got {type(status).__name__}")
    text = json.dumps({"epoch_no": operator.index(status._epoch_no)})
    with new_folder(root / f"{_PREFIX}{max(numbered(root, _PREFIX), default=-1) + 1}") as folder:
        io.save_persistables(Executor(), folder, program, _VARIABLES)
        write_bytes(folder / _STATUS, text.encode())


def load(root: Path, program: Program) -> TrainStatus | None:
    if not (complete := _complete(root)):
        return None
    file = complete[max(complete)] / _STATUS
    try:
        epoch = operator.index(json.loads(file.read_bytes())["epoch_no"])
    except (ValueError, KeyError, TypeError):
        raise Origin(str(file)).error("the checkpoint is damaged: this file must give its epoch_no") from None
    io.load_persistables(Executor(), file.parent, program, _VARIABLES)
    return TrainStatus(epoch)


def clean(root: Path, keep: int) -> None:
    """Unfinished folders go too, unless they are later than those that are kept, and so may be in the making."""
    oldest_kept = min(list(_complete(root))[-keep:], default=0)
    for number, folder in numbered(root, _PREFIX).items():
        if number < oldest_kept and folder.is_dir():
            (folder / _STATUS).unlink(missing_ok=True)  # first, so that half a folder is never taken for a checkpoint
            remove_tree(folder)
