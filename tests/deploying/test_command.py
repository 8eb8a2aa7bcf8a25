"""The formats that `headrace export` reads, its options, and what it refuses."""

import re

import numpy as np
import pytest
from deploying import nets
from deploying.nets import normal, saved
from deploying.running import ARM64, HOST, Library, Refused, assert_close, expected, export, tool

import headrace
from headrace import caffe, fluid
from headrace.deploying.model import exportable
from headrace.deploying.weights import header_of
from headrace.execution import Sequences
from headrace.fluid import layers

CAFFE_NET = """
    input: "data" input_shape { dim: 1 dim: 2 dim: 6 dim: 6 }
    layer { name: "c" type: "Convolution" bottom: "data" top: "c"
            convolution_param { num_output: 3 kernel_size: 3 weight_filler { type: "gaussian" } } }
"""
CAFFE_DENSE = """layer { name: "ip" type: "InnerProduct" bottom: "c" top: "ip"
    inner_product_param { num_output: 2 weight_filler { type: "gaussian" } } }"""


def caffe_net(folder, text):
    (path := folder / "2 small.prototxt").write_text(text)
    caffe.Net(str(path), caffe.TEST).save(str(path.with_suffix(".caffemodel")))
    return path


def failure(model, folder, *options, **settings):
    with pytest.raises(SystemExit) as caught:
        export(model, folder, *options, **settings)
    assert not folder.exists()
    return str(caught.value)


def shapes(model, given=None, frees_sizes=True):
    return [port.shape for port in exportable([model], None, given or {}, frees_sizes).interface.inputs]


def test_it_reports_what_it_wrote_under_the_models_name(tmp_path, capsys):
    folder = export(saved(tmp_path / "my-net v2", nets.dense), tmp_path / "new" / "out", target=ARM64, name=None)
    files = ["libmy_net_v2.a", "my_net_v2.weights", "my_net_v2.h", "example.c", "CMakeLists.txt"]
    first, *sizes, given, _ = capsys.readouterr().out.splitlines()
    assert first == f"wrote {folder}, for aarch64-unknown-linux-gnu with neon" and given == "input 0: x, float32[-1, 4]"
    assert sizes == [f"  {name}: {(folder / name).stat().st_size:,} bytes" for name in files]


def test_a_caffe_net_as_a_shared_library_takes_other_sizes(tmp_path):
    tool("cc")
    model = caffe_net(tmp_path, CAFFE_NET)
    library = Library(folder := export(model, tmp_path / "out", "--shared"))
    assert not (folder / "libnet.a").exists() and exportable([model], None, {}).interface.name == "model_2_small"
    for x in (normal(1, 2, 6, 6), normal(3, 2, 3, 17)):
        assert_close(library(x), expected(model, x))
    with pytest.raises(Refused, match="BAD_SHAPE"):
        library(normal(1, 2, 6, 1))


def test_an_onnx_model_is_read_again_for_other_sizes(tmp_path):
    onnx_models = pytest.importorskip("onnx_models")
    text = """g (float[1, 2, 4, 4] x) => (float[] y, int64[] size) {
        c = Conv<auto_pad = "SAME_UPPER", strides = [1, 1]>(x, w)  y = Relu(c)  size = Shape(c) }"""
    model = onnx_models.saved(tmp_path, text, w=(3, 2, 3, 3))
    library = Library(export(model, tmp_path / "out", "--shape", "x=2,2,5,-1"))
    y, size = library(x := normal(2, 2, 5, 9))
    wider = onnx_models.saved(tmp_path, text.replace("1, 2, 4, 4", "2, 2, 5, 9"), w=(3, 2, 3, 3))
    assert_close([y, size], onnx_models.expected(wider, {"x": x}))


def test_a_size_that_is_fixed_is_the_only_one_taken(tmp_path):
    model = saved(tmp_path / "model", nets.dense)
    library = Library(export(model, tmp_path / "out", "--shape", "x=2,4", "--threads", "1"))
    assert_close(library(normal(2, 4)), expected(model, normal(2, 4)))
    with pytest.raises(Refused, match="BAD_SHAPE"):
        library(normal(3, 4))


@pytest.mark.parametrize(
    ("shape", "head", "wanted"),
    [
        ([1, 3, 8, 8], lambda x: layers.pool2d(x, global_pooling=True), (-1, 3, -1, -1)),
        ([1, 3, 8, 8], lambda x: layers.fc(x, 2), (-1, 3, 8, 8)),
        ([1, 3, 8, 8], lambda x: layers.fc(layers.reshape(x, [-1, 192]), 2), (-1, 3, 8, 8)),
        ([1, 3, 8, 8], lambda x: layers.reshape(layers.relu(x), [1, -1]), (1, 3, -1, -1)),
        ([None, 3, 8, 8], lambda x: layers.fc(layers.transpose(x, [0, 3, 1, 2]), 2, 2), (-1, 3, 8, -1)),
        ([None, 8, 8, 3], lambda x: layers.conv2d(x, 2, 3, data_format="NHWC"), (-1, -1, -1, 3)),
    ],
)
def test_a_shared_library_frees_only_what_the_model_allows(tmp_path, shape, head, wanted):
    model = saved(tmp_path, lambda: (["x"], [head(fluid.data("x", shape))]))
    assert shapes(model) == [wanted]
    assert shapes(model, {"x": (1, *shape[1:])}) == [(1, *shape[1:])]


def test_a_batch_of_one_gets_its_own_plan_and_shares_the_weights(tmp_path):
    def build():
        return ["x"], [layers.squeeze(layers.fc(fluid.data("x", [None, 64]), 64), [])]

    model = saved(tmp_path / "model", build)
    library = Library(export(model, tmp_path / "out"))
    assert len(exportable([model], None, {}).variants) == 2
    assert header_of(library.weights).length < 1.1 * 4 * 64 * 64
    assert_close(library(normal(3, 64)), expected(model, normal(3, 64)))
    assert_close([library(normal(1, 64))[0][:, 0]], expected(model, normal(1, 64)))


def test_tiny_images_get_no_plans_of_their_own(tmp_path):
    assert len(exportable([saved(tmp_path, nets.crnn)], None, {}).variants) == 1


def test_inputs_that_must_agree_need_one_plan(tmp_path):
    model = saved(tmp_path / "model", lambda: (["a", "b"], [fluid.data("a", [None, 2]) + fluid.data("b", [None, 2])]))
    library = Library(export(model, tmp_path / "out"))
    for size in (1, 5):
        assert np.array_equal(library(normal(size, 2), normal(size, 2))[0], 2 * normal(size, 2))
    with pytest.raises(Refused, match="BAD_SHAPE"):
        library(normal(3, 2), normal(4, 2))


def test_with_the_same_threads_it_gives_the_bits_that_load_does(tmp_path):
    model, x = saved(tmp_path / "model", nets.dense), normal(50, 4)
    library = Library(export(model, tmp_path / "out", "--threads", "2"))
    assert np.array_equal(library(x)[0], headrace.load(model, threads=2)(x))


def test_levels_that_are_declared_wrongly_can_be_put_right(tmp_path):
    def build():
        pooled = layers.sequence_pool(fluid.data("x", [None, 2], lod_level=1), "sum")
        return ["x", "y"], [pooled + fluid.data("y", [None, 2], lod_level=2)]

    model, x, y = saved(tmp_path / "model", build), Sequences(normal(5, 2), [np.array([0, 2, 5])]), normal(2, 2)
    library = Library(export(model, tmp_path / "out", "--levels", "y=0"))
    assert_close(library(x, y), expected(model, x, y))
    said = failure(model, tmp_path / "none", "--levels", "x=0")
    assert "use --shape or --levels:\n  x: float32[-1, 2], 0 levels\n  y: float32[-1, 2], 2 levels" in said
    assert "only a Fluid model" in failure(caffe_net(tmp_path, CAFFE_NET), tmp_path / "none", "--levels", "data=1")


def counter():
    calls = layers.create_global_var([1], 0, "float32", persistable=True, name="calls")
    return ["x"], [fluid.data("x", [1]) * layers.increment(calls)]


def printing():
    return ["x"], [layers.Print(fluid.data("x", [1]))]


def positions():
    return ["x"], [layers.add_position_encoding(fluid.data("x", [None, 3, -1]), 1.0, 1.0)]


def noise():
    return ["x"], [fluid.data("x", [2]) + layers.uniform_random([2])]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (counter, "increment: keeps calls from one run to the next"),
        (printing, "print: runs in Python"),
        (noise, "uniform_random: draws random numbers"),
        (positions, "an operator needs other code for each size of axis 2 of x\nhint: .* --shape x=6,3,224"),
        (lambda: (["x"], [fluid.data("x", [1] * 9) * 2]), "x has 9 axes, and the most is 8"),
    ],
)
def test_what_cannot_be_exported_is_named(tmp_path, build, message):
    model = saved(tmp_path / "model", build)
    assert re.match(rf"{re.escape(str(model))}.*: {message}", failure(model, tmp_path / "out"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "riscv64-linux-gnu"], "cannot compile for 'riscv64-linux-gnu'"),
        (["--target", ARM64, "--isa", "avx2"], "has no instruction set 'avx2'"),
        (["--target", "arm64-apple-ios", "--shared"], "--shared is not for iOS"),
        (["--threads", "0"], "--threads must be from 1 to 1024"),
        (["--name", "a-b"], "--name must be a letter"),
        (["--name", "time"], "would hide C's own time.h"),
        (["--name", "TgMath"], "would hide C's own tgmath.h"),
        (["--shape", "y=1,4"], "the model's inputs are x"),
        (["--shape", "x=4"], "x has 2 axes"),
        (["--shape", "x=0,4"], "each size must be from 1"),
        (["--shape", "x=1,5"], "mul"),
        (["--shape", "x=1,4", "--shape", "x=2,4"], "--shape is given twice for x"),
        (["--levels", "y=1"], "the model's inputs are x"),
        (["--levels", "x=9"], "must be from 0 to 8"),
        (["--levels", "x=1", "--levels", "x=2"], "--levels is given twice for x"),
    ],
)
def test_bad_options(tmp_path, options, message):
    assert message in failure(saved(tmp_path / "model", nets.dense), tmp_path / "out", *options)


def test_a_growing_table_is_refused(tmp_path):
    with fluid.program_guard(fluid.Program(), startup := fluid.Program()), fluid.scope_guard(fluid.Scope()):
        rows = fluid.embedding(fluid.data("ids", [None], "int64"), [99, 2], is_distributed=True, param_attr="words")
        (executor := fluid.Executor()).run(startup)
        fluid.io.save_inference_model(str(tmp_path / "model"), ["ids"], [rows], executor)
    assert "lookup_table_v2: uses the growing table words" in failure(tmp_path / "model", tmp_path / "out")


def test_it_warns_of_shapes_that_it_leaves_out(tmp_path, capsys):
    def build():
        return ["a", "b"], [layers.squeeze(fluid.data(name, [-1, -1, 2]), []) for name in "ab"]

    export(saved(tmp_path / "model", build), tmp_path / "out")
    assert "warning: more than 8 plans would be needed, so some shapes are refused" in capsys.readouterr().err


def test_a_shape_that_cannot_be_read(tmp_path, capsys):
    failure(tmp_path, tmp_path / "out", "--shape", "x=1x4")
    assert "must be a name and sizes" in capsys.readouterr().err


def test_sizes_that_are_not_the_callers_to_choose(tmp_path):
    out = tmp_path / "out"
    assert "rows must be -1" in failure(saved(tmp_path / "tagger", nets.tagger), out, "--shape", "ids=9,1")
    net = caffe_net(tmp_path, CAFFE_NET + CAFFE_DENSE)
    assert "axis 3 built in" in failure(net, out, "--shape", "data=1,2,6,-1")


def test_shared_needs_a_compiler_for_the_target(tmp_path, monkeypatch):
    model, other = saved(tmp_path / "model", nets.dense), "armv7-linux-gnueabihf"
    monkeypatch.setenv("CC", "no-such-compiler -O2")
    assert "there is no 'no-such-compiler'" in failure(model, tmp_path / "out", "--shared", target=HOST)
    monkeypatch.setenv("CC", tool("cc"))
    assert "could not link a library for armv7" in failure(model, tmp_path / "out", "--shared", target=other)


def test_it_writes_over_nothing(tmp_path):
    model = saved(tmp_path / "model", nets.dense)
    before = sorted(model.iterdir())
    with pytest.raises(SystemExit, match="is not an empty folder"):
        export(model, model)
    assert sorted(model.iterdir()) == before
