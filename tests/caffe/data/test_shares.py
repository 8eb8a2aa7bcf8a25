"""Each of several solvers reads its own part of what one solver would read."""

from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest

from headrace import caffe
from headrace.caffe.data.writing import write_database
from headrace.caffe.parallel import places
from headrace.errors import ProgramError
from headrace.program.caffe.schema import pb

SOLVERS, BATCH, ITEMS = 3, 2, 11
LAYERS = {
    "Data": 'data_param { source: "db" backend: LMDB rand_skip: 50 batch_size: BATCH }',
    "ImageData": 'image_data_param { source: "images.txt" shuffle: true rand_skip: 50 batch_size: BATCH }',
    "HDF5Data": 'hdf5_data_param { source: "files.txt" shuffle: true batch_size: BATCH }',
    "WindowData": """transform_param { crop_size: 4 mirror: true }
        window_data_param { source: "windows.txt" fg_fraction: 0.4 batch_size: BATCH }""",
    "MemoryData": "memory_data_param { channels: 1 height: 1 width: 2 batch_size: BATCH }",
    "DummyData": 'dummy_data_param { shape { dim: BATCH dim: 3 } data_filler { type: "gaussian" } }',
}


@pytest.fixture(autouse=True)
def sources(in_scratch_folder, monkeypatch):
    monkeypatch.setattr(places, "_chosen", {})
    images = np.random.default_rng(0).integers(256, size=(ITEMS, 8, 8, 3), dtype=np.uint8)
    datums = [caffe.io.array_to_datum(image.transpose(2, 0, 1), at) for at, image in enumerate(images)]
    write_database("db", "lmdb", [[(b"%02d" % at, each.SerializeToString()) for at, each in enumerate(datums)]])
    for at, image in enumerate(images):
        cv2.imwrite(f"{at}.png", image)
    Path("images.txt").write_text("".join(f"{at}.png {at}\n" for at in range(ITEMS)))
    windows = "3 8 8 2\n1 0.9 0 0 5 5\n0 0.1 2 2 7 7\n"
    Path("windows.txt").write_text("".join(f"# {at}\n{at}.png\n{windows}" for at in range(ITEMS)))
    for name, rows in ("a.h5", np.arange(4)), ("b.h5", np.arange(4, ITEMS)):
        with h5py.File(name, "w") as file:
            file["x"], file["label"] = images[rows], rows
    Path("files.txt").write_text("a.h5\nb.h5")
    yield
    caffe.logs.keep_quiet(False)


def solver_with(kind, fields, rank, count, batch=BATCH, more=""):
    caffe.set_solver_count(count)
    caffe.set_solver_rank(rank)
    layer = f'layer {{ type: "{kind}" top: "x" top: "label" {fields.replace("BATCH", str(batch))} }}'
    Path("solver").write_text(f"net_param {{ {layer} {more} }} random_seed: 2 test_iter: 1 test_interval: 1")
    solver = caffe.get_solver("solver")
    if kind == "MemoryData":
        solver.net.set_input_arrays(np.arange(24.0).reshape(12, 1, 1, 2), np.arange(12.0))
    return solver


def batches(net, count=5):
    return [{name: values.copy() for name, values in net.forward().items()} for _ in range(count)]


@pytest.mark.parametrize("kind", LAYERS)
def test_the_batches_of_all_are_those_of_one(kind):
    wholes = batches(solver_with(kind, LAYERS[kind], 0, 1, BATCH * SOLVERS).net)
    for rank in range(SOLVERS):
        for own, whole in zip(batches(solver_with(kind, LAYERS[kind], rank, SOLVERS).net), wholes):
            np.testing.assert_equal(own, {name: values[rank::SOLVERS] for name, values in whole.items()})


def test_records_are_dealt_as_caffe_deals_them():
    """Caffe 1.0 gives these labels."""
    solver = solver_with("Data", LAYERS["Data"].replace("rand_skip: 50", ""), 1, SOLVERS)
    assert [each["label"].tolist() for each in batches(solver.net, 3)] == [[1, 4], [7, 10], [2, 5]]
    assert [each["label"].tolist() for each in batches(solver.test_nets[0], 2)] == [[0, 1], [2, 3]]


def test_the_records_of_others_are_not_decoded():
    good = pb.Datum(channels=1, height=1, width=1, data=b"\7").SerializeToString()
    write_database("spoilt", "lmdb", [[(b"0", good), (b"1", good), (b"2", good), (b"3", b"\xff")]])
    fields = 'data_param { source: "spoilt" backend: LMDB batch_size: 2 }'
    assert [each["x"].sum() for each in batches(solver_with("Data", fields, 0, 2).net, 3)] == [14] * 3
    with pytest.raises(ProgramError, match="spoilt"):
        solver_with("Data", fields, 1, 2)


def test_each_solver_crops_in_its_own_way():
    Path("images.txt").write_text("0.png 0")
    fields = f"{LAYERS['ImageData']} transform_param {{ crop_size: 2 mirror: true }}"
    first, second = (solver_with("ImageData", fields, rank, 2).net.forward()["x"] for rank in (0, 1))
    assert not np.array_equal(first, second)


def test_what_is_refused():
    output = 'layer { type: "HDF5Output" bottom: "x" bottom: "label" hdf5_output_param { file_name: "out.h5" } }'
    with pytest.raises(ProgramError, match="training net of several solvers"):
        solver_with("Data", LAYERS["Data"], 0, 2, more=output)
    with pytest.raises(ProgramError, match="rank is 2, but the count of solvers is only 2"):
        solver_with("Data", LAYERS["Data"], 2, 2)
    with pytest.raises(ProgramError, match="at least 1"):
        caffe.set_solver_count(0)


def test_a_job_sets_the_rank_and_count(monkeypatch):
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "3")
    monkeypatch.setenv("PADDLE_TRAINER_ID", "2")
    caffe.set_solver_count(3)
    caffe.set_solver_rank(2)
    assert (caffe.solver_rank(), caffe.solver_count()) == (2, 3)
    with pytest.raises(ProgramError, match="started with 3 solvers"):
        caffe.set_solver_count(2)
    with pytest.raises(ProgramError, match="started as solver 2"):
        caffe.set_solver_rank(0)
    solver = solver_with("Data", LAYERS["Data"].replace("rand_skip: 50", ""), 0, 1)
    assert (caffe.solver_rank(), caffe.solver_count()) == (0, 1)
    assert solver.net.forward()["label"].tolist() == [0, 1]
