import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from headrace import caffe
from headrace.errors import ProgramError
from headrace.program.caffe.blobs import encode_blob
from headrace.program.caffe.schema import pb


def encoded(image):
    return pb.Datum(data=bytes(cv2.imencode(".png", image.transpose(1, 2, 0))[1]), encoded=True).SerializeToString()


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


@pytest.mark.parametrize("size", [1, 3, 5, 12])
def test_records_come_round_and_round(backend, size, pixels, database, data_net, passes):
    database(pixels, backend)
    data, labels = passes(data_net(f"batch_size: {size}", backend=backend), 7)
    assert labels == [at % 5 for at in range(7 * size)]
    assert_array_equal(data, pixels[np.arange(7 * size) % 5])


def test_kinds_of_datum_can_share_a_batch(pixels, database, data_net):
    database([pixels[0], pixels[1] / -4, encoded(pixels[2])])
    assert_array_equal(data_net("batch_size: 3").forward()["data"], [pixels[0], pixels[1] / -4, pixels[2]])


@pytest.mark.parametrize(
    ("fields", "transform", "channels"),
    [("", "force_color: true", 3), ("", "force_gray: true", 1), ("force_encoded_color: true", "", 3)],
)
def test_channels_can_be_forced(fields, transform, channels, pixels, database, data_net):
    gray = pixels[0, :1]
    database([encoded(gray), encoded(gray.repeat(3, 0))])
    data = data_net(f"batch_size: 2 {fields}", transform).forward()["data"]
    assert_array_equal(data, [gray.repeat(channels, 0)] * 2)


def test_batches_may_differ_in_size(pixels, database, data_net):
    database([pixels[0], pixels[1, :, :4]])
    net = data_net("batch_size: 1")
    assert [net.forward()["data"].shape[2] for _ in range(3)] == [6, 4, 6]


def test_rand_skip_follows_the_seed(pixels, database, data_net, log):
    database(pixels)
    starts = []
    for seed in (1, 2, 3, 4, 1):
        caffe.set_random_seed(seed)
        starts.append(data_net("batch_size: 1 rand_skip: 4000000000").forward()["label"].item())
    skips = [int(line.split()[2]) for line in log.messages if line.startswith("Skipping first")]
    assert starts == [skip % 5 for skip in skips]
    assert len(set(skips)) == 4


@pytest.mark.parametrize("crop", [0, 3])
def test_mean_and_scale(crop, pixels, database, data_net):
    database(pixels)
    Path("mean").write_bytes(encode_blob(pixels[4:] / 2))
    window = np.s_[..., 1:4, 2:5] if crop else ...
    values = "mean_value: 1 mean_value: 2 mean_value: 3", np.reshape([1.0, 2, 3], (3, 1, 1))
    for fields, mean in (('mean_file: "mean"', pixels[4] / 2), values, ("mean_value: 7", 7.0)):
        data = data_net(transform=f"{fields} scale: 0.25 crop_size: {crop}").forward()["data"]
        assert_array_equal(data, (pixels[:2] - mean)[window] / 4)


def test_training_draws_every_crop_and_mirror(pixels, database, data_net):
    database(pixels[:1])
    Path("mean").write_bytes(encode_blob(pixels[4:]))
    net = data_net("batch_size: 300", 'crop_size: 5 mirror: true mean_file: "mean"', phase=caffe.TRAIN)
    centred = pixels[0] - pixels[4].astype("float32")
    crops = [centred[:, y : y + 5, x : x + 5][..., ::step] for y in range(2) for x in range(4) for step in (1, -1)]
    assert {each.tobytes() for each in net.forward()["data"]} == {each.tobytes() for each in crops}


def test_nets_share_a_database_and_leave_it_untouched(backend, pixels, database, data_net, passes):
    database(pixels, backend)
    Path("db/lock.mdb").unlink(missing_ok=True)
    before = contents("db")
    os.chmod("db", 0o555)
    first, second = data_net(backend=backend), data_net(backend=backend)
    assert passes(first, 2)[1] == [0, 1, 2, 3]
    del first
    assert passes(second, 8)[1] == [0, 1, 2, 3, 4] * 3 + [0]
    assert contents("db") == before
    os.chmod("db", 0o755)


def test_leveldb_with_snappy_tables_that_another_holds_open(plyvel, pixels, database, data_net, passes):
    images = pixels[:, :, :1, :1].repeat(100, 2)
    database(images, "leveldb")
    with plyvel.DB("db", compression="snappy"):  # which turns the log into a table
        before = contents("db")
        assert any(name.endswith(".ldb") for name in before)
        assert_array_equal(passes(data_net("batch_size: 1", backend="leveldb"), 5)[0], images)
        assert contents("db") == before


def test_a_database_made_anew_is_read_anew(backend, pixels, database, data_net):
    database(pixels[:2], backend)
    old = data_net(backend=backend)
    shutil.rmtree("db")
    database(pixels[2:], backend)
    assert_array_equal(data_net(backend=backend).forward()["data"], pixels[2:4])
    assert_array_equal(old.forward()["data"], pixels[:2])


def test_bad_databases_are_named(backend, pixels, database, data_net):
    def refused(message, backend=backend):
        with pytest.raises(ProgramError, match=rf"net.prototxt:1: layer 'in' \(Data\): .*{message}"):
            data_net(backend=backend)

    refused("the database db does not exist")
    os.mkdir("db")
    refused("holds no database")
    os.rmdir("db")
    database([], backend)
    refused("the database db is empty")
    refused(f"\nhint: write `backend: {backend.upper()}`", {"lmdb": "leveldb", "leveldb": "lmdb"}[backend])
    shutil.rmtree("db")
    database(pixels.repeat(100, 0), backend)
    largest = max(Path("db").iterdir(), key=lambda file: file.stat().st_size)
    if backend == "lmdb":
        os.truncate(largest, 20000)
        refused("the database db is cut off")
    largest.write_bytes(b"\1" * 40000)
    refused("the database db is damaged")


def test_a_windows_path_with_a_zero_is_named(net_of):
    with pytest.raises(ProgramError, match=r"net.prototxt:1: .*holds a zero byte"):
        net_of("Data", r'data_param { source: "folds\0" batch_size: 1 }')


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (b"\xff\xff", "is damaged, or not a Datum"),
        (pb.Datum(channels=1, height=2, width=2, data=b"abc").SerializeToString(), "claims 1x2x2 values and holds 3"),
        (pb.Datum(data=b"abc", encoded=True).SerializeToString(), "not an image"),
        (np.zeros((3, 6, 7), np.uint8), "is 3x6x7, but the record '00004' of db in the same batch is 3x6x8"),
    ],
)
def test_a_bad_record_fails_its_own_batch_and_later_ones(record, message, pixels, database, data_net, passes):
    database([*pixels, record])
    net = data_net()
    assert passes(net, 2)[1] == [0, 1, 2, 3]
    for _ in range(2):
        with pytest.raises(ProgramError, match=f"net.prototxt:1: .*the record '00005' of db.*{message}"):
            net.forward()


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ('mean_file: "mean"', "is 3x6x8, but the mean mean is 3x4x4"),
        ('mean_file: "none"', "mean_file none: cannot read"),
        ('mean_file: "mean" mean_value: 1', "at the same time"),
        ("mean_value: 1 mean_value: 2", "2 mean_value entries, and its images have 3"),
        ("crop_size: 7", "smaller than the crop_size of 7"),
        ("force_color: true force_gray: true", "both force_color and force_gray"),
    ],
)
def test_bad_transforms_are_named(transform, message, pixels, database, data_net):
    database(pixels)
    Path("mean").write_bytes(encode_blob(np.zeros((1, 3, 4, 4))))
    with pytest.raises(ProgramError, match=message):
        data_net(transform=transform)
