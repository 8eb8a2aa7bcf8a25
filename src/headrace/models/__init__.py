"""The model library: `train` writes a run folder, and `Run` opens one."""

from headrace.models.runs import Run
from headrace.models.training import train

__all__ = ["Run", "train"]
