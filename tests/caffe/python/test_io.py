import io
import sys
from pathlib import Path

import numpy as np
import pytest
from caffe.python.recording import noise, picture
from PIL import Image

from headrace import caffe
from headrace.caffe.proto.caffe_pb2 import BlobProto, Datum
from headrace.errors import ProgramError


def transformer(channels=3):
    made = caffe.io.Transformer({"data": (1, channels, 4, 5)})
    made.set_transpose("data", (2, 0, 1))
    return made


def test_an_image_loads_from_a_path_or_an_open_file(tmp_path):
    path = Path(picture(tmp_path, "RGB"))
    with path.open("rb") as file:
        for source in path, file, io.BytesIO(path.read_bytes()):
            np.testing.assert_allclose(caffe.io.load_image(source), np.asarray(Image.open(path)) / 255, rtol=1e-6)


@pytest.mark.parametrize(("mode", "name"), [("LA", "a.png"), ("L", "a.gif"), ("1", "a.png")])
def test_other_kinds_of_image_have_one_or_three_channels(mode, name, tmp_path):
    image = Image.open(picture(tmp_path, mode))
    image.save(tmp_path / name)
    grey = np.asarray(image.convert("L"))[..., None] / 255
    for color in True, False:
        expected = np.repeat(grey, 3 if color else 1, 2)
        np.testing.assert_allclose(caffe.io.load_image(tmp_path / name, color), expected, atol=1e-6)


def test_a_bad_image_is_named(tmp_path):
    path = Path(picture(tmp_path, "RGB"))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(OSError, match=r"RGB\.png is cut off"):
        caffe.io.load_image(path)
    with pytest.raises(FileNotFoundError, match=r"absent\.png"):
        caffe.io.load_image(tmp_path / "absent.png")


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage", None)
    with pytest.raises(ModuleNotFoundError, match=r"headrace\[caffe\]"):
        caffe.io.load_image("a.png")


def test_preprocess_leaves_its_argument_alone_and_deprocess_undoes_it():
    grey, image = transformer(channels=1), noise(4, 5, 1)
    grey.set_raw_scale("data", 255)
    grey.set_mean("data", [100])
    item = grey.preprocess("data", image)
    np.testing.assert_array_equal(image, noise(4, 5, 1))
    for given in item, item[None], item[0]:
        np.testing.assert_allclose(grey.deprocess("data", given), image, atol=1e-6)


def test_a_mean_image_is_resized():
    made = transformer()
    made.set_mean("data", np.arange(3.0)[:, None, None] * np.ones((9, 9)))
    np.testing.assert_allclose(made.preprocess("data", np.zeros((4, 5, 3)))[:, 3, 4], [0, -1, -2], atol=1e-6)


def test_doubles_are_read():
    blob = BlobProto(shape={"dim": [2]}, double_data=[1, 2], double_diff=[3, 4])
    assert [caffe.io.blobproto_to_array(blob, diff).tolist() for diff in (False, True)] == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: caffe.io.blobproto_to_array(BlobProto(shape={"dim": [2]}, data=[1])), r"\[2\] holds 1 numbers"),
        (lambda: caffe.io.array_to_blobproto(np.ones(2), np.ones(3)), r"and the diff \[3\]"),
        (lambda: caffe.io.blobprotovector_str_to_arraylist(b"\x0a\x09\x00"), "cut off"),
        (lambda: caffe.io.array_to_datum(np.ones((2, 2))), "channels, height and width"),
        (lambda: caffe.io.datum_to_array(Datum(data=b"abc", encoded=True)), "load_image"),
        (lambda: caffe.io.datum_to_array(Datum(channels=1, height=1, width=2, data=b"abc")), "holds 3 numbers"),
        (lambda: caffe.io.resize_image(np.ones((2, 2)), (3, 3)), "a grey image needs"),
        (lambda: caffe.io.resize_image(np.ones((2, 2, 1)), (3, 0)), "whole and positive"),
        (lambda: caffe.io.oversample([np.ones((2, 2, 1))], (3, 1)), "cannot crop 3x1"),
        (lambda: transformer().set_raw_scale("date", 2), "no input 'date'"),
        (lambda: transformer().set_transpose("data", (0, 0, 1)), "not an order"),
        (lambda: transformer().set_channel_swap("data", (1, 0)), "has 3 channels"),
        (lambda: transformer().set_mean("data", np.ones((1, 3, 4, 5))), r"mean\[0\]"),
        (lambda: transformer().deprocess("data", np.ones((2, 3, 4, 5))), "one item"),
    ],
)
def test_bad_arguments_are_reported_at_the_call(call, message):
    with pytest.raises(ProgramError, match=message) as raised:
        call()
    assert str(raised.value).startswith(f"{__file__}:{call.__code__.co_firstlineno}:")
