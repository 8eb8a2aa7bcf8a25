"""Python layers count in deciding whether a program is Python 2."""

import ast

import pytest
from legacy.launching import HEADRACE, launch, write

from headrace.legacy.python_layers import in_files, in_script

LAYER = """\
import caffe
class Source(caffe.Layer):
    def setup(self, bottom, top):
        top[0].reshape(1)
        {}
"""
NET = """
layer { name: "a" type: "Python" top: "a" python_param { module: "either" layer: "Source" } }
layer { name: "b" type: "Python" top: "b" python_param { module: 'other' layer: "Source" } }
"""


def project(folder, statement):
    solver = 'net: "net.prototxt" max_iter: 0 lr_policy: "fixed" snapshot_after_train: false'
    layers = {"either.py": LAYER.format("print(7 / 2)"), "other.py": LAYER.format(statement)}
    write(folder, {"net.prototxt": NET, "solver.prototxt": solver, **layers})


@pytest.mark.parametrize(
    ("statement", "command", "setting", "half"),
    [
        ("print 'old'", "train -solver solver.prototxt", "", "3"),
        ("xrange(2)", "time -iterations 1 -model net.prototxt", "", "3"),
        ("pass", "train_net solver.prototxt", "", "3.5"),
        ("pass", "train -solver solver.prototxt", "2", "3"),
    ],
)
def test_a_command_reads_every_layer_first(tmp_path, statement, command, setting, half):
    project(tmp_path, statement)
    status, output, log = launch(tmp_path, *HEADRACE, "caffe", *command.split(), HEADRACE_PYTHON=setting)
    assert (status, output.split()[:1]) == (0, [half]), log


def test_a_script_that_suits_either_python_goes_with_its_layers(tmp_path):
    project(tmp_path, "print 'old'")
    write(tmp_path, {"solve.py": "import caffe\ncaffe.SGDSolver('solver.prototxt')"})
    status, output, log = launch(tmp_path, *HEADRACE, "run", "solve.py")
    assert (status, output.split()) == (0, ["3", "old"]), log


def test_modules_are_found_through_solvers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    solver = """test_net: "net.prototxt" net: "solver" train_net: "absent" # module: "commented"
        net_param { layer { name: "#1" python_param { param_str: "module: 'quoted'" module: "a.b" } } }
        module: "no name" module: "class" module: "either" """
    write(tmp_path, {"net.prototxt": NET, "solver": solver, "weights.pt": b"PK\0 module: 'binary'"})
    assert in_files(["solver", "weights.pt", "."]) == ["a.b", "either", "other"]


@pytest.mark.parametrize(
    ("source", "arguments", "expected"),
    [
        ("caffe.SGDSolver('solver.prototxt')", [], ["either", "other"]),
        ("caffe.Net(options.net, caffe.TEST)", ["--net=net.prototxt"], ["either", "other"]),
        ("L.Python(module='a', layer='A'); L.Python(python_param={'module': 'b', 'layer': 'B'})", [], ["a", "b"]),
        ("warnings.filterwarnings('ignore', module='a'); 'absent.prototxt'", [], []),
    ],
)
def test_modules_are_found_from_a_script(tmp_path, monkeypatch, source, arguments, expected):
    monkeypatch.chdir(tmp_path)
    project(tmp_path, "pass")
    assert in_script(ast.parse(source), source.encode(), arguments, str(tmp_path)) == expected
