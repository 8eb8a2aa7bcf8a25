"""What only the CUDA back end has: graphs, NVRTC, mixed precision, and the ways in which old scripts ask for it."""

import gc
import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from gpus.on_device import IS_STAND_IN
from gpus.test_steps import Tagger, assert_alike

import headrace
from headrace import fluid
from headrace.backends.cuda import compiling
from headrace.backends.cuda.bindings import bindings
from headrace.errors import ProgramError
from headrace.execution.devices import opened
from headrace.fluid import layers
from headrace.runtime.cache import Cache

pytestmark = pytest.mark.cuda
counted = pytest.mark.skipif(not IS_STAND_IN, reason="only the stand-in counts what it is asked")


def asked_during(action):
    from gpus.stand_in import counts

    before = counts()
    action()
    return {name: count - before[name] for name, count in counts().items()}


@counted
def test_a_step_with_unchanged_sizes_is_replayed_and_its_branches_run_side_by_side():
    tagger, reference = Tagger(fluid.CUDAPlace(0)), Tagger(fluid.CPUPlace())
    first, second, third = (asked_during(tagger.step) for _ in range(3))
    assert first["kernels"] > 3 and first["side_by_side"] + second["side_by_side"] > 0
    assert (third["kernels"], third["graphs_made"], third["graphs_run"]) == (0, 0, 2)  # the checks, and the updates
    assert asked_during(lambda: tagger.step([1, 2]))["kernels"] > 3
    for ids in [(3, 1, 4, 1, 5, 9)] * 3 + [[1, 2]]:
        reference.step(ids)
    assert_alike(tagger.state(), reference.state())


@counted
def test_a_model_that_is_dropped_gives_its_memory_back():
    def train():
        Tagger(fluid.CUDAPlace(0)).step()
        gc.collect()
        opened("cuda", 0)[0].allocate(1)

    train()
    assert asked_during(train)["bytes"] == 0


def test_an_interruption_as_a_capture_begins_leaves_the_stream_usable():
    driver = opened("cuda", 0)[0]
    cuda, context = bindings("driver"), driver._context
    begin = cuda.cuStreamBeginCapture

    def interrupted(*arguments):
        begin(*arguments)
        raise KeyboardInterrupt

    with mock.patch.object(cuda, "cuStreamBeginCapture", interrupted), pytest.raises(KeyboardInterrupt), context:
        context.captured(list, driver)
    driver.finish()


def test_too_little_memory_is_reported_before_the_step_and_the_next_one_runs():
    x = fluid.data("x", [None, 1])
    total = layers.reduce_sum(layers.softmax(layers.matmul(x, x, transpose_y=True) + x), 0)
    executor = fluid.Executor(fluid.CUDAPlace(0))
    with pytest.raises(ProgramError, match=r"has no room for another [\d,.]+ MB: [\d,]+ of its [\d,]+ MB are free"):
        executor.run(feed={"x": np.ones((250_000, 1), "float32")}, fetch_list=[total])
    assert_alike(executor.run(feed={"x": np.ones((3, 1), "float32")}, fetch_list=[total])[0], [1, 1, 1])


def test_cubins_are_cached_and_a_compilers_error_is_shown(tmp_path):
    texts = [f'extern "C" __global__ void k(f32 *x) {{ *x = {n}; }}' for n in range(3)]
    codes = compiling.cubins(texts, 90, cache := Cache(tmp_path, 1 << 20))
    assert len(set(codes)) == 3 and all(each.startswith(b"\x7fELF") for each in codes)
    with mock.patch.object(compiling, "cubin", side_effect=AssertionError):
        assert compiling.cubins(texts, 90, cache) == codes
    assert compiling.cubins(texts, 75, cache) != codes
    with pytest.raises(ProgramError, match=r'(?s)NVRTC_ERROR_COMPILATION.*"y" is undefined'):
        compiling.cubin("__global__ void k() { y = 1; }", 90)


def wide_net():
    fluid.default_startup_program().random_seed = 3
    x = fluid.data("x", [None, 16, 16, 16])
    hidden = layers.fc(layers.conv2d(x, 32, 3, padding=1, act="tanh"), 64)
    return hidden, {"x": np.random.default_rng(0).normal(size=(16, 16, 16, 16)).astype("float32")}


def test_a_decorated_optimizer_trains_in_bfloat16():
    hidden, feed = wide_net()
    loss = layers.mean(layers.square(hidden - 1))
    fluid.contrib.mixed_precision.decorate(fluid.optimizer.SGD(0.01)).minimize(loss)

    def losses(place):
        (executor := fluid.Executor(place)).run(fluid.default_startup_program(), scope=(scope := fluid.Scope()))
        return np.ravel([executor.run(feed=feed, fetch_list=[loss], scope=scope) for _ in range(4)])

    rounded, exact = losses(fluid.CUDAPlace(0)), losses(fluid.CPUPlace())
    assert 1e-5 < np.abs(rounded / exact - 1).max() < 1e-2 and exact[-1] < 0.8 * exact[0]


@pytest.mark.parametrize(
    ("options", "least", "most"), [({}, 0, 2e-5), ({"tf32": True}, 2e-5, 2e-3), ({"half": True}, 1e-3, 2e-2)]
)
def test_a_loaded_model_in_each_precision(tmp_path, options, least, most):
    hidden, feed = wide_net()
    fluid.Executor().run(fluid.default_startup_program())
    fluid.io.save_inference_model(tmp_path, ["x"], [hidden], fluid.Executor())
    found, exact = headrace.load(tmp_path, device="cuda", **options)(feed), headrace.load(tmp_path)(feed)
    assert least <= np.abs(found - exact).max() / np.abs(exact).max() < most


_FLUID = """
import numpy, paddle.fluid as fluid
y = fluid.data("x", [None, 2]) * 3
feed = {"x": numpy.float32([[1, 2]])}
"""
_CAFFE = """
import caffe
layer = 'layer { type: "Power" bottom: "x" top: "y" power_param { scale: 3 } }'
open("net", "w").write('input: "x" input_shape { dim: 2 } ' + layer)
"""
SCRIPTS = {
    "place": _FLUID + "print(fluid.Executor(fluid.CUDAPlace(0)).run(feed=feed, fetch_list=[y])[0][0])",
    "parallel": _FLUID + "print(fluid.ParallelExecutor(use_cuda=True).run([y], feed)[0][0])",
    "predictor": _FLUID
    + """
fluid.io.save_inference_model("model", ["x"], [y], fluid.Executor())
(config := fluid.core.AnalysisConfig("model")).enable_use_gpu(100, 0)
print(fluid.core.create_paddle_predictor(config).run([fluid.core.PaddleTensor(feed["x"])])[0].as_ndarray()[0])""",
    "caffe": _CAFFE
    + """
import numpy
caffe.set_mode_gpu()
print(caffe.Net("net", caffe.TEST).forward(x=numpy.float32([1, 2]))["y"])""",
    "theano": """
import os
os.environ["THEANO_FLAGS"] = "device=cuda0"
import theano
print(theano.function([x := theano.tensor.vector()], x * 3)([1, 2]))""",
}


def run(folder, script, *options, **environment):
    report = "\nfrom headrace.execution.devices import opened\nprint(opened.cache_info().currsize)"
    (folder / "script.py").write_text(script + report)
    command = [sys.executable, "-m", "gpus.stand_in" if IS_STAND_IN else "headrace", "run", *options, "script.py"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
    return subprocess.run(command, capture_output=True, text=True, cwd=folder, env=environment)


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_that_asks_for_a_gpu_gets_it_and_is_told_that_it_is_untried(tmp_path, name):
    done = run(tmp_path, SCRIPTS[name])
    assert done.stdout == "[3. 6.]\n1\n", done.stderr
    assert done.stderr.count("has not yet been run on a GPU") == 1


@pytest.mark.parametrize("name", ["place", "caffe", "theano"])
def test_with_no_gpu_it_runs_on_the_cpu_after_one_warning(tmp_path, name):
    done = run(tmp_path, SCRIPTS[name], CUDA_VISIBLE_DEVICES="")
    assert done.stdout == "[3. 6.]\n0\n"
    assert done.stderr.count("runs on the CPU") == 1 and "CUDA_ERROR_NO_DEVICE" in done.stderr


def test_a_named_device_wins_and_must_be_there(tmp_path):
    script = SCRIPTS["place"] + "\nprint(fluid.is_compiled_with_cuda())"
    assert run(tmp_path, script, "--device", "cpu").stdout == "[3. 6.]\nFalse\n0\n"
    assert run(tmp_path, script, "--device", "cuda", "--tf32", FLAGS_selected_gpus="840").stdout == "[3. 6.]\nTrue\n1\n"
    refused = run(tmp_path, script, "--device", "cuda", CUDA_VISIBLE_DEVICES="")
    assert (refused.returncode, refused.stdout) == (1, "") and "finds no GPU" in refused.stderr


def test_a_gpu_whose_number_is_too_high_becomes_another(tmp_path):
    done = run(tmp_path, SCRIPTS["place"].replace("CUDAPlace(0)", "CUDAPlace(840)"))
    assert done.stdout == "[3. 6.]\n1\n" and "there is no GPU 840, so this runs on GPU 0" in done.stderr
