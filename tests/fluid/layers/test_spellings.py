"""The modules of `fluid.layers` that scripts import from, and the helpers that they hold."""

import importlib

import pytest

from headrace import fluid
from headrace.fluid import layers
from headrace.fluid.layers import layer_function_generator, utils


@pytest.mark.parametrize(
    "path",
    [
        *("nn.crop", "nn.dynamic_gru", "tensor.argsort", "ops.acos", "control_flow.less_than", "loss.cross_entropy"),
        *("metric_op.accuracy", "sequence_lod.sequence_pool", "rnn.GRUCell", "detection.reshape"),
        *("distributions.Normal", "math_op_patch.monkey_patch_variable"),
    ],
)
def test_a_layer_is_found_in_fluids_module(path):
    module, name = path.split(".")
    assert getattr(importlib.import_module(f"headrace.fluid.layers.{module}"), name) is getattr(layers, name)


def test_what_fluids_modules_import_is_found_in_them():
    from headrace.fluid.layers.control_flow import Variable
    from headrace.fluid.layers.nn import LayerHelper, ParamAttr

    assert (Variable, LayerHelper, ParamAttr) == (fluid.Variable, fluid.layer_helper.LayerHelper, fluid.ParamAttr)
    assert layers.nn.utils is utils


def test_utils():
    assert utils.convert_to_list(3, 2, "stride") == [3, 3]
    assert utils.convert_to_list((1, 2.5), 2, "stride") == [1, 2.5]
    assert utils.convert_to_list(0.5, 1, "rate", float) == [0.5]
    nest = [object(), {"key": [object()]}]
    copied = utils.copy_mutable_vars(nest)
    assert copied == nest and copied[1]["key"] is not nest[1]["key"]
    assert utils.hold_mutable_vars(nest) and not utils.hold_mutable_vars(nest[:1])


def test_a_program_that_asks_for_places_runs_and_saves(executor):
    places, out = layers.device.get_places(4, "CPU"), layers.ones([1], "float32")
    copy = fluid.Program.parse_from_string(fluid.default_main_program().desc.serialize_to_string())
    assert places.name == "get_places_0.out_0" and executor.run(copy, fetch_list=[out.name]) == [1]


def test_decorators_keep_the_function():
    @layer_function_generator.deprecated
    @layer_function_generator.templatedoc()
    @layer_function_generator.autodoc("Doubles.")
    def doubled(x):
        return 2 * x

    with pytest.warns(DeprecationWarning, match="doubled is deprecated"):
        assert (doubled(2), doubled.__doc__) == (4, "Doubles.")
