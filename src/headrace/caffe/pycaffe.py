"""`caffe.pycaffe`: a second spelling of the classes."""

from headrace.caffe.nccl import NCCL
from headrace.caffe.net import Net
from headrace.caffe.settings import Timer
from headrace.caffe.solver import AdaDeltaSolver, AdaGradSolver, AdamSolver, NesterovSolver, RMSPropSolver, SGDSolver

__all__ = [
    "NCCL",
    "AdaDeltaSolver",
    "AdaGradSolver",
    "AdamSolver",
    "NesterovSolver",
    "Net",
    "RMSPropSolver",
    "SGDSolver",
    "Timer",
]
