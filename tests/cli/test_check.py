import os
import re
import shutil
from importlib.machinery import EXTENSION_SUFFIXES

import pytest
from fluid.programs import RECORDED
from legacy.launching import HEADRACE, launch, write

from headrace import fluid
from headrace.cli.checking import reports

GOOD = """
    import paddle, paddle.fluid as fluid
    import paddle.fluid.layers as layers
    from paddle.fluid.layers.nn import *
    from paddle.batch import batch
    from . import paddle as own

    def resnet(x, layers=50, **options):
        own.nn, layers.anything
        return fc(fluid.layers.dropout(input=x, dropout_prob=0.5), 3, **options)

    def stack(x):
        fluid = []
        fluid.append([layers.count for layers in x])

    paddle.enable_static()
    exe = fluid.Executor(fluid.CPUPlace())
    exe.run(fluid.default_main_program().clone(for_test=True), fetch_list=[exe.place, paddle.__version__.split])
    open("ran", "w")
"""

# A line ends with what must be said of it.
BAD = """
    import paddle.fluid as F
    from paddle.fluid import layers as L, absent  # paddle.fluid.absent is not provided
    from paddle.fluid.dygraph import Linear  # imperative mode
    import paddle.v2 as v2  # the v2 API
    import paddle
    try:
        from headrace import fluid
    except ImportError:
        fluid = None
    dense = L.fc

    class Net(F.dygraph.Layer):  # imperative mode
        def build(self, x, block):
            y = dense(x, 3, use_mkldnn=True)  # paddle.fluid.layers.fc: .*'use_mkldnn'
            y.numpy()  # paddle.fluid.Variable.numpy belongs to imperative
            block.append_op(type="made_up")  # made_up: headrace does not have this operator
            return Linear(1, 2), y  # imperative mode

    paddle.nn.functional.relu  # the Paddle 2 API.*: use the static graphs
    fluid.layers.nn.made_up(1)  # paddle.fluid.layers.nn.made_up is not provided
    F.CPUPlace(0)  # too many positional arguments
    exe = F.Executor()
    exe.run(fetches=[])  # Executor.run: .*'fetches'
    F.AsyncExecutor  # train_from_dataset
"""


def problems(path):
    return [line for report in reports([path]).values() for line in report.problems]


def assert_matches(found, patterns):
    assert len(found) == len(patterns) and all(map(re.search, patterns, found)), found


def test_each_problem_is_listed_at_its_line(tmp_path):
    write(tmp_path, {"bad.py": BAD})
    remarks = enumerate((line.partition("  # ")[2] for line in BAD.splitlines()), start=1)
    assert_matches(problems(tmp_path / "bad.py"), [rf"bad\.py:{line}: .*{text}" for line, text in remarks if text])


def test_the_live_api_decides(tmp_path, monkeypatch):
    write(tmp_path, {"new.py": "from paddle.fluid.layers import made_up\nmade_up(size=1)"})
    monkeypatch.setattr(fluid.layers, "made_up", lambda size: None, raising=False)
    assert problems(tmp_path) == []


def test_the_command_runs_nothing_and_sets_its_status(tmp_path):
    write(tmp_path, {"good.py": GOOD, "项目/旧.py": b"\xef\xbb\xbfimport paddle\r\n\r\nprint 'old' +\r\n"})
    assert launch(tmp_path, *HEADRACE, "check", "good.py") == (0, "0 problems in 1 file\n", "")
    status, output, errors = launch(tmp_path, *HEADRACE, "check", ".")
    assert (status, errors) == (1, "") and not (tmp_path / "ran").exists()
    assert_matches(output.splitlines(), [r"^项目/旧\.py:3: does not parse", "^1 problem in 2 files$"])
    status, _, errors = launch(tmp_path, *HEADRACE, "check", "absent")
    assert status == 2 and "absent does not exist" in errors


def test_a_script_brings_in_the_modules_beside_it(tmp_path):
    sources = {
        "train.py": "import train, os\nfrom nets import resnet",
        "nets/__init__.py": "",
        "nets/resnet.py": "from .blocks import conv\nfrom .. import nms",
        "nets/blocks.py": "import paddle.nn",
        "nms.pyx": "",
        "unused.py": "import paddle.v2",
    }
    write(tmp_path, sources)
    assert_matches(sorted(problems(tmp_path / "train.py")), [r"blocks\.py:1: .*Paddle 2", r"nms\.pyx: .*not built"])


def test_a_folder_with_extensions_and_odd_files(tmp_path):
    sources = {
        "a.pyx": "",
        "a.c": "PyInit_a(void)",
        "b.cpp": "\nPYBIND11_MODULE(fast, m) {}",
        "built.pyx": "",
        f"built{EXTENSION_SUFFIXES[0]}": "",
        "helper.c": "int f();",
        "old.cpython-27m-x86_64-linux-gnu.so": "",
        "op.cc": "REGISTER_OPERATOR(relu2, Op);",
        "binary.py": b"\0\xff",
        "LICENSE": "\nno model",
        "env/pyvenv.cfg": "",
        "env/old.py": "print 1",
        ".hidden/old.py": "print 1",
    }
    write(tmp_path, sources)
    os.mkfifo(tmp_path / "pipe.py")
    expected = [
        r"a\.pyx: .*module a ",
        r"b\.cpp:2: .*module fast ",
        r"binary\.py.*parse",
        "module old ",
        r"op\.cc:1: relu2",
    ]
    assert_matches(sorted(problems(tmp_path)), expected)


def test_the_originals_models_pass():
    found = {path: x.problems for path, x in reports([RECORDED / "saved", RECORDED / "checkpoint"]).items()}
    assert {path.name for path in found} == {"__model__", "model", "job.pdmodel", "job.pdparams", "job.pdopt"}
    assert not any(found.values())


@pytest.mark.parametrize("given", ["", "__model__"])
def test_a_models_problems_are_all_listed(tmp_path, given):
    path = shutil.copytree(RECORDED / "saved" / "split", tmp_path / "model") / "__model__"
    program = fluid.Program.parse_from_string(path.read_bytes())
    ops = program.global_block().ops
    ops[1]._set_attr("fuse_relu", True)
    ops[2].desc.set_type("made_up")
    ops[3].desc.set_type("save")
    path.write_bytes(program.desc.serialize_to_string())
    os.truncate(path.with_name("fc_0.w_0"), 30)
    expected = ["operator 1: conv2d: .*fuse_relu", "operator 2: made_up", "operator 3: save: .*files", "w_0: .*cut off"]
    assert_matches(problems(path.parent / given), expected)
    os.truncate(path, 100)
    assert_matches(problems(path.parent / given), ["__model__: .*cut off"])


CAFFE_SCRIPT = """
    import caffe, caffe.io
    from caffe import layers as L, params as P
    from caffe.proto import caffe_pb2
    import caffe.absent  # caffe.absent is not provided
    net = caffe.Net("deploy.prototxt", "w.caffemodel", caffe.TEST)
    net.forward(data=net.blobs["data"].data, end="fc")
    net.copy_from("w.caffemodel", strict=False)  # caffe.Net.copy_from: .*'strict'
    spec = caffe.NetSpec()
    spec.pool = L.Pooling(spec.data, pool=P.Pooling.MAX)
    caffe_pb2.SolverParameter(base_lr=1).test_iter.append(1)
    caffe_pb2.MadeUp()  # caffe_pb2.MadeUp is not provided
"""

NET = """
    name: "layer { odd: 1 }"
    layer { name: "a" type: "Data" top: "a" data_param { source: "absent" } }
    layer { name: "b" type: "Python" bottom: "a" top: "b" python_param { module: "leaves_a_mark" layer: "L" } }
    layer { name: "c" type: "Novel" include { phase: TRAIN }  # layer 'c' .Novel.: headrace has no layer
      novel_param: { inner { size: [1, 2] } } }  # LayerParameter has no field novel_param$
    layer { name: "d" type: "Pooling" loss_weight: [1, inf] param [{ lr_mult: -1e-3 }]
      pooling_param < kernal_size: 2,  # PoolingParameter has no field kernal_size: did you mean kernel_size
        pool: MEDIAN > }  # PoolingParameter.pool has no value MEDIAN
"""

SOLVER = """
    net: "absent.prototxt" base_lr: 0.1
    warmup_iter: 5  # SolverParameter has no field warmup_iter
"""


@pytest.mark.parametrize(("name", "text"), [("a.py", CAFFE_SCRIPT), ("a.prototxt", NET), ("b.prototxt", SOLVER)])
def test_caffes_problems_are_listed_at_their_lines(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    write(tmp_path, {name: text, "leaves_a_mark.py": "open('mark', 'w')", "labels.prototxt": "item { label: 1 }"})
    remarks = enumerate((line.partition("  # ")[2] for line in text.splitlines()), start=1)
    found = problems(tmp_path / name)
    assert_matches(found, [rf"{name}:{line}: .*{remark}" for line, remark in remarks if remark])
    assert found == problems(tmp_path) and not (tmp_path / "mark").exists()


def test_a_prototxt_that_does_not_parse_is_one_problem(tmp_path):
    write(tmp_path, {"cut.prototxt": 'layer {\n name: "a"', "odd.prototxt": b"\0\1", "typo.prototxt": "base_lr: x"})
    assert_matches(problems(tmp_path), [r"cut\.prototxt.*cut off", r"odd\.prototxt: .*not UTF-8", r"typo\.prototxt:1"])


@pytest.mark.parametrize("name", ["deploy.prototxt.txt", "DEPLOY.PROTOTXT"])
def test_a_prototxt_is_known_by_its_other_names(name, tmp_path):
    write(tmp_path, {name: 'layer { type: "Novel" }'})
    for given in (tmp_path, tmp_path / name):
        assert_matches(problems(given), [f"{name}:1: .*no layer of this type"])


def test_pycaffes_own_extension_need_not_be_built(tmp_path):
    write(tmp_path, {"_caffe.cpp": "BOOST_PYTHON_MODULE(_caffe) {}", "own.cpp": "BOOST_PYTHON_MODULE(own) {}"})
    assert_matches(problems(tmp_path), [r"own\.cpp:1: .*not built"])
