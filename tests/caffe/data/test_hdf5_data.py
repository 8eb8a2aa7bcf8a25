import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from headrace import caffe
from headrace.errors import ProgramError

SOURCE = 'hdf5_data_param { source: "list.txt" batch_size: 3 %s }'


def write(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)


@pytest.fixture(autouse=True)
def two_files(in_scratch_folder, pixels):
    write("a.h5", data=pixels[:2], label=[0, 1])
    write("b é.h5", data=pixels[2:].astype(">f8"), label=[2.0, 3.0, 4.0])
    Path("list.txt").write_bytes("\ufeffa.h5\r\n\r\nb é.h5\r\n".encode())


def test_batches_run_across_files(pixels, net_of, passes):
    data, labels = passes(net_of("HDF5Data", SOURCE % ""), 5)
    assert labels == [0, 1, 2, 3, 4] * 3
    assert_array_equal(data, np.concatenate([pixels] * 3))


def test_a_list_from_windows(net_of, passes):
    os.renames("a.h5", "my data/é.h5")
    Path("list.txt").write_bytes('\ufeff"my data\\é.h5"\r\n\r\n.\\b é.h5 \r\n'.encode())
    assert passes(net_of("HDF5Data", SOURCE % ""), 5)[1] == [0, 1, 2, 3, 4] * 3


def test_shuffling_keeps_rows_together(pixels, net_of, passes):
    data, labels = passes(net_of("HDF5Data", SOURCE % "shuffle: true"), 50)
    rounds = np.reshape(labels, (30, 5))
    assert (np.sort(rounds) == range(5)).all()
    assert set(rounds[:, 0]) == set(range(5))
    assert_array_equal(data, pixels[rounds.ravel().astype(int)])


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        ({"x": [1], "label": [1]}, r"a.h5 has no dataset 'data'\nhint: .*\['label', 'x'\]"),
        ({"data": [1, 2], "label": [1]}, "differ in their rows"),
        ({"data": [b"a"], "label": [1]}, "not numbers"),
        ({"data": [], "label": []}, "has no rows"),
        ({"data": [1], "label": [1]}, r"list.txt:3: b é.h5 has rows of {'data': \[3, 6, 8\]"),
    ],
)
def test_bad_datasets_are_named(datasets, message, net_of):
    write("a.h5", **datasets)
    with pytest.raises(ProgramError, match=message):
        net_of("HDF5Data", SOURCE % "")


@pytest.mark.parametrize(
    ("fields", "listed", "message"),
    [
        (SOURCE % "", "a.h5 lost.h5", "list.txt:1: the HDF5 file lost.h5 does not exist"),
        (SOURCE % "", "list.txt", "Failed opening HDF5 file list.txt"),
        (SOURCE.replace("list.txt", "a.h5") % "", "", "the source a.h5 is an HDF5 file"),
        (SOURCE % "" + "transform_param { scale: 2 }", "a.h5", "does not transform data"),
    ],
)
def test_bad_sources_are_named(fields, listed, message, net_of):
    Path("list.txt").write_text(listed)
    with pytest.raises(ProgramError, match=message):
        net_of("HDF5Data", fields)


def test_output_gains_rows_at_each_pass(pixels):
    Path("net.prototxt").write_text(
        f'layer {{ type: "HDF5Data" top: "data" top: "label" {SOURCE % ""} }}'
        'layer { type: "HDF5Output" bottom: "data" bottom: "label" hdf5_output_param { file_name: "out.h5" } }'
    )
    write("out.h5", data=[1])
    net = caffe.Net("net.prototxt", caffe.TEST)
    for count in (3, 6):
        net.forward()
        with h5py.File("out.h5") as file:
            assert_array_equal(file["data"], pixels[np.arange(count) % 5])
            assert_array_equal(file["label"], np.arange(count).reshape(-1, 1, 1, 1) % 5)
