"""Small aids for training scripts."""

from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.utils.plot import Ploter

__all__ = ["Ploter"]

__getattr__ = missing_names("paddle.utils")
