import logging
import subprocess
import sys

import numpy as np
import pytest
from caffe.forks.opencv_nets import NETS, RECORDED, layer, observe, write_files

from headrace.caffe import readNetFromCaffe
from headrace.errors import ProgramError

X = np.array([[1, -2, 3]], "float32")
DENSE = layer("fc", "InnerProduct", "data", "inner_product_param { num_output: 2 }")
WEIGHTS = np.array([[1, 0, 0], [0, 1, 1]], "float32")


def read(*layers, **options):
    net = readNetFromCaffe("".join(['input: "data"\n', *layers]).encode(), **options)
    net.setInput(X)
    return net


@pytest.mark.parametrize("name", NETS)
def test_scripts_see_what_opencv_4_showed(name, tmp_path):
    write_files(name, tmp_path)
    recorded = {key: value for key, value in np.load(RECORDED).items() if key.startswith(name)}
    seen = observe(name, readNetFromCaffe, tmp_path)
    assert seen.keys() == recorded.keys()
    for key, expected in recorded.items():
        assert (seen[key].shape, seen[key].dtype) == (expected.shape, expected.dtype), key
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(seen[key], expected, atol=1e-5, err_msg=key)
        else:
            assert seen[key].tolist() == expected.tolist()


def test_arrays_are_never_shared():
    net, x = read(layer("same", "Dropout", "data")), X.copy()
    net.setInput(x)
    x[...] = 0
    first = net.forward()
    first += 1
    assert net.forward().tolist() == X.tolist()
    assert first.tolist() == (X + 1).tolist()


def test_blobs_can_be_supplied_and_changed():
    net = read(DENSE, layer("relu", "ReLU", "fc", top="fc"))
    with pytest.raises(ProgramError, match=r"<prototxt>:2: layer 'fc'.*has no weights"):
        net.forward()
    net.getLayer(net.getLayerId("fc")).blobs = [WEIGHTS]
    assert net.forward().tolist() == net.forward("fc").tolist() == [[1, 1]]
    net.setParam("fc", 0, -2 * net.getParam(1))
    assert [net.forward().tolist(), net.forward("fc").tolist()] == [[[0, 0]], [[-2, -2]]]
    net.getLayer("fc").blobs = [WEIGHTS, [[[[5, 6]]]]]
    assert net.forward("fc").tolist() == [[6, 7]]
    net.setInput(np.ones((1, 4)))
    with pytest.raises(ProgramError, match=r"layer 'fc'.*would need weights"):
        net.forward("fc")


def test_only_what_is_asked_for_runs(caplog):
    net = read('input: "other"', layer("abs", "AbsVal", "data"), layer("sum", "Eltwise", "abs other"))
    logger = logging.getLogger("caffe")
    logger.addHandler(caplog.handler)
    try:
        with caplog.at_level(logging.INFO, "caffe"):
            assert net.forward("abs").tolist() == [[1, 2, 3]]
            logger.info("afterwards")
    finally:
        logger.removeHandler(caplog.handler)
    assert set(caplog.messages) == {"afterwards"}
    assert net.getPerfProfile()[0] > 0
    with pytest.raises(ProgramError, match="the input 'other' has no value"):
        net.forward()


def test_a_net_for_training_predicts():
    text = """layer { type: "Data" top: "data" top: "label" include { phase: TRAIN } }
        layer { type: "AnnotatedData" top: "data" top: "label" include { phase: TEST } more_param { a { b: "}" } } }"""
    fields = 'param { odd: 1 } inner_product_param { num_output: 2 weight_filler { type: "odd" gain: [1, 2] } }'
    text += layer("fc", "InnerProduct", "data", fields) + layer("top1", "Accuracy", "fc label")
    text += layer("loss", "FocalLoss", "fc label", "focal_param { a: -1e-3 }") + layer("twice", "Power", "loss")
    net = readNetFromCaffe(bufferProto=np.frombuffer(text.encode(), np.uint8))
    assert net.getLayerNames() == ("fc",)
    net.getLayer("fc").blobs = [WEIGHTS]
    net.setInput(X)
    assert net.forward().tolist() == [[1, 1]]


def test_an_unknown_field_outside_the_parameters_warns():
    with pytest.warns(UserWarning, match=r"default_type \(line 2\), forward_type \(line 3\)"):
        net = read("default_type: FLOAT16\n", layer("abs", "AbsVal", "data", "forward_type: FLOAT16"))
    assert net.forward().tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: read(layer("a", "ReLU", "data", "\nrelu_param { cap: 6 }")), ":3: layer 'a'.*relu_param.cap"),
        (lambda: read(layer("a", "Python", "data", 'python_param { module: "os" layer: "A" }')), "runs no code"),
        (lambda: read(layer("a", "Odd", "data", "odd_param {}"), layer("b", "Odder", "a")), "(?s)Odd.*Odder"),
        (lambda: read(layer("a", "ReLU", "date")), "Unknown bottom blob 'date'"),
        (lambda: read(DENSE[:-4]), "never closed"),
        (lambda: read(), "defines no layers"),
        (lambda: readNetFromCaffe(b"\n\x03abc\x01", b"layer {}"), "may be swapped"),
        (lambda: readNetFromCaffe(3), "a path or bytes, got int"),
        (lambda: read(layer("a", "ReLU", "data", top="b")).forward("b"), "last written by the layer 'a'"),
        (lambda: read(DENSE).setInput(X, "image"), "no input 'image'"),
        (lambda: read(DENSE).setInput(None), "needs an array of numbers"),
        (lambda: read(DENSE).getParam("fc"), "has 0 blobs"),
    ],
)
def test_bad_input(act, message):
    with pytest.raises(ProgramError, match=message):
        act()


LIBRARY = """
import cv2

def read(*args):
    return cv2.dnn.readNet(*args)
"""

SCRIPT = """
import sys
sys.path.append("site-packages")
import cv2, library, numpy as np
from cv2.dnn import readNetFromCaffe

assert "headrace.caffe" not in sys.modules

class Doubled:
    def __init__(self, parameters, blobs):
        self.axis = parameters["axis"]
    def getMemoryShapes(self, shapes):
        return [[size * (1 + (at == self.axis)) for at, size in enumerate(shapes[0])]]
    def forward(self, inputs):
        return [np.concatenate(inputs * 2, self.axis)]

cv2.dnn_registerLayer("Crop", Doubled)
files = "net.prototxt", "net.caffemodel"
buffers = [np.fromfile(name, np.uint8) for name in files]
nets = readNetFromCaffe(*files), library.read(*files), library.read(*files[::-1]), library.read("caffe", *buffers[::-1])
for net in nets:
    net.setInput(np.ones((1, 3), "float32"))
    print(net.forward().tolist())
try:
    library.read("absent.onnx")
except cv2.error:
    print("theirs")
"""


def test_headrace_run_restores_the_importer(tmp_path):
    from headrace import caffe

    if hasattr(pytest.importorskip("cv2").dnn, "readNetFromCaffe"):
        pytest.skip("this OpenCV has its own")
    (definition := tmp_path / "net.prototxt").write_text('input: "data" input_shape { dim: [1, 3] }' + DENSE)
    net = caffe.Net(definition, caffe.TEST)
    net.params["fc"][0].data[...] = WEIGHTS
    net.save(tmp_path / "net.caffemodel")
    definition.write_text(definition.read_text() + layer("twice", "Crop", "fc", "crop_param { axis: 1 }"))
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "library.py").write_text(LIBRARY)
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "headrace", "run", "script.py"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert run.stdout.splitlines() == [*["[[1.0, 2.0, 1.0, 2.0]]"] * 4, "theirs"], run.stderr
    assert "Creating Layer" not in run.stderr
