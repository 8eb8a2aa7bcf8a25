from legacy.launching import HEADRACE_RUN, launch, run_script


def test_refused_names_give_one_message_however_they_are_reached(tmp_path):
    source = """
        import importlib.util
        import paddle, paddle.fluid as fluid
        import paddle.fluid.dygraph as dg
        import paddle.distributed.cloud_utils
        from paddle.fluid import Linear, trainer_factory
        from paddle.fluid.contrib.slim.core import Compressor
        from paddle.fluid.dygraph.nn import *
        from paddle.fluid.dygraph.base import to_variable

        class Net(fluid.dygraph.Layer):
            def __init__(self):
                print("made")

        paddle.enable_static()
        x = fluid.data("x", [1])
        print(isinstance(x, fluid.core.VarBase), hasattr(paddle, "nn"), importlib.util.find_spec("paddle.static"))
        for line in [
            "Net()", "dg.guard()", "to_variable(1)", "Linear(1, 2)", "x.numpy()",
            "paddle.nn", "import paddle.nn.functional", "from paddle import to_tensor",
            "paddle.v2", "import paddle.v2 as v2", "from paddle.v2 import batch",
            "trainer_factory.TrainerFactory()", "Compressor()", "fluid.optimizer.PipelineOptimizer(1)",
            "fluid.load_op_library('a.so')", "fluid.layers.nn.ParallelDo([])",
        ]:
            try:
                exec(line)
            except (ValueError, AttributeError, ImportError) as error:
                print(str(error).partition(" belongs to ")[2].partition(", which headrace does not provide")[0])
    """
    assert run_script(tmp_path, source) == [
        "False False None",
        *["imperative mode (dygraph)"] * 5,
        *["the Paddle 2 API"] * 3,
        *["the v2 API of 2017"] * 3,
        "Baidu's own parameter server (PSLib) and its workers",
        "the tools for compressing models (slim)",
        "training in a pipeline of devices",
        "operators written in C++",
        "the parallel blocks of early Fluid",
    ]


def test_a_refused_command_says_why(tmp_path):
    status, _, errors = launch(tmp_path, *HEADRACE_RUN, "-m", "paddle.distributed.cloud_utils")
    assert status == 1 and "belongs to the inner parts of Fluid's launchers" in errors and "Traceback" not in errors
