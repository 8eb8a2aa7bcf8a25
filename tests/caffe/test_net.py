"""Driving a net from Python: views, edits in place, parts of passes and new shapes."""

import numpy as np
import pytest
from caffe.recording import drawn, filled, prototxt
from execution.training import counting_work
from numpy.testing import assert_allclose, assert_array_equal

from headrace import caffe
from headrace.errors import ProgramError
from headrace.execution import devices
from headrace.runtime.profiling import Profile

CHAIN = """chain: x=2,3,8,8
Convolution x -> a | convolution_param { num_output: 16 kernel_size: 3 }
ReLU a -> a
Pooling a -> b | pooling_param { kernel_size: 3 stride: 2 }
Convolution b -> c | convolution_param { num_output: 4 kernel_size: 1 }"""
DENSE = "dense: x=2,32\nInnerProduct x -> y | inner_product_param { num_output: 32 bias_term: false }"


def test_views_show_each_pass(net_of):
    net = filled(net_of(CHAIN))
    inner, out = net.blobs["a"].data[1, 2], net.forward()["c"]
    first = inner.copy(), out.copy()
    net.blobs["x"].data[...] *= 2
    net.forward()
    assert inner.any() and not np.array_equal(inner, first[0]) and not np.array_equal(out, first[1])
    assert_array_equal(inner, net.blobs["a"].data[1, 2])
    assert net.blobs["b"].data.flags.c_contiguous


@pytest.mark.parametrize("keeps_all", [True, False])
def test_weights_edited_between_calls(net_of, keeps_all):
    net = filled(net_of(DENSE, caffe.TEST))
    weights, x = net.params["innerproduct0"][0], drawn("x", (2, 32))

    def check(expected):
        net._whole_forward(keeps_all)
        assert_allclose(net.blobs["y"].data, x @ expected.T, atol=1e-5)

    check(drawn("innerproduct0 0", (32, 32)))
    weights.data[...] = np.eye(32)  # through a view that is gone at once
    check(np.eye(32))
    row = weights.data.reshape(-1)[:32]  # and through a view of one, which lives on
    for value in (2, 3):
        check(weights._data.peek())
        row[0] = value
        check(np.diag([value, *[1] * 31]))
    row[0] = 4
    del row
    check(np.diag([4, *[1] * 31]))


def test_weights_are_packed_once_while_nobody_holds_them(net_of):
    net = filled(net_of(DENSE, caffe.TEST))
    net.forward()
    version = net.params["innerproduct0"][0]._data.storage.version
    net.forward()
    assert net.params["innerproduct0"][0]._data.storage.version == version


def test_a_chain_in_place_is_one_kernel(net_of):
    layers = "BatchNorm a -> a\nScale a -> a | scale_param { bias_term: true }\nReLU a -> a"
    net = filled(net_of(CHAIN.replace("ReLU a -> a", layers), caffe.TEST))
    net.forward()
    with Profile() as profile:
        net.forward()
    [row] = [row for row in profile.rows("kernel") if "relu" in (row.name, *row.fused) and row.name != "pool2d"]
    assert row.name == "conv2d" and "batch_norm" in row.fused


def test_parts_of_a_pass_use_edited_blobs(net_of):
    net = filled(net_of(CHAIN))
    whole = net.forward()["c"].copy()
    before_relu = net.forward(end="convolution0")["a"].copy()
    assert before_relu.min() < 0
    assert_allclose(net.forward(start="relu1")["c"], whole, atol=1e-5)
    net.blobs["b"].data[...] = 0
    bias = net.params["convolution3"][1].data
    assert_array_equal(net.forward(start="convolution3")["c"], np.broadcast_to(bias[:, None, None], whole.shape))


def test_parts_of_a_backward_pass_join_up(net_of):
    net = filled(net_of(CHAIN))
    seed = drawn("seed", net.forward()["c"].shape)
    whole = net.backward(c=seed)["x"].copy()
    net.blobs["x"].diff[...] = 0
    assert list(net.backward(end="pooling2")) == ["a"] and not net.blobs["x"].diff.any()
    assert_allclose(net.backward(start="relu1")["x"], whole, atol=1e-5)


def test_new_sizes_soon_need_no_compiling(net_of):
    net, reference = filled(net_of(CHAIN)), filled(net_of(CHAIN.replace("2,3,8,8", "3,3,14,11")))

    def run(*shape):
        net.blobs["x"].reshape(*shape)
        out = net.forward(x=drawn("x", shape))["c"]
        return out, net.backward(c=out)["x"]

    run(2, 3, 8, 8)
    run(4, 3, 12, 15)
    with counting_work() as work:
        out, gradient = run(3, 3, 14, 11)
    assert not any(work.values())
    assert_allclose(out, reference.forward()["c"], atol=1e-4)
    assert_allclose(gradient, reference.backward(c=out)["x"], atol=1e-4 * np.abs(gradient).max())


def test_reshape_tells_every_blob_and_layers_that_depend_on_sizes(net_of, interpreted):
    net = net_of("pyramid: x=1,1,4,4\nSPP x -> y | spp_param { pyramid_height: 2 }\nPower x -> z")
    net.forward()
    net.blobs["x"].reshape(2, 1, 6, 2)
    assert net.forward(x=np.arange(24).reshape(2, 1, 6, 2))["y"].tolist()[0] == [11, 4, 5, 10, 11]
    net.blobs["x"].reshape(3, 2, 8, 8)
    net.reshape()
    assert (net.blobs["y"].shape, net.blobs["z"].diff.shape) == ((3, 10), (3, 2, 8, 8))


def test_any_number_of_items(net_of, interpreted):
    net, x = filled(net_of(DENSE)), drawn("x", (5, 32))
    weights = net.params["innerproduct0"][0].data
    assert_allclose(net.forward_all(x=x)["y"], x @ weights.T, atol=1e-5)
    _, diffs = net.forward_backward_all(x=x, y=x)
    assert_allclose(diffs["x"], x @ weights, atol=1e-5)


@pytest.mark.parametrize("is_whole", [True, False])
def test_nets_share_weights(net_of, interpreted, is_whole):
    first, second = filled(net_of(DENSE)), net_of(DENSE)
    second.forward()
    if is_whole:
        second.share_with(first)
    else:
        second.params["innerproduct0"][0] = first.params["innerproduct0"][0]
    first.params["innerproduct0"][0].data[...] = np.eye(32)
    assert_array_equal(second.forward(x=np.ones((2, 32)))["y"], 1)


def test_dropout_follows_the_seed_and_its_gradient_the_mask(net_of):
    def masks():
        caffe.set_random_seed(3)
        net = net_of("dropout: x=40,50\nPower x -> y\nDropout y -> y | dropout_param { dropout_ratio: 0.75 }")
        for _ in range(2):
            mask = net.forward(x=np.ones((40, 50)))["y"].copy()
            assert_array_equal(net.backward(y=np.ones((40, 50)))["x"], mask)
            yield mask

    first, second = masks()
    assert set(first.ravel()) == {0, 4} and abs(first.mean() - 1) < 0.15 and not np.array_equal(first, second)
    assert_array_equal(list(masks()), [first, second])


def test_stochastic_pooling(net_of, interpreted):
    text = "pool: x=4000,1,1,3\nPooling x -> y | pooling_param { pool: STOCHASTIC global_pooling: true }"
    x = np.tile(np.float32([1, 0, 3]), (4000, 1, 1, 1))
    assert_allclose(net_of(text, caffe.TEST).forward(x=x)["y"], 2.5, rtol=1e-6)
    caffe.set_random_seed(0)
    net = net_of(text)
    chosen = net.forward(x=x)["y"]
    assert set(chosen.ravel()) == {1, 3} and abs(chosen.mean() - 2.5) < 0.06
    assert_array_equal(net.backward(y=np.ones_like(chosen))["x"], x == chosen)


@pytest.mark.parametrize(
    ("filler", "mean", "deviation"),
    [
        ('type: "uniform" min: 1 max: 4', 2.5, 0.75**0.5),
        ('type: "gaussian" mean: 2 std: 3', 2, 3),
        ('type: "gaussian" sparse: 50', 0, 0.5),
        ('type: "xavier"', 0, 0.1),
        ('type: "xavier" variance_norm: AVERAGE', 0, 150**-0.5),
        ('type: "msra" variance_norm: FAN_OUT', 0, 0.1),
        ('type: "positive_unitball"', 0.01, 0.02 / 12**0.5),
    ],
)
def test_fillers(net_of, filler, mean, deviation):
    caffe.set_random_seed(0)
    net = net_of(
        f"a: x=1,100\nInnerProduct x -> y | inner_product_param {{ num_output: 200 weight_filler {{ {filler} }} }}"
    )
    weights = net.params["innerproduct0"][0].data
    assert_allclose([weights.mean(), weights.std()], [mean, deviation], atol=0.04 * deviation)


def test_rules_choose_layers(net_of):
    text = """rules: x=1
Power x -> a | include { phase: TEST stage: "one" } include { min_level: 2 }
Power x -> b | exclude { not_stage: "two" max_level: 0 }
Power x -> c"""
    chosen = [(0, {}), (1, {"stages": ["one"]}), (0, {"stages": ["one", "two"]}), (0, {"level": 2})]
    assert ["".join(net_of(text, phase, **state).outputs) for phase, state in chosen] == ["c", "ac", "bc", "abc"]


def test_a_python_layer_between_compiled_ones(net_of, tmp_path, monkeypatch):
    (tmp_path / "picking.py").write_text("""
from headrace import caffe

class Positive(caffe.Layer):
    def setup(self, bottom, top):
        self.blobs.add_blob(1)
        self.blobs[0].data[...] = float(self.param_str)
        top[0].reshape(1, 2)

    def forward(self, bottom, top):
        self.rows = bottom[0].data[:, 0] > 0
        top[0].reshape(self.rows.sum(), 2)
        top[0].data[...] = bottom[0].data[self.rows] * self.blobs[0].data

    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] = 0
        bottom[0].diff[self.rows] = top[0].diff * self.blobs[0].data
""")
    monkeypatch.syspath_prepend(tmp_path)
    net = net_of("""picked: x=3,2
Power x -> a | power_param { shift: -1 }
Python a -> b | python_param { module: "picking" layer: "Positive" param_str: "10" }
Reduction b -> loss | reduction_param { operation: SUMSQ } loss_weight: 0.5""")
    assert net.forward(x=[[2, 3], [0, 5], [4, 1]])["loss"] == 1400
    assert net.backward()["x"].tolist() == [[100, 200], [0, 0], [300, 0]]
    assert list(net.params) == ["python1"] and net.layers[2].type == "Python"


def test_sources_in_memory(net_of, interpreted):
    net = net_of("""sources:
MemoryData -> x label | memory_data_param { batch_size: 2 channels: 1 height: 1 width: 1 }
DummyData -> a b | dummy_data_param { shape { dim: 2 } data_filler { value: 3 } data_filler { type: "uniform" } }""")
    with pytest.raises(ProgramError, match="call set_input_arrays first"):
        net.forward()
    net.set_input_arrays(np.arange(4).reshape(4, 1, 1, 1), np.arange(4))
    passes = [{name: each.ravel().tolist() for name, each in net.forward().items()} for _ in range(3)]
    assert [each["label"] for each in passes] == [[0, 1], [2, 3], [0, 1]]
    assert passes[0]["a"] == [3, 3] and passes[0]["b"] != passes[1]["b"]


def test_debug_info(net_of, logged, interpreted):
    net = net_of("debug_info: true " + prototxt("magnitudes: x=2\nAbsVal x -> y").replace("absval0", "n"))
    net.forward(x=[1, -3])
    net.backward(y=[4, 4])
    assert logged()[-2:] == [
        "    [Forward] Layer n, top blob y data: 2",
        "    [Backward] Layer n, bottom blob x diff: 4",
    ]


def test_gpu_mode_warns_once():
    devices._warnings_given.clear()
    with pytest.warns(UserWarning, match="runs on the CPU") as caught:
        caffe.set_mode_gpu()
        caffe.set_device(1)
        caffe.set_mode_gpu()
    caffe.set_mode_cpu()
    assert [each.filename for each in caught] == [__file__]


def test_blobs_by_number(net_of):
    net = net_of(CHAIN)
    assert (net._inputs, net._outputs, net._bottom_ids(3), net._top_ids(3)) == ([0], [3], [1], [2])
    assert net._blobs[2] is net.blobs["b"]


@pytest.mark.parametrize("layer", ["ReLU x -> a", "Pooling x -> a | pooling_param { kernel_size: 2 stride: 2 }"])
def test_editing_a_top_leaves_the_gradient_of_its_layer(net_of, layer):
    net = filled(net_of(f"edited: x=1,2,4,4\n{layer}\nAbsVal a -> y"))
    seed = np.ones_like(net.forward()["y"])
    expected = net.backward(y=seed)["x"].copy()
    net.blobs["a"].data[...] = 5
    net.forward(start="absval1")
    assert_array_equal(net.backward(y=seed)["x"], expected)


@pytest.mark.parametrize(
    ("layer", "shape", "message"),
    [
        ("Eltwise x z -> y | eltwise_param { operation: PROD }", (1, 3), "needs bottoms of one shape"),
        ("EuclideanLoss x z -> y", (3, 2), "must have items of one size"),
        ("Scale x -> y", (2, 1), "would need weights of shape"),
    ],
)
def test_new_sizes_are_not_broadcast(net_of, interpreted, layer, shape, message):
    net = net_of(f"reshaped: x=2,3 z=2,3\n{layer}")
    net.forward()
    net.blobs["x"].reshape(*shape)
    for _ in range(2):
        with pytest.raises(ProgramError, match=message):
            net.forward()


def test_a_batch_that_shrinks_to_one_is_still_normalised(net_of, interpreted):
    net = net_of("shrunk: x=2,3\nBatchNorm x -> y")
    net.forward()
    net.blobs["x"].reshape(1, 3)
    assert not net.forward(x=[[1, 2, 3]])["y"].any()


def test_reshaped_weights_keep_their_meaning(net_of, interpreted):
    net = filled(net_of(CHAIN))
    expected, filters = net.forward()["c"].copy(), net.params["convolution0"][0]
    filters.reshape(16, 27)
    assert_array_equal(net.forward()["c"], expected)
    filters.reshape(16, 3, 1, 1)
    with pytest.raises(ProgramError, match="would need weights of shape"):
        net.forward()


@pytest.mark.parametrize("name", ["a~2", "scale0:w0", "scale0:.0", "@EMPTY@", "~.0"])
def test_any_name_suits_a_blob(net_of, interpreted, name):
    text = "named: x=2,3\nScale x -> a | scale_param { bias_term: true }\nReLU a -> a\nScale a -> b\nEltwise a b -> y"
    results = []
    for each in "b", name:
        net = filled(net_of(text.replace(" b\n", f" {each}\n").replace(" b ", f" {each} ")))
        results.append([net.forward()["y"], net.backward(y=np.ones((2, 3)))["x"]])
    assert_array_equal(*results)


def test_a_loss_keeps_its_weight_when_it_grows_or_is_in_place(net_of, interpreted):
    net = net_of("weighed: x=1\nPower x -> y\nPower y -> y | power_param { scale: 3 } loss_weight: 2")
    for size in 1, 1, 4:
        net.blobs["x"].reshape(size)
        net.blobs["x"].data[...] = 1
        assert net._forward(0, 2) == 6 * size
        assert net.backward()["x"].tolist() == [6] * size


@pytest.mark.parametrize(("phase", "name"), [(caffe.TRAIN, "TRAIN"), (caffe.TEST, "TEST")])
def test_the_phase_of_a_layer_is_a_number_that_prints_as_its_name(net_of, phase, name):
    text = 'input: "x" input_shape { dim: 1 } layer { name: "r" type: "ReLU" bottom: "x" top: "y" }'
    found = net_of(text, phase).layers[-1].phase
    assert (found, str(found), f"{found:d}", ["a", "b"][found]) == (phase, name, str(phase), "ab"[phase])
