"""The less usual places from which public scripts import."""

import inspect
import logging

import numpy as np
from legacy.launching import run_script

from headrace import fluid


def test_the_parts_of_fluids_packages_import(tmp_path):
    source = """
        from paddle.fluid.transpiler.distribute_transpiler import DistributeTranspilerConfig
        from paddle.fluid.transpiler.details import program_to_code
        from paddle.fluid.transpiler.memory_optimization_transpiler import memory_optimize
        from paddle.fluid.contrib.layers.nn import tree_conv
        from paddle.fluid.contrib.quantize.quantize_transpiler import QuantizeTranspiler
        from paddle.fluid.dataloader.dataset import Dataset
        from paddle.fluid.core_avx import EOFException
        import paddle.fluid.contrib.layers.rnn_impl as rnn_impl
        import paddle.fluid as fluid

        print(memory_optimize is fluid.memory_optimize, rnn_impl.basic_gru is fluid.contrib.basic_gru)
        print(Dataset is fluid.io.Dataset, EOFException is fluid.core.EOFException)
        print(fluid.layers.Variable is fluid.Variable, "Variable" in fluid.layers.__all__)
    """
    assert run_script(tmp_path, source) == ["True True", "True True", "True False"]


def test_a_script_reads_saved_files_with_the_messages(tmp_path):
    messages, program = fluid.proto.framework_pb2, fluid.default_main_program()
    fluid.layers.create_parameter([2, 3], "float32", name="w")
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    fluid.io.save_params(executor, str(tmp_path))
    data = (tmp_path / "w").read_bytes()
    tensor = messages.VarType.TensorDesc()
    tensor.ParseFromString(data[20 : 20 + np.frombuffer(data, "int32", 1, 16)[0]])
    assert (tensor.data_type, list(tensor.dims)) == (messages.VarType.FP32, [2, 3])

    program.desc._set_version()
    fluid.core.save_op_compatible_info(program.desc)
    [block] = messages.ProgramDesc.FromString(program.desc.serialize_to_string()).blocks
    assert [var.name for var in block.vars] == ["w"]


def test_a_wrapped_decorator_keeps_the_signature():
    @fluid.wrapped_decorator.wrap_decorator
    def doubled(function):
        return lambda *args: 2 * function(*args)

    add = doubled(lambda a, b=1: a + b)
    assert (add(2), str(inspect.signature(add))) == (6, "(a, b=1)")


def test_a_logger_writes_once_in_its_own_format(capsys, caplog):
    fluid.log_helper.get_logger(__name__, logging.INFO, "<%(message)s>").info("saved")
    assert (capsys.readouterr().err, caplog.records) == ("<saved>\n", [])
