"""`convert --to fluid`, from ONNX."""

import os
import subprocess

import numpy as np
import pytest
from onnx_models import convolutional, encoder, expected, ids, normal, saved, sentences

import headrace
from headrace.cli import main
from headrace.conversion import convert
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.program.folders import read_program

IN_FLUID = """
import sys, numpy as np, paddle.fluid as fluid
for folder in sys.argv[1:]:
    with fluid.scope_guard(fluid.Scope()):
        executor = fluid.Executor(fluid.CPUPlace())
        program, _, fetches = fluid.io.load_inference_model(folder, executor)
        np.savez(folder + "/results.npz", *executor.run(program, dict(np.load(folder + "/feeds.npz")), fetches))
"""


def awkward(folder):
    """What Fluid has only in a narrower form."""
    text = """
    net (float[N, 2, 3, 1, 4] x, int64[N] counts) => (float[] sums, float[] y, float[] looped, float[] rounded) {
        sums = ReduceSum <keepdims = 0> (x, axes)
        top = ReduceMax <keepdims = 0> (x)
        products = MatMul (x, "w/0:a")
        is_low = Less (top, products)
        turned = Transpose <perm = [0, 1, 2, 4, 3]> (is_low)
        y = Where (turned, top, x)
        count = ReduceMax <keepdims = 0> (counts)
        looped = Loop (count, , sums) <body = step (int64 i, bool go, float[] old) => (bool go, float[] new) {
            part = Slice (old, start, end)
            new = Add (part, top)
        }>
        codes = QuantizeLinear (x, scale, zero)
        rounded = DequantizeLinear (codes, scale, zero)
    }"""
    numbers = {"axes": [1, 4], "start": [0], "end": [2**63 - 1], "scale": np.float32(0.01), "zero": np.int8(3)}
    return saved(folder, text, **numbers, **{"w/0:a": (3, 4, 2)})


MODELS = {
    convolutional: {"image": normal(2, 3, 13, 16)},
    encoder: sentences(3, 5),
    awkward: {"x": normal(2, 2, 3, 1, 4), "counts": ids(2, high=3) + 1},
}


def converted(build, folder):
    folder.mkdir(exist_ok=True)
    convert([path := build(folder)], "fluid", folder / "fluid")
    return folder / "fluid", expected(path, MODELS[build])


def assert_close(results, wanted):
    for actual, each in zip(results, wanted, strict=True):
        np.testing.assert_allclose(actual, each, rtol=1e-4, atol=2e-5, strict=True)


@pytest.mark.parametrize("build", MODELS)
def test_only_fluids_own_operators_are_left(tmp_path, build):
    folder, wanted = converted(build, tmp_path)
    blocks = read_program(folder / "__model__").blocks
    assert not [op.type for block in blocks for op in block.ops if op.type.startswith("headrace_")]
    with interpreting():
        assert_close(headrace.load(folder).run(MODELS[build]).values(), wanted)


@pytest.mark.skipif("FLUID_PYTHON" not in os.environ, reason="needs Fluid 1.8.5")
def test_the_original_runs_them(tmp_path):
    results = dict(converted(build, tmp_path / build.__name__) for build in MODELS)
    for folder, feeds in zip(results, MODELS.values()):
        np.savez(folder / "feeds.npz", **feeds)
    subprocess.run([os.environ["FLUID_PYTHON"], "-I", "-c", IN_FLUID, *results], check=True, timeout=120)
    for folder, wanted in results.items():
        assert_close(np.load(folder / "results.npz").values(), wanted)


def test_what_fluid_lacks_is_refused_by_name(tmp_path):
    text = """
    net (float[1, 1, 4, 4] x, int64[2, 2] n) => (float[] y, int64[] m) {
        [grow] y = Resize <mode = "cubic"> (x, , twice)
        [square] m = MatMul (n, n)
    }"""
    with pytest.raises(ProgramError) as raised:
        convert([saved(tmp_path, text, twice=np.float32([1, 1, 2, 2]))], "fluid", tmp_path / "fluid")
    assert "headrace_resample: Fluid has no such operator (node 'grow')" in str(raised.value)
    assert "matmul: Fluid has no kernel for int64 (node 'square')" in str(raised.value)
    assert not (tmp_path / "fluid").exists()


def quantized(monkeypatch, path, **feeds):
    np.savez(data := path.with_name("data.npz"), **feeds)
    folder = path.with_name("int8")
    monkeypatch.setattr("sys.argv", ["headrace", "quantize", str(path), "--data", str(data), "-o", str(folder)])
    with interpreting():
        main()
    return folder


def test_quantizing_writes_only_fluids_own_operators(tmp_path, monkeypatch):
    folder = quantized(monkeypatch, encoder(tmp_path), **MODELS[encoder])
    types = {op.type for op in read_program(folder / "__model__").blocks[0].ops}
    assert "dequantize_abs_max" in types and not [each for each in types if each.startswith("headrace_")]
    if "FLUID_PYTHON" in os.environ:
        np.savez(folder / "feeds.npz", **MODELS[encoder])
        subprocess.run([os.environ["FLUID_PYTHON"], "-I", "-c", IN_FLUID, folder], check=True, timeout=120)
        with interpreting():
            assert_close(np.load(folder / "results.npz").values(), headrace.load(folder).run(MODELS[encoder]).values())


def test_quantizing_warns_if_fluid_cannot_run_the_result(tmp_path, monkeypatch, capsys):
    text = """
    net (float[N, 1, 4, 4] x) => (float[] y) {
        large = Resize <mode = "cubic"> (x, , twice)
        y = Conv (large, w)
    }"""
    path = saved(tmp_path, text, twice=np.float32([1, 1, 2, 2]), w=(2, 1, 3, 3))
    assert headrace.load(quantized(monkeypatch, path, x=normal(2, 1, 4, 4))).outputs[0].shape == (-1, 2, 6, 6)
    assert "warning: only headrace can run the result" in capsys.readouterr().err
