import numpy as np
import pytest
from fluid.programs import RECORDED, regression

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import core, flags, framework, layers

X = np.array([[-1, 2]], "float32")


@pytest.fixture(autouse=True)
def on_the_interpreter():
    with interpreting():
        yield


def test_a_block_is_edited_through_its_description(executor):
    y = layers.relu(fluid.data("x", [None, 2]))
    block = y.block
    block.desc.var(b"doubled")
    scale = core.OpDesc()
    scale.set_type("scale")
    scale.set_input("X", ["x"])
    scale.set_output("Out", ["doubled"])
    scale._set_attr("scale", -2.0)
    added = block.desc._prepend_op()
    added.copy_from(scale)
    added.check_attrs()
    added.infer_shape(block.desc)
    assert block.var("doubled").shape == (-1, 2) and block.ops[0].attr("bias") == 0
    assert executor.run(feed={"x": X}, fetch_list=[y])[0].tolist() == [[0, 2]]
    block.ops[1]._rename_input("x", "doubled")
    framework.Operator(block, block.desc.append_op(), "square", {"X": y}, {"Out": block.create_var(name="z")})
    block.desc._rename_var(b"z", b"result")
    assert executor.run(feed={"x": X}, fetch_list=["result"])[0].tolist() == [[4, 0]]
    assert [op.type for op in block._slice_ops(1, 3)] == ["relu", "square"]


def test_descriptions_can_be_made_directly(executor):
    y = layers.relu(fluid.data("x", [None, 2]))
    desc = core.ProgramDesc(y.block.program.desc.serialize_to_string())
    copy = fluid.Program()
    copy.desc = core.ProgramDesc(desc)
    desc.block(0)._remove_op(0, 1)
    assert executor.run(copy, {"x": X}, [y.name])[0].tolist() == [[0, 2]]
    assert not fluid.Program._construct_from_desc(desc).global_block().ops
    var = core.VarDesc("v")
    var.set_shape([2, 3])
    assert (var.name(), var.get_shape(), var.type()) == ("v", [2, 3], core.VarDesc.VarType.LOD_TENSOR)


def test_operators_describe_themselves():
    holder = framework.OpProtoHolder.instance()
    concat = holder.get_op_proto("concat")
    assert [(slot.name, slot.duplicable, slot.dispensable) for slot in concat.inputs] == [
        ("X", True, False),
        ("AxisTensor", False, True),
    ]
    assert [(attr.name, attr.type) for attr in concat.attrs] == [("axis", core.AttrType.INT)]
    with pytest.raises(ProgramError, match="made_up"):
        holder.get_op_proto("made_up")


def test_old_spellings_work(executor):
    with fluid.initializer.init_on_cpu(), fluid.device_guard("gpu"):
        helper = fluid.layer_helper_base.LayerHelperBase("own", "own_layer")
        weight = helper.create_parameter(None, [2], "float32", default_initializer=fluid.initializer.Constant(3))
    y = layers.dropout(input=fluid.data("x", [None, 2]) * weight, dropout_prob=0.5, is_test=True)
    executor.run(fluid.default_startup_program())
    assert fluid.get_var("own.w_0") is weight and executor.run(feed={"x": X}, fetch_list=y)[0].tolist() == [[-1.5, 3]]
    with pytest.raises(TypeError, match="multiple values"):
        layers.dropout(x=y, input=y, dropout_prob=0.5)


@pytest.mark.filterwarnings("ignore:headrace has no GPU")
def test_places(monkeypatch):
    monkeypatch.delenv("FLAGS_selected_gpus", raising=False)
    assert core.get_cuda_device_count() == 1
    monkeypatch.setenv("FLAGS_selected_gpus", "1,3")
    assert core.get_cuda_device_count() == len(fluid.cuda_places()) == 2
    place = core.Place()
    place.set_place(fluid.CUDAPlace(3))
    assert (place.is_gpu_place(), place.is_cpu_place(), place.gpu_device_id()) == (True, False, 3)
    place.set_place(fluid.LoDTensor()._place())
    assert place.is_cpu_place() and place._equals(fluid.CPUPlace())
    with pytest.raises(ProgramError, match="not a GPU"):
        place.gpu_device_id()


def test_flags_come_from_the_script_or_else_the_environment(monkeypatch):
    name = "FLAGS_fraction_of_gpu_memory_to_use"
    monkeypatch.setattr(flags, "_set_by_script", {})
    monkeypatch.setenv(name, "0.5")
    assert core.globals()[name] == 0.5 and core.globals().get("FLAGS_absent") is None
    core.globals()[name] = 0.25
    assert framework.get_flags(name) == {name: 0.25}


def test_a_global_seed_reaches_later_programs(monkeypatch):
    monkeypatch.setattr(fluid.Program, "_first_seed", 0)
    fluid.default_main_program().global_seed(7)
    assert fluid.default_main_program().random_seed == fluid.Program().random_seed == 7


def test_containers():
    rows, array = core.SelectedRows([0, 4], 9), fluid.LoDTensorArray()
    rows.get_tensor().set(np.ones((2, 3), "float32"), fluid.CPUPlace())
    array.append(rows.get_tensor())
    assert (rows.rows(), rows.height(), rows.numel(), array[0].shape()) == ([0, 4], 9, 6, [2, 3])
    with pytest.raises(TypeError, match="LoDTensors"):
        array.append(X)


def test_memory_usage_is_the_originals_estimate():
    regression(fluid)
    low, high, unit = fluid.contrib.memory_usage(fluid.default_main_program(), batch_size=100)
    assert (low, high, unit) == (pytest.approx(3.322265625), pytest.approx(3.48046875), "KB")


def test_the_install_check_leaves_the_script_alone(capsys):
    fluid.install_check.run_check()
    assert "is installed" in capsys.readouterr().out and fluid.unique_name.generate("fc") == "fc_0"
    assert not fluid.default_main_program().global_block().vars and not fluid.global_scope().tensors


def test_predictors_from_buffers_and_from_a_native_config():
    folder, image = RECORDED / "saved", core.PaddleTensor(np.ones((1, 1, 6, 6), "float32"))
    program, params = ((folder / "combined" / name).read_bytes() for name in ("model", "params"))
    in_memory, on_disk = core.AnalysisConfig(), core.AnalysisConfig(folder / "split")
    in_memory.set_model_buffer(program, len(program), params, len(params))
    predictors = [core.create_paddle_predictor(each) for each in (on_disk, in_memory, on_disk.to_native_config())]
    first, *others = (each.run([image])[0].as_ndarray().tolist() for each in predictors)
    assert others == [first, first] and in_memory.model_from_memory()
    assert core.ProgramDesc(predictors[1].get_serialized_program()).get_feed_target_names() == ["image"]
    assert predictors[1].program().get_fetch_target_names() == predictors[1].get_output_names()
    with pytest.raises(ProgramError, match=r"enable_lite_engine belongs to"):
        on_disk.enable_lite_engine()
