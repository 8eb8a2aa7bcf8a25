"""`headrace caffe convert_mnist_data` and `convert_cifar_data`, with which Caffe's tutorials begin."""

import argparse
import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from headrace.cli.caffe.databases import add_backend
from headrace.cli.caffe.flags import AddParser, add_tool
from headrace.errors import Origin, blame

if TYPE_CHECKING:
    from headrace.caffe.data.databases import Record
    from headrace.runtime.scope import Array

_MOST_BYTES = 16 << 30
_RECORDS_AT_ONCE = 1000
_CIFAR_IMAGE = (3, 32, 32)
_CIFAR_FILES = {"train": [f"data_batch_{number}.bin" for number in range(1, 6)], "test": ["test_batch.bin"]}


def add_commands(add_parser: AddParser) -> None:
    example = "train-images-idx3-ubyte train-labels-idx1-ubyte mnist_train_lmdb"
    parser = add_tool(add_parser, "convert_mnist_data", _mnist, "make a database from MNIST's files", example)
    parser.add_argument("images", metavar="IMAGE_FILE")
    parser.add_argument("labels", metavar="LABEL_FILE")
    parser.add_argument("database", metavar="DB_NAME", help="a folder that does not exist yet")
    add_backend(parser)

    example = "data/cifar10 examples/cifar10 lmdb"
    parser = add_tool(add_parser, "convert_cifar_data", _cifar, "make databases from CIFAR-10's binary files", example)
    parser.add_argument("source", metavar="INPUT_FOLDER", help="with data_batch_1.bin and the others")
    parser.add_argument("target", metavar="OUTPUT_FOLDER", help="for cifar10_train_lmdb and cifar10_test_lmdb")
    parser.add_argument("backend", type=str.lower, choices=("lmdb", "leveldb"))


def _mnist(options: argparse.Namespace) -> None:
    images, labels = _read_idx(options.images, "images", rank=3), _read_idx(options.labels, "labels", rank=1)
    if len(images) != len(labels):
        raise Origin(options.labels).error(f"has {len(labels)} labels for the {len(images)} images of {options.images}")
    _write(options.database, options.backend, images[:, None], labels, digits=8)


def _read_idx(path: str, kind: str, rank: int) -> "Array":
    """The file holds a mark that gives the rank, then the sizes, then bytes."""
    data = _read(path)
    start = 4 + 4 * rank
    if len(data) < start or list(data[:4]) != [0, 0, 8, rank]:
        hint = "unpack it with gunzip" if bytes(data[:2]) == b"\x1f\x8b" else "the images come before the labels"
        raise Origin(path).error(f"is not a file of MNIST {kind}", hint)
    shape = data[4:start].view(">u4").tolist()
    if len(data) - start < (size := math.prod(shape)):
        raise Origin(path).error(f"is cut off: {kind} of the shape {shape} need {size} bytes, got {len(data) - start}")
    return data[start : start + size].reshape(shape)


def _cifar(options: argparse.Namespace) -> None:
    import numpy as np

    parts = {
        part: np.concatenate([_read_cifar(os.path.join(options.source, name)) for name in names])
        for part, names in _CIFAR_FILES.items()
    }
    for part, rows in parts.items():
        database = os.path.join(options.target, f"cifar10_{part}_{options.backend}")
        _write(database, options.backend, rows[:, 1:].reshape(-1, *_CIFAR_IMAGE), rows[:, 0], digits=5)


def _read_cifar(path: str) -> "Array":
    """Rows of a label and then an image."""
    data, row = _read(path), 1 + math.prod(_CIFAR_IMAGE)
    if not len(data) or len(data) % row:
        raise Origin(path).error(f"is cut off, or not of CIFAR-10: its {len(data)} bytes are not records of {row}")
    return data.reshape(-1, row)


def _read(path: str) -> "Array":
    import numpy as np

    from headrace.program.caffe.prototxt import read_bytes

    return np.frombuffer(read_bytes(path, "data file", _MOST_BYTES), np.uint8)


def _write(database: str, backend: str, images: "Array", labels: "Array", digits: int) -> None:
    from headrace.caffe import log
    from headrace.caffe.data.datums import raw_datum
    from headrace.caffe.data.writing import write_database

    def transactions() -> Iterator[list["Record"]]:
        for start in range(0, len(images), _RECORDS_AT_ONCE):
            some = range(start, min(start + _RECORDS_AT_ONCE, len(images)))
            yield [(b"%0*d" % (digits, at), raw_datum(images[at], int(labels[at])).SerializeToString()) for at in some]

    with blame(Origin(database), "was not written"):
        write_database(database, backend, transactions())
    log(f"Processed {len(images)} files.")
