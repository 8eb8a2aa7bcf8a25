"""The Python API of Caffe 1.0. Under `headrace run`, this is also `caffe`."""

from headrace.caffe import _caffe, classifier, coord_map, detector, draw, io, net_spec, proto, pycaffe
from headrace.caffe._caffe import __version__
from headrace.caffe.classifier import Classifier
from headrace.caffe.definitions import layer_type_list
from headrace.caffe.detector import Detector
from headrace.caffe.dnn import readNetFromCaffe
from headrace.caffe.layer import Layer
from headrace.caffe.logs import init_log, log
from headrace.caffe.nccl import NCCL
from headrace.caffe.net import Net
from headrace.caffe.net_spec import NetSpec, layers, params, to_proto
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
    get_solver,
)
from headrace.program.caffe.schema import TEST, TRAIN
