"""QuantizeTranspiler trains and freezes a model as the original does."""

import numpy as np
import pytest
from fluid.quantized_programs import METHODS, RECORDING, results

from headrace import fluid


@pytest.mark.parametrize("method", METHODS)
def test_training_and_freezing(method):
    ours, theirs = results(fluid, method), np.load(RECORDING)
    assert ours.pop("names").tolist() == theirs[f"{method}/names"].tolist()
    for key, values in ours.items():
        np.testing.assert_allclose(values, theirs[f"{method}/{key}"], rtol=1e-4, atol=1e-6, err_msg=key)


def test_weights_are_saved_as_bytes(executor, tmp_path):
    given = fluid.initializer.NumpyArrayInitializer(np.array([[0.5], [-2.0]], "float32"))
    out, program = fluid.layers.fc(fluid.data("x", [None, 2]), 1, param_attr=given), fluid.default_main_program()
    transpiler = fluid.contrib.QuantizeTranspiler()
    transpiler.training_transpile()
    executor.run(fluid.default_startup_program())
    transpiler.freeze_program(program, executor.place)
    transpiler.convert_to_int8(program, executor.place)
    fluid.io.save_inference_model(tmp_path, ["x"], [out], executor)
    with fluid.scope_guard(fluid.Scope()):
        fluid.io.load_inference_model(tmp_path, executor)
        codes = np.array(fluid.global_scope().find_var("fc_0.w_0.int8").get_tensor())
    assert (codes.dtype, codes.tolist()) == ("int8", [[32], [-127]])


def test_what_cannot_be_done_is_refused(executor):
    with pytest.raises(ValueError, match="quantize type must be one of"):
        fluid.contrib.QuantizeTranspiler(weight_quantize_type="channel")
    fluid.layers.fc(fluid.data("x", [None, 2]), 1)
    with pytest.raises(ValueError, match="cannot freeze the mul"):
        fluid.contrib.QuantizeTranspiler().freeze_program(fluid.default_main_program(), executor.place)
