import copy
import pickle

import pytest
from google.protobuf import text_format
from legacy.launching import run_script

from headrace import caffe
from headrace.caffe.proto import caffe_pb2
from headrace.errors import ProgramError

SCRIPT = """
import pickle, sys
import caffe, caffe.io, caffe.draw, caffe.classifier, caffe.detector, caffe.net_spec
import caffe.proto.caffe_pb2 as pb2
from caffe import layers as L, params as P
from caffe._caffe import Blob, Net, __version__
from caffe.coord_map import crop
from caffe.proto.caffe_pb2 import *
from caffe.pycaffe import SGDSolver

assert Net is caffe.Net and SGDSolver is caffe.SGDSolver and pb2.Datum is Datum and __version__ == "1.0.0"
assert L.Pooling(pool=P.Pooling.AVE).to_proto().layer[0].pooling_param.pool == PoolingParameter.AVE == TEST
assert pickle.loads(b"ccaffe.proto.caffe_pb2\\nDatum\\n.") is Datum  # as the original's pickles name it
print(sorted({"skimage", "scipy", "pydot", "PIL", "cv2", "h5py", "lmdb", "plyvel"} & set(sys.modules)))
"""


def test_scripts_import_every_spelling_and_no_optional_library(tmp_path):
    assert run_script(tmp_path, SCRIPT) == ["[]"]


def test_messages_behave_as_generated_ones_do():
    solver = text_format.Merge("solver_mode: CPU net_param { state { phase: TEST } }", caffe_pb2.SolverParameter())
    assert solver.solver_mode == solver.CPU == caffe_pb2.SolverParameter.SolverMode.Value("CPU")
    assert solver.net_param.state.phase == caffe_pb2.TEST == caffe_pb2.Phase.TEST
    assert caffe_pb2.V1LayerParameter.LayerType.Name(caffe_pb2.V1LayerParameter.RELU) == "RELU"
    assert pickle.loads(pickle.dumps(solver)) == copy.deepcopy(solver) == solver


def test_nccl_needs_a_solver_and_a_uid():
    with pytest.raises(ProgramError, match=r"caffe\.NCCL takes a solver, and a uid"):
        caffe.NCCL(None, b"")
