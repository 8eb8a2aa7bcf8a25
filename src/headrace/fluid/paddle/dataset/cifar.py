"""Small photographs of 10 or 100 classes. A sample is 3 by 32 by 32 float32 values from 0 to 1, flat, and the class."""

import io
from collections.abc import Iterator

import numpy as np

from headrace import pickles
from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.dataset import archives, common
from headrace.fluid.paddle.reader.decorator import Reader
from headrace.runtime.scope import Array

__all__ = ["fetch", "reader_creator", "test10", "test100", "train10", "train100"]

URL_PREFIX = "https://dataset.bj.bcebos.com/cifar/"
CIFAR10_URL, CIFAR10_MD5 = f"{URL_PREFIX}cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a"
CIFAR100_URL, CIFAR100_MD5 = f"{URL_PREFIX}cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85"


def reader_creator(filename: str, sub_name: str, cycle: bool = False) -> Reader:
    """The samples of the archive's files that have `sub_name` in their names; over and over, with `cycle`."""

    def read_once() -> Iterator[tuple[Array, int]]:
        for name, content in archives.tar_files(filename, lambda name: sub_name in name):
            stored = pickles.load(io.BytesIO(content), f"{filename}: {name}")
            with archives.reading(filename, AttributeError, TypeError):
                fields = {key.decode() if isinstance(key, bytes) else key: value for key, value in stored.items()}
                for pixels, label in zip(fields["data"], fields["labels" if "labels" in fields else "fine_labels"]):
                    yield np.asarray(pixels, np.float32) / 255, int(label)

    def read_forever() -> Iterator[tuple[Array, int]]:
        while True:
            yield from read_once()

    return read_forever if cycle else read_once


def train10(cycle: bool = False) -> Reader:
    return reader_creator(common.download(CIFAR10_URL, "cifar", CIFAR10_MD5), "data_batch", cycle)


def test10(cycle: bool = False) -> Reader:
    return reader_creator(common.download(CIFAR10_URL, "cifar", CIFAR10_MD5), "test_batch", cycle)


def train100() -> Reader:
    return reader_creator(common.download(CIFAR100_URL, "cifar", CIFAR100_MD5), "train")


def test100() -> Reader:
    return reader_creator(common.download(CIFAR100_URL, "cifar", CIFAR100_MD5), "test")


def fetch() -> None:
    train10()
    train100()


__getattr__ = missing_names("paddle.dataset.cifar")
