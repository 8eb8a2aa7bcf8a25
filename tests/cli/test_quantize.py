import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from legacy.launching import launch

import headrace
from headrace import caffe, fluid
from headrace.cli import main
from headrace.conversion import convert
from headrace.execution import interpreting
from headrace.fluid import layers
from headrace.inference import Port
from headrace.inference.quantizing import DataFiles

IMAGES = np.random.default_rng(0).normal(size=(11, 2, 4, 4)).astype("float32")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs in a folder that has `model` and `images.npy`."""
    monkeypatch.chdir(tmp_path)
    program, startup, executor = fluid.Program(), fluid.Program(), fluid.Executor()
    startup.random_seed = program.random_seed = 1
    with fluid.program_guard(program, startup), fluid.scope_guard(fluid.Scope()), fluid.unique_name.guard():
        x = layers.batch_norm(layers.conv2d(fluid.data("x", [None, 2, 4, 4]), 4, 3, padding=1), act="relu")
        out = layers.fc(layers.conv2d(x, 4, 3, groups=4), 3)
        executor.run(startup)
        fluid.io.save_inference_model("model", ["x"], [out], executor)
    np.save("images.npy", IMAGES)

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["headrace", "quantize", *arguments.split()])
        main()
        return capsys.readouterr().out

    return run


@pytest.fixture
def interpreted():
    with interpreting():
        yield


def error_of(*paths):
    found, exact = headrace.load(paths[-1])(IMAGES), headrace.load(*paths[:-1])(IMAGES)
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def test_it_reports_what_it_did(command, interpreted):
    lines = command("model --data images.npy -o 新/int8").splitlines()
    assert [" ".join(line.split()) for line in lines[:4]] == [
        "Quantized 2 of 3 layers:",
        "conv2d_0.w_0 conv2d int8",
        "conv2d_1.w_0 conv2d left: depthwise",
        "fc_0.w_0 mul int8",
    ]
    assert 0 < (error := error_of("model", "新/int8")) < 0.02
    assert f"relative error {error:.2%}" in lines[6] and lines[6].endswith(" of 11")
    assert Path("model/conv2d_0.w_0").stat().st_size - Path("新/int8/conv2d_0.w_0.int8").stat().st_size == 3 * 72
    assert "Quantized 1 of 3" in command(
        "model --data images.npy -o other --depthwise --skip mul conv2d_0* --method kl"
    )


def test_a_caffe_net(command, interpreted):
    Path("net.prototxt").write_text(
        """input: "data" input_shape { dim: 1 dim: 2 dim: 4 dim: 4 }
        layer { name: "c" type: "Convolution" bottom: "data" top: "c"
                convolution_param { num_output: 3 kernel_size: 3 weight_filler { type: "xavier" } } }
        layer { name: "r" type: "ReLU" bottom: "c" top: "c" }
        layer { name: "ip" type: "InnerProduct" bottom: "c" top: "ip"
                inner_product_param { num_output: 5 weight_filler { type: "xavier" } } }"""
    )
    caffe.set_random_seed(1)
    caffe.Net("net.prototxt", caffe.TEST).save("net.caffemodel")
    assert "Quantized 2 of 2" in command("net.prototxt net.caffemodel --data images.npy -o int8")
    assert 0 < error_of("net.prototxt", "int8") < 0.02


def test_a_caffe_net_in_onnx_keeps_its_free_sizes(command, interpreted):
    Path("net.prototxt").write_text(
        """input: "data" input_shape { dim: 1 dim: 2 dim: 4 dim: 4 }
        layer { name: "c" type: "Convolution" bottom: "data" top: "c"
                convolution_param { num_output: 3 kernel_size: 3 weight_filler { type: "xavier" } } }"""
    )
    caffe.Net("net.prototxt", caffe.TEST).save("net.caffemodel")
    command("net.prototxt --data images.npy -o int8.onnx")
    assert headrace.load("int8.onnx").inputs[0].shape == (-1, 2, -1, -1)


def test_the_model_is_never_written_over(command, interpreted):
    convert([Path("model")], "onnx", path := Path("float.onnx"))
    before = path.read_bytes()
    with pytest.raises(SystemExit, match="is a file of the model that is being read"):
        command("float.onnx --data images.npy -o model/../float.onnx")
    with pytest.raises(ValueError, match="is a file of the model that is being read"):
        convert([Path("model")], "onnx", Path("model/__model__"))
    assert path.read_bytes() == before


def test_an_onnx_model(command, interpreted):
    pytest.importorskip("onnx")
    convert([Path("model")], "onnx", Path("float.onnx"))
    assert "Quantized 2 of 3" in command("float.onnx --data images.npy -o int8")
    assert 0 < error_of("float.onnx", "int8") < 0.02


def test_onnx_runtime_runs_the_result(command, interpreted):
    runtime = pytest.importorskip("onnxruntime")
    for output in ("int8", "int8.onnx"):
        command(f"model --data images.npy -o {output}")
    [found] = runtime.InferenceSession("int8.onnx").run(None, {"x": IMAGES})
    np.testing.assert_allclose(found, headrace.load("int8")(IMAGES), atol=1e-5)


@pytest.mark.skipif("FLUID_PYTHON" not in os.environ, reason="needs Fluid 1.8.5")
def test_the_original_runs_the_result(command, interpreted):
    command("model --data images.npy -o int8 --depthwise")
    script = """if True:
        import numpy as np, paddle.fluid as fluid
        executor = fluid.Executor(fluid.CPUPlace())
        program, _, fetches = fluid.io.load_inference_model("int8", executor)
        predictor = fluid.core.create_paddle_predictor(fluid.core.AnalysisConfig("int8"))
        [predicted] = predictor.run([fluid.core.PaddleTensor(np.load("images.npy"))])
        np.save("theirs.npy", executor.run(program, {"x": np.load("images.npy")}, fetches) + [predicted.as_ndarray()])
    """
    subprocess.run([os.environ["FLUID_PYTHON"], "-c", script], check=True, timeout=120)
    np.testing.assert_allclose(np.load("theirs.npy"), [headrace.load("int8")(IMAGES)] * 2, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--data absent.npy -o out", "absent.npy: there is no such file"),
        ("--data model -o out", "model: holds no .npy or .npz file"),
        ("--data model/__model__ -o out", "__model__: this is not an .npy or .npz file"),
        ("--data pickled.npy -o out", "pickled objects are never read"),
        ("--data cut.npy -o out", "cut.npy: .* damaged"),
        ("--data text.npy -o out", "text.npy: x must be an array of float32, got <U1"),
        ("--data two.npz -o out", "two.npz: has no array called x"),
        ("--data none.npy -o out", "no data to calibrate with"),
        ("--data images.npy -o model", "not an empty folder"),
        ("--data images.npy -o out --method best", "must be one of"),
        ("--data images.npy -o out --skip conv", "no layer to skip matches 'conv'"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(command, interpreted, arguments, message):
    np.save("pickled.npy", np.array([{}]))
    np.save("text.npy", ["a"])
    np.save("none.npy", IMAGES[:0])
    np.savez("two.npz", a=IMAGES, b=IMAGES)
    Path("cut.npy").write_bytes(Path("images.npy").read_bytes()[:-1])
    with pytest.raises(SystemExit, match=message):
        command(f"model {arguments}")
    assert not Path("out").exists()


@pytest.mark.usefixtures("command")
def test_an_error_does_not_blame_the_commands_own_script(tmp_path):
    script = Path(sys.executable).with_name("headrace")
    status, _, errors = launch(tmp_path, script, "quantize", "model", "--data", "images.npy", "-o", "out", "--method=x")
    assert status == 1 and errors.startswith("headrace quantize: the method must be")


def port(name, *shape, dtype="float32", lod_level=0):
    return Port(name, np.dtype(dtype), shape, lod_level)


def test_files_are_cut_into_batches(tmp_path):
    np.save(tmp_path / "a.npy", IMAGES)
    np.save(tmp_path / "b.npy", IMAGES[0])
    np.savez_compressed(tmp_path / "c.npz", x=IMAGES[:5], labels=np.arange(5))

    def sizes(path, first, batch_size=None):
        return [len(batch["x"]) for batch in DataFiles([path], [port("x", first, 2, 4, 4)], batch_size)]

    assert (sizes(tmp_path, -1), sizes(tmp_path, -1, 0)) == ([8, 3, 1, 5], [11, 1, 5])
    assert sizes(tmp_path / "a.npy", 4) == [4, 4]
    with pytest.raises(ValueError, match="has 1 samples, and the model takes batches of 4"):
        sizes(tmp_path, 4)


@pytest.mark.parametrize("shape", [(), (1,)])
def test_every_batch_gets_a_scalar(tmp_path, shape):
    np.savez(tmp_path / "a.npz", x=IMAGES, heat=2.0)
    batches = DataFiles([tmp_path], [port("x", -1, 2, 4, 4), port("heat", *shape)], 8)
    assert [(len(batch["x"]), batch["heat"].shape) for batch in batches] == [(8, shape), (3, shape)]


def test_sequences_are_cut_whole(tmp_path):
    arrays = {"w": range(6), "w.offsets": [0, 1, 1, 4, 6], "w.offsets.offsets": [0, 1, 2, 4], "n": [7, 8, 9]}
    for name, values in arrays.items():
        np.save(tmp_path / f"{name}.npy", values)
    files = DataFiles([tmp_path], [port("w", -1, 1, dtype="int64", lod_level=2), port("n", -1, 1)], 2)
    _, last = files
    assert (last["n"].tolist(), last["w"].rows.tolist()) == ([[9]], [[1], [2], [3], [4], [5]])
    assert [level.tolist() for level in last["w"].levels] == [[0, 2], [0, 3, 5]]
    np.save(tmp_path / "n.npy", [7, 8])
    with pytest.raises(ValueError, match="different numbers of samples"):
        list(files)
    np.save(tmp_path / "w.offsets.npy", [0, 2, 1, 4, 6])
    with pytest.raises(ValueError, match=r"w\.offsets must be a vector of integers that rise from 0 to 6"):
        list(files)


@pytest.mark.parametrize("tuning_steps", [0, pytest.param(40, marks=pytest.mark.slow)])
def test_a_classifier_of_digits_loses_under_a_point(command, tmp_path, tuning_steps):
    digits = pytest.importorskip("sklearn.datasets").load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images, labels = digits.images[order, None].astype("float32") / 16, digits.target[order, None]
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "quantization.py"))
    benchmark["save_models"](tmp_path, {"image": images[:1000], "label": labels[:1000]}, [16], 400, tuning_steps)
    np.save("digits.npy", images[:128])
    with interpreting():
        command("float --data digits.npy -o calibrated --batch-size 128")
    exact, rounded = (
        np.mean(benchmark["scores"](folder, images[1000:]).argmax(1) == labels[1000:, 0])
        for folder in ("float", "aware" if tuning_steps else "calibrated")
    )
    assert exact > 0.95 and rounded > exact - 0.01
