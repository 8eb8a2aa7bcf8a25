"""`caffe._caffe`: the names of the original's compiled module."""

# ruff: noqa: F401

from headrace.caffe.blobs import Blob, BlobVec
from headrace.caffe.definitions import layer_type_list
from headrace.caffe.layer import Layer
from headrace.caffe.logs import init_log, log
from headrace.caffe.nccl import NCCL
from headrace.caffe.net import Net
from headrace.caffe.parallel.places import (
    set_multiprocess,
    set_solver_count,
    set_solver_rank,
    solver_count,
    solver_rank,
)
from headrace.caffe.settings import (
    Timer,
    has_nccl,
    set_device,
    set_mode_cpu,
    set_mode_gpu,
    set_random_seed,
)
from headrace.caffe.solver import (
    AdaDeltaSolver,
    AdaGradSolver,
    AdamSolver,
    NesterovSolver,
    RMSPropSolver,
    SGDSolver,
    Solver,
    get_solver,
)
from headrace.program.caffe.schema import pb

__version__ = "1.0.0"

LayerParameter, SolverParameter = pb.LayerParameter, pb.SolverParameter

# What is a vector of C++ in the original is a list here.
BoolVec = DtypeVec = IntVec = LayerVec = NetVec = RawBlobVec = StringVec = list
