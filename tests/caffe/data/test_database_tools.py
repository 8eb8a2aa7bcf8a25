import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from headrace.caffe.data.databases import open_database
from headrace.caffe.data.imageset import Conversion, convert_imageset
from headrace.caffe.data.means import compute_image_mean
from headrace.caffe.data.writing import write_database
from headrace.errors import OperandError
from headrace.program.caffe.blobs import read_blob
from headrace.program.caffe.schema import pb

pytestmark = pytest.mark.usefixtures("image_files")


def converted(**flags):
    convert_imageset("./", "list.txt", "db", conversion := Conversion(**flags))
    return {key: pb.Datum.FromString(value) for key, value in open_database("db", conversion.backend)}


def tool(line):
    command = [sys.executable, "-m", "headrace", "caffe", *line.split()]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.mark.usefixtures("plyvel")
def test_from_the_command_line(pixels):
    done = tool("convert_imageset --backend=leveldb ./ -noshuffle list.txt db/ --gray=false")
    assert [line.split("] ")[1] for line in done.stderr.splitlines()] == [
        "A total of 5 images.",
        "Opened leveldb db/",
        "Processed 5 files.",
    ]
    done = tool("compute_image_mean -backend leveldb db mean.binaryproto")
    assert f"] mean_value channel [2]: {pixels[:, 2].mean():g}\n" in done.stderr
    assert_allclose(read_blob("mean.binaryproto"), pixels.mean(0, keepdims=True), rtol=1e-6)
    done = tool("convert_imageset ./ list.txt db")
    assert done.returncode == 1
    assert "db already exists\nhint: remove it" in done.stderr


def test_shuffled_gray_and_resized():
    records = converted(shuffle=True, gray=True, resize_height=3, resize_width=5)
    labels = [datum.label for datum in records.values()]
    assert labels != sorted(labels) == [0, 1, 2, 3, 4]
    for at, (key, datum) in enumerate(records.items()):
        assert (key, datum.channels, datum.height, datum.width) == (b"%08d_%d.png" % (at, datum.label), 1, 3, 5)
        assert datum.data == cv2.resize(cv2.imread(f"{datum.label}.png", cv2.IMREAD_GRAYSCALE), (5, 3)).tobytes()


@pytest.mark.parametrize(
    ("flags", "start", "shape"),
    [
        ({"encoded": True, "check_size": True}, b"\x89PNG", (6, 8, 3)),
        ({"encoded": True, "gray": True}, b"\x89PNG", (6, 8)),
        ({"encoded": True, "resize_height": 2, "resize_width": 4}, b"\x89PNG", (2, 4, 3)),
        ({"encode_type": "JPEG"}, b"\xff\xd8", (6, 8, 3)),
    ],
)
def test_encoded(flags, start, shape):
    datum = converted(**flags)[b"00000004_4.png"]
    assert datum.encoded and datum.data.startswith(start)
    assert cv2.imdecode(np.frombuffer(datum.data, np.uint8), cv2.IMREAD_UNCHANGED).shape == shape


def test_unreadable_images_are_logged_and_left_out(log):
    os.remove("1.png")
    Path("3.png").write_bytes(b"")
    assert list(converted()) == [b"00000000_0.png", b"00000002_2.png", b"00000004_4.png"]
    assert "list.txt:2: Could not open or find file ./1.png" in log.text
    assert "Could not decode 3.png (list.txt:4)" in log.text
    assert "Left out 2 of 5" in log.text


@pytest.mark.parametrize(
    ("listed", "flags", "message"),
    [
        ("0.png 0\nsmall.png 1", {"check_size": True}, r"small.png \(list.txt:2\) is 3x2x8"),
        ("lost.png 0", {}, "none of the images of list.txt could be read"),
        ("0.png 0", {"encode_type": "doc"}, "cannot encode an image as 'doc'"),
        ("0.png 0", {"resize_width": 4}, "must both be positive"),
    ],
)
def test_a_failed_conversion_leaves_nothing(backend, listed, flags, message):
    cv2.imwrite("small.png", cv2.imread("0.png")[:2])
    Path("list.txt").write_text(listed)
    before = set(os.listdir())
    with pytest.raises(OperandError, match=message):
        converted(backend=backend, **flags)
    assert set(os.listdir()) == before


def test_an_lmdb_grows_and_appears_only_at_the_end():
    def transactions():
        for key in (b"a", b"b" * 600):
            yield [(key, bytes(12 << 20))]
            assert not os.path.exists("db")

    write_database("db", "lmdb", transactions())
    assert [len(value) for _, value in open_database("db", "lmdb")] == [12 << 20] * 2


def test_a_mean_does_not_lose_small_terms(database):
    database([np.full((1, 1, 1), value) for value in [2.0**24] + [1.0] * 127])
    compute_image_mean("db", "lmdb", "mean")
    assert read_blob("mean").item() == pytest.approx((2**24 + 127) / 128, abs=0.02)


def test_a_failed_mean_keeps_the_old_file(pixels, database):
    database([pixels[0], pixels[1, :1]])
    Path("mean").write_text("old")
    with pytest.raises(OperandError, match="'00001' of db is 1x6x8, but the record '00000' of db is 3x6x8"):
        compute_image_mean("db", "lmdb", "mean")
    assert Path("mean").read_text() == "old"


@pytest.mark.parametrize("flag", ["check_size", "encoded"])
def test_exchange_with_real_caffe(backend, flag, pixels, real_caffe, data_net):
    converted(backend=backend, **{flag: True})
    real_caffe("convert_imageset", f"-{flag}", "-backend", backend, "./", "list.txt", "theirs")
    assert list(open_database("db", backend)) == list(open_database("theirs", backend))
    compute_image_mean("theirs", backend, "our_mean")
    real_caffe("compute_image_mean", "-backend", backend, "db", "their_mean")
    assert Path("our_mean").read_bytes() == Path("their_mean").read_bytes()
    ours = data_net("batch_size: 7", 'mean_file: "our_mean" crop_size: 3 scale: 0.1', backend).forward()["data"]
    script = "import caffe, numpy; net = caffe.Net('net.prototxt', 1); numpy.save('x', net.forward()['data'])"
    real_caffe("python", "-c", script)
    assert_array_equal(ours, np.load("x.npy"))
