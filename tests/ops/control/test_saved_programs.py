"""Programs that the original saved give its results, and true gradients even where it does not."""

import gzip

import numpy as np
import pytest
from ops.control.saved_programs import PROGRAMS, RECORDED, inputs, run

from headrace import fluid
from headrace.execution import interpreting
from headrace.program.desc import VarType

GRADIENTS = ["x@GRAD", "w@GRAD"]
COMPILED = ["an_array_in_a_loop", "branches_in_a_loop", "rows_sent_two_ways", "a_recurrence_that_gives_sentences"]


def widen(main):
    for block in main.blocks:
        for var in block.vars.values():
            if var.type == VarType.LOD_TENSOR and var.dtype == VarType.FP32:
                var.desc.set_dtype(VarType.FP64)
        for op in block.ops:
            if op.has_attr("dtype") and op.attr("dtype") == VarType.FP32:
                op._set_attr("dtype", VarType.FP64)


def load(name, dtype="float64"):
    main = fluid.Program.parse_from_string(gzip.decompress((RECORDED / f"{name}.pb.gz").read_bytes()))
    if dtype == "float64":
        widen(main)
    lengths = PROGRAMS[name][1]
    return lambda arrays, fetches: run(fluid, main, arrays, lengths, fetches), inputs(lengths, dtype)


@pytest.mark.parametrize("name", PROGRAMS)
def test_results_are_the_originals(name):
    evaluate, arrays = load(name, "float32")
    with interpreting():
        [out] = evaluate(arrays, ["out"])
    with np.load(RECORDED / "results.npz") as expected:
        np.testing.assert_allclose(np.array(out), expected[name], rtol=1e-5, atol=1e-6, strict=True)
        assert out.lod() == [expected[key].tolist() for key in sorted(expected) if key.startswith(f"{name}/")]


@pytest.mark.parametrize("name", PROGRAMS)
def test_gradients_match_finite_differences(name):
    evaluate, arrays = load(name)
    with interpreting():
        for key, gradient in zip(arrays, evaluate(arrays, GRADIENTS)):
            step = 1e-6 * np.random.RandomState(0).normal(size=arrays[key].shape)
            up, down = (np.array(evaluate(arrays | {key: arrays[key] + each}, ["loss"])[0]) for each in (step, -step))
            np.testing.assert_allclose(2 * np.sum(np.array(gradient) * step), up - down, rtol=1e-6, err_msg=key)


@pytest.mark.parametrize("name", COMPILED)
def test_compiled_code_agrees(name):
    evaluate, arrays = load(name)
    with interpreting():
        expected = evaluate(arrays, ["out", *GRADIENTS])
    for actual, wanted in zip(evaluate(arrays, ["out", *GRADIENTS]), expected):
        np.testing.assert_allclose(np.array(actual), np.array(wanted), rtol=1e-10)
