"""Each kind of operator in each front end."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx_models import saved

import headrace
from headrace import caffe, custom, fluid, theano
from headrace.errors import ProgramError
from headrace.fluid import layers
from headrace.ops.user_defined import DEFINED
from headrace.theano import tensor as tt

pytestmark = pytest.mark.usefixtures("either_way")

X = np.linspace(-1, 1, 6, dtype="float32").reshape(3, 2)
C = """
int cube(const float *x, float *y, int64_t x_size) {
    for (int64_t i = 0; i < x_size; i++) y[i] = x[i] * x[i] * x[i];
    return 0;
}
int cube_back(const float *x, const float *y, const float *dy, float *dx, int64_t dx_dim0, int64_t dx_size) {
    for (int64_t i = 0; i < dx_size; i++) dx[i] = 3 * x[i] * x[i] * dy[i];
    return dx_dim0 > dx_size;
}
"""


@pytest.fixture(params=["composed", "numpy", "c"])
def cube(request):
    if request.param == "composed":
        return custom.composed(lambda x: x * custom.op.square(x), name="cube")
    if request.param == "numpy":
        operator = custom.from_numpy(lambda x: x**3, name="cube")
        operator.gradient(lambda x, y, dy: 3 * x**2 * dy)
    else:
        request.getfixturevalue("compiler")
        operator = custom.from_c(C, "cube")
        operator.gradient(custom.from_c(C, "cube_back"))
    return operator


def data(name, shape, dtype="float32", **options):
    x = fluid.data(name, shape, dtype, **options)
    x.stop_gradient = False
    return x


def test_training_on_sequences(cube, executor):
    hidden = cube(layers.fc(fluid.data("x", [None, 2], lod_level=1), 4, param_attr=fluid.initializer.Constant(0.5)))
    assert (hidden.shape, hidden.lod_level) == ((-1, 4), 1)
    loss = layers.mean(layers.square(layers.sequence_pool(hidden, "sum") - 1))
    fluid.optimizer.SGD(0.1).minimize(loss)
    executor.run(fluid.default_startup_program())
    feed = {"x": fluid.create_lod_tensor(X, [[2, 1]], fluid.CPUPlace())}
    first, *_, last = (executor.run(feed=feed, fetch_list=[loss])[0] for _ in range(4))
    assert last < first


def test_static_rnn(cube, executor):
    x, start, rnn = data("x", [3, 1, 2]), layers.zeros([1, 2], "float32"), layers.StaticRNN()
    with rnn.step():
        step, total = rnn.step_input(x), rnn.memory(init=start)
        rnn.update_memory(total, new := total + cube(step))
        rnn.step_output(new)
    [dx] = executor.run(feed={"x": X[:, None]}, fetch_list=fluid.gradients(rnn(), x))
    assert_allclose(dx[:, 0], 3 * X**2 * [[3], [2], [1]], rtol=1e-5)


def test_while(cube, executor):
    x, i, end = data("x", [None, 2]), layers.zeros([1], "int64"), layers.fill_constant([1], "int64", 2)
    states, going = layers.array_write(x, i), layers.less_than(i, end)
    with layers.While(going).block():
        new = cube(layers.array_read(states, i))
        layers.array_write(new, layers.increment(i), states)
        layers.less_than(i, end, cond=going)
    fluid.backward.append_backward(layers.reduce_sum(layers.array_read(states, end)))
    assert_allclose(executor.run(feed={"x": X}, fetch_list=["x@GRAD"])[0], 9 * X**8, rtol=1e-5)


def test_scan(cube):
    x = tt.fmatrix()
    totals, _ = theano.scan(lambda row, total: total + cube(row), x, tt.zeros_like(x[0]))
    assert_allclose(theano.function([x], theano.grad(totals.sum(), x))(X), 3 * X**2 * [[3], [2], [1]], rtol=1e-5)


def net_of(folder, layer):
    start = 'force_backward: true input: "x" input_shape { dim: 3 dim: 2 }'
    (folder / "net.prototxt").write_text(f'{start} layer {{ name: "own" bottom: "x" {layer} }}')
    return caffe.Net(str(folder / "net.prototxt"), caffe.TEST)


def test_caffe(cube, tmp_path):
    net = net_of(tmp_path, 'type: "cube" top: "y"')
    assert_allclose(net.forward(x=X)["y"], X**3, rtol=1e-5)
    assert_allclose(net.backward(y=X)["x"], 3 * X**3, rtol=1e-5)


def test_onnx(cube, tmp_path):
    path = saved(tmp_path, "net (float[N, 2] x) => (float[N, 2] z) { y = own.cube(x) z = Neg(y) }")
    assert_allclose(headrace.load(path).run({"x": X})["z"], -(X**3), rtol=1e-5)


def test_attributes_and_several_outputs_in_models(tmp_path):
    both = custom.from_numpy(lambda x, by: (x * by, x + by), name="both", like=[0, 0])
    both.gradient(lambda x, a, b, da, db, by: da * by + db)
    net = net_of(tmp_path, """type: "both" top: "a" top: "b" python_param { param_str: '{"by": 2}' }""")
    assert_allclose(net.forward(x=X)["b"], X + 2)
    assert_allclose(net.backward(a=X, b=X)["x"], 3 * X, rtol=1e-6)
    path = saved(tmp_path, "net (float[N, 2] x) => (float[N, 2] b) { a, b = both <by = 2.0> (x) }")
    assert_allclose(headrace.load(path).run({"x": X})["b"], X + 2)


def test_the_front_ends_own_names_keep_their_meanings(tmp_path):
    custom.composed(lambda x: x, name="AbsVal"), custom.composed(lambda x: x, name="Abs")
    assert_allclose(net_of(tmp_path, 'type: "AbsVal" top: "y"').forward(x=X)["y"], abs(X))
    path = saved(tmp_path, "net (float[N, 2] x) => (float[N, 2] y) { y = Abs(x) }")
    assert_allclose(headrace.load(path).run({"x": X})["y"], abs(X))


def test_several_outputs_have_one_call_of_their_gradient(executor):
    calls = []

    @custom.from_numpy(like=lambda x, n: [(x.shape[:1], "float64"), n, ((x.shape[0] * 2,), x.dtype)])
    def mixed(x, n):
        calls.append("forward")
        return x.sum(1), n + 1, (x * n).ravel()

    @mixed.gradient
    def _(x, n, sums, more, flat, d_sums, d_more, d_flat):
        calls.append("backward")
        return d_sums[:, None] + d_flat.reshape(x.shape) * n, None

    x, n = data("x", [None, 2]), fluid.data("n", [1], "int64")
    sums, more, flat = mixed(x, n)
    fetches = [more, *fluid.gradients([sums, flat], x)]
    more, dx = executor.run(feed={"x": X, "n": np.array([4])}, fetch_list=fetches)
    assert (more, calls.count("backward")) == (5, 1)
    assert_allclose(dx, np.full((3, 2), 5))

    x = tt.fmatrix()
    firsts, _ = theano.scan(lambda row: mixed(row[None], np.array([4]))[2][0], x)
    assert_allclose(theano.function([x], theano.grad(firsts.sum(), x))(X), [[4, 0]] * 3)


def test_second_derivatives_pass_through_the_output(executor):
    grow = custom.from_numpy(np.exp, name="grow")
    grow.gradient(custom.composed(lambda x, y, dy: y * dy))
    x = data("x", [None, 2])
    second = fluid.gradients(fluid.gradients(grow(x), x), x)
    assert_allclose(executor.run(feed={"x": X}, fetch_list=second)[0], np.exp(X), rtol=1e-5)
    x = tt.fmatrix()
    second = theano.grad(theano.grad(grow(x).sum(), x).sum(), x)
    assert_allclose(theano.function([x], second)(X), np.exp(X), rtol=1e-5)


def test_a_given_gradient_replaces_the_derived_one():
    rounded = custom.composed(lambda x: custom.op.floor(x), name="rounded")
    rounded.gradient(lambda x, y, dy: dy)
    outer = custom.composed(lambda x: rounded(x) * 0.1, name="outer")
    x = tt.dscalar()
    assert theano.function([x], [outer(x), theano.grad(outer(x), x)])(2.5) == [0.2, 0.1]


def test_built_in_operators_and_broadcast_patterns():
    op = custom.op

    @custom.composed
    def several(x):
        best, where = op.top_k(op.elementwise_max(x, 0.0), k=1)
        joined = op.concat([op.transpose2(x, axis=[1, 0]), np.ones((1, 3), "float32")], axis=0)
        return op.reduce_sum(x, dim=[1], keep_dim=True), best, op.cast(where, out_dtype="float64"), joined

    x = tt.fmatrix()
    outputs = several(x)
    assert (outputs[0].broadcastable, outputs[2].dtype) == ((False, True), "float64")
    sums, best, _, joined = theano.function([x], outputs)(X)
    assert_allclose(sums[:, 0], X.sum(1), atol=1e-6)
    assert_allclose(best[:, 0], X.clip(0).max(1))
    assert_allclose(joined, [*X.T, [1, 1, 1]])


def test_a_saved_model_needs_its_operator_defined(executor, tmp_path):
    y = custom.composed(lambda x: x + 1, name="shift")(fluid.data("x", [None, 2]))
    fluid.io.save_inference_model(str(tmp_path), ["x"], [y], executor)
    pickled = pickle.dumps(DEFINED.by_name.pop("shift"))
    program, _, fetches = fluid.io.load_inference_model(str(tmp_path), executor)
    with pytest.raises(ProgramError, match=r"(?s)shift is not defined in this process.*define it first"):
        executor.run(program, {"x": X}, fetches)
    with pytest.raises(ProgramError, match="define it first"):
        pickle.loads(pickled)
    shift = custom.composed(lambda x: x + 1, name="shift")
    assert_allclose(executor.run(program, {"x": X}, fetches)[0], X + 1)
    assert pickle.loads(pickled) is shift
