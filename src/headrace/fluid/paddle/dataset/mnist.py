"""Handwritten digits. A sample is 784 float32 pixels from -1 to 1, and the digit."""

import gzip
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from headrace.errors import Origin
from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.dataset import archives, common
from headrace.fluid.paddle.reader.decorator import Reader
from headrace.runtime.scope import Array

__all__ = ["fetch", "reader_creator", "test", "train"]

URL_PREFIX = "https://dataset.bj.bcebos.com/mnist/"
TRAIN_IMAGE_URL, TRAIN_IMAGE_MD5 = f"{URL_PREFIX}train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"
TRAIN_LABEL_URL, TRAIN_LABEL_MD5 = f"{URL_PREFIX}train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"
TEST_IMAGE_URL, TEST_IMAGE_MD5 = f"{URL_PREFIX}t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"
TEST_LABEL_URL, TEST_LABEL_MD5 = f"{URL_PREFIX}t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"


def _idx_array(path: str, rank: int) -> Array:
    """An IDX file is a magic number, the size of each axis, and the elements."""
    with archives.reading(path):
        content = gzip.decompress(Path(path).read_bytes())
        shape = np.frombuffer(content, ">u4", count=rank, offset=4).tolist()
        return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)


def reader_creator(image_filename: str, label_filename: str, buffer_size: int) -> Reader:
    """The samples in a pair of gzipped IDX files, scaled `buffer_size` at a time.

    Unlike Fluid, the number of samples need not be a multiple of `buffer_size`.
    """

    def read() -> Iterator[tuple[Array, int]]:
        images, labels = _idx_array(image_filename, 3), _idx_array(label_filename, 1)
        if len(images) < len(labels):
            raise Origin(str(image_filename)).error(f"has {len(images)} images for {len(labels)} labels")
        for start in range(0, len(labels), buffer_size):
            pixels = images[start : start + buffer_size].astype(np.float32) / 255 * 2 - 1
            yield from zip(pixels.reshape(len(pixels), -1), labels[start : start + buffer_size].tolist())

    return read


def train() -> Reader:
    images = common.download(TRAIN_IMAGE_URL, "mnist", TRAIN_IMAGE_MD5)
    return reader_creator(images, common.download(TRAIN_LABEL_URL, "mnist", TRAIN_LABEL_MD5), 100)


def test() -> Reader:
    images = common.download(TEST_IMAGE_URL, "mnist", TEST_IMAGE_MD5)
    return reader_creator(images, common.download(TEST_LABEL_URL, "mnist", TEST_LABEL_MD5), 100)


def fetch() -> None:
    train()
    test()


__getattr__ = missing_names("paddle.dataset.mnist")
