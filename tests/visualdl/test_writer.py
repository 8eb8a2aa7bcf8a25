"""The calls of VisualDL 2."""

import io
import wave

import numpy as np
import pytest
from google.protobuf import text_format
from tensorboard.plugin_util import markdown_to_safe_html
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data
from tensorboard.plugins.projector import ProjectorConfig
from tensorboard.util.tensor_util import make_ndarray
from visualdl.logs import images, read, scalars

from headrace import fluid
from headrace.errors import ProgramError
from headrace.visualdl import LogWriter


@pytest.fixture
def writer(tmp_path):
    return LogWriter(tmp_path)


def test_scalars_may_be_fetched_arrays(writer, tmp_path):
    tensor = fluid.create_lod_tensor(np.float32([[4]]), [[1]], fluid.CPUPlace())
    for step, value in enumerate([1, np.float32([2]), [[3.0]], tensor, "5", np.inf, 1e300]):
        writer.add_scalar("损失/train", value, np.int64([step]), walltime=1500)
    assert scalars(tmp_path, "损失/train") == list(enumerate([1, 2, 3, 4, 5, np.inf, np.inf]))
    assert read(tmp_path).Scalars("损失/train")[0].wall_time == 1.5


def test_a_group_of_scalars_is_a_run_for_each(writer, tmp_path):
    writer.add_scalars("loss", {"train": 1, "test": 2}, 7)
    assert [scalars(tmp_path / run, "loss") for run in ("train", "test")] == [[(7, 1)], [(7, 2)]]


def test_histogram(writer, tmp_path):
    writer.add_histogram("h", [[0, 1], [1, 4]], 0, buckets=2)
    writer.add_histogram("h", np.full(3, 1e30), 1)
    writer.add_histogram("h", [-1e308, 1e308], 2)
    with pytest.warns(match="NaN or infinite"):
        writer.add_histogram("h", [np.nan, 1, np.inf], 3)
        writer.add_histogram("h", [np.nan], 4)
    first, *others = (event.histogram_value for event in read(tmp_path).Histograms("h"))
    assert (first.min, first.bucket_limit, first.bucket, first.sum, first.sum_squares) == (0, [2, 4], [3, 1], 6, 18)
    assert [each.bucket for each in others] == [[3], [2], [1]]


@pytest.mark.parametrize("text", ["# *a* <unk> &amp; ![b](c)", "```\n<b>a</b>\n````\n_b_", "a  b\n\n- c", "你好"])
def test_text_is_not_taken_for_markdown(writer, tmp_path, text):
    writer.add_text("t", text, 0)
    [event] = read(tmp_path).Tensors("t")
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    assert markdown_to_safe_html(make_ndarray(event.tensor_proto).item()) == f"<pre><code>{escaped}\n</code></pre>"


def test_texts_with_no_step_do_not_replace_each_other(writer, tmp_path):
    for step in (None, None, 5, None):
        writer.add_text("t", "lone \ud800", step)
    assert [event.step for event in read(tmp_path).Tensors("t")] == [0, 1, 5, 6]


def test_images_in_any_layout(writer, tmp_path):
    pixels = np.arange(24, dtype="uint8").reshape(2, 4, 3)
    unit = np.array([[0, 0.5, 1]])
    writer.add_image("i", pixels, 0)
    writer.add_image("i", pixels.transpose(2, 0, 1), 1, dataformats="CHW")
    writer.add_image("i", unit, 2, dataformats="HW")
    writer.add_image("i", [[-5, np.nan, 300]], 3, dataformats="HW")
    writer.add_image("i", np.stack([pixels] * 9), 4, dataformats="NHWC")
    shown = images(tmp_path, "i")
    assert shown[0].tolist() == shown[1].tolist() == shown[4][2:, :4].tolist() == pixels.tolist()
    assert (shown[2].tolist(), shown[3].tolist(), shown[4].shape) == ([[0, 127, 255]], [[0, 0, 255]], (4, 32, 3))
    assert unit.max() == 1


def test_a_matrix_pads_its_images(writer, tmp_path):
    cells = [np.full((3, 3, 3), 9), np.full((1, 1, 1), 7), np.full((3, 3, 3), 5)]
    writer.add_image_matrix("m", cells, 0, scale=2)
    writer.add_image_matrix("m", cells, 1, rows=1)
    square, row = images(tmp_path, "m").values()
    assert square[1::3, 1::3].tolist() == [[[9] * 3, [7] * 3], [[5] * 3, [0] * 3]]
    assert row.shape == (1, 3, 3)


def test_figure(writer, tmp_path):
    from matplotlib.figure import Figure

    writer.add_figure("f", Figure((2, 1), dpi=10, facecolor="red"), 0)
    assert images(tmp_path, "f")[0].tolist() == [[[255, 0, 0]] * 20] * 10


def test_audio(writer, tmp_path):
    with pytest.warns(match="clipped"):
        writer.add_audio("a", [[0, 0.5, -2]], 0, sample_rate=100)
    with wave.open(io.BytesIO(read(tmp_path).Audio("a")[0].encoded_audio_string)) as sound:
        assert (sound.getframerate(), np.frombuffer(sound.readframes(9), "<i2").tolist()) == (100, [0, 16383, -32767])


def test_curves(writer, tmp_path):
    labels, scores = [[0], [1], [0], [1], [1]], [0.1, 0.4, 0.6, 0.7, 1]
    writer.add_pr_curve("pr", labels, scores, 0, num_thresholds=3, weights=2)
    writer.add_roc_curve("roc", labels, scores, 0, num_thresholds=101)
    expected = [[6, 4, 2], [4, 2, 0], [0, 2, 4], [0, 2, 4], [0.6, 2 / 3, 1], [1, 2 / 3, 1 / 3]]
    np.testing.assert_allclose(make_ndarray(read(tmp_path).Tensors("pr")[0].tensor_proto), expected, rtol=1e-6)
    assert scalars(tmp_path, "roc/auc") == [(0, pytest.approx(5 / 6))]
    assert images(tmp_path, "roc")


def test_hparams(writer, tmp_path):
    writer.add_hparams({"lr": np.float32([0.5]), "net": "cnn", "bn": True, "sizes": [1, 2], "seed": None}, ["loss"])
    [content] = read(tmp_path).PluginTagToContent("hparams").values()
    given = parse_session_start_info_plugin_data(content).hparams
    values = {name: getattr(value, value.WhichOneof("kind")) for name, value in given.items()}
    assert values == {"lr": 0.5, "net": "cnn", "bn": True, "sizes": "[1, 2]"}


@pytest.mark.parametrize(
    ("arguments", "table"),
    [
        ({}, "0\n1\n"),
        ({"metadata": ["a\tb\n", " "]}, "a\\tb\\n\n' '\n"),
        ({"labels": np.int64([[7], [8]])}, "7\n8\n"),
        ({"metadata": [["a", "b"], [1, 2]]}, "label_0\tlabel_1\na\t1\nb\t2\n"),
        ({"metadata": [["a", "b"]], "labels_meta": ["word"]}, "word\trow\na\t0\nb\t1\n"),
    ],
)
def test_embeddings_join_those_of_earlier_writers(writer, tmp_path, arguments, table):
    LogWriter(tmp_path).add_embeddings("earlier", hot_vectors=np.eye(4))
    writer.add_embeddings('词 "x"', np.eye(5))
    writer.add_embeddings('词 "x"', [[1, 2, 3], [4, 5, 6]], **arguments)
    earlier, entry = text_format.Parse((tmp_path / "projector_config.pbtxt").read_text(), ProjectorConfig()).embeddings
    assert (earlier.tensor_name, entry.tensor_name, entry.tensor_shape) == ("earlier", '词 "x"', [2, 3])
    assert np.fromfile(tmp_path / entry.tensor_path, "<f4").tolist() == [1, 2, 3, 4, 5, 6]
    assert (tmp_path / entry.metadata_path).read_text() == table


BAD = {
    r"'a' must be one number, got float64\[2\]": lambda w: w.add_scalar("a", np.ones(2), 0),
    "Executor.run": lambda w: w.add_scalar("a", fluid.Program().global_block().create_var(name="v", shape=[1]), 0),
    "step must be a whole number, got 0.5": lambda w: w.add_scalar("a", 1, 0.5),
    "step must be at most": lambda w: w.add_scalar("a", 1, 2**63),
    "walltime must be milliseconds": lambda w: w.add_scalar("a", 1, 0, np.nan),
    "tag must be a string, got 3": lambda w: w.add_scalar(3, 1, 0),
    "must be a number, got 'x'": lambda w: w.add_scalars("a", {"good": 1, "bad": "x"}, 0),
    "at least one number": lambda w: w.add_histogram("a", [], 0),
    "rows of one length": lambda w: w.add_histogram("a", [[1], [2, 3]], 0),
    "buckets must be at least 1": lambda w: w.add_histogram("a", [1], 0, buckets=0),
    "laid out as HWC": lambda w: w.add_image("a", np.ones((3, 8, 8)), 0),
    "dataformats must be": lambda w: w.add_image("a", np.ones((3, 3)), 0, dataformats="HH"),
    "rows must be": lambda w: w.add_image_matrix("a", np.ones((2, 2, 2, 3)), 0, rows=3),
    "a matplotlib Figure": lambda w: w.add_figure("a", None, 0),
    "one channel": lambda w: w.add_audio("a", np.ones((2, 5)), 0),
    "labels must be all 0 or 1": lambda w: w.add_pr_curve("a", [2], [0.5], 0),
    "a probability for each of 1": lambda w: w.add_roc_curve("a", [1], [[0.5, 0.5]], 0),
    "2, one for each row, got 1": lambda w: w.add_embeddings("a", np.eye(2), ["x"]),
    "finite numbers": lambda w: w.add_embeddings("a", [[np.nan]]),
    "mat and hot_vectors": lambda w: w.add_embeddings("a", [[1]], hot_vectors=[[1]]),
    "no input_spec": lambda w: w.add_graph(fluid.Program(), [1]),
    "no such file": lambda w: w.add_graph(w.logdir + "/absent"),
    "a Program or the path": lambda w: w.add_graph(3),
    "cannot make the log folder": lambda w: LogWriter(__file__),
    "a local folder": lambda w: LogWriter("memory://logs"),
    "type must be": lambda w: w.scalar("a", "long"),
    "12 numbers": lambda w: w.image("a", 1).add_sample([2, 2, 3], [1]),
    "index must be at least 0": lambda w: w.image("a", 1).set_sample(-1, [1, 1], [1]),
    "a frame takes 2": lambda w: w.audio("a", 1).add_sample([8000, 2, 1], [1]),
    "row of 'x' must be at most 0": lambda w: w.embedding().add_embeddings_with_word_dict([[1]], {"x": 1}),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_names_its_cause_and_line_and_writes_nothing(writer, tmp_path, message):
    with pytest.raises(ProgramError, match=message) as caught:
        BAD[message](writer)
    assert str(caught.value).startswith(f"{__file__}:{BAD[message].__code__.co_firstlineno}: ")
    assert not list(tmp_path.iterdir())
