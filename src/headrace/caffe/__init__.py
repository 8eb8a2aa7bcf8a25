"""The Python API of Caffe 1.0. Under `headrace run`, this is also `caffe`."""

from headrace.caffe import proto
from headrace.caffe.definitions import layer_type_list
from headrace.caffe.layer import Layer
from headrace.caffe.logs import init_log, log
from headrace.caffe.net import Net
from headrace.caffe.settings import (
    Timer,
    has_nccl,
    set_device,
    set_mode_cpu,
    set_mode_gpu,
    set_multiprocess,
    set_random_seed,
    set_solver_count,
    set_solver_rank,
    solver_count,
    solver_rank,
)
from headrace.caffe.solver import (
    AdaDeltaSolver,
    AdaGradSolver,
    AdamSolver,
    NesterovSolver,
    RMSPropSolver,
    SGDSolver,
    get_solver,
)
from headrace.program.caffe.schema import TEST, TRAIN

__version__ = "1.0.0"
