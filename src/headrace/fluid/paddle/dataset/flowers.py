"""Photographs of 102 kinds of flower. By default a sample is 3 by 224 by 224 float32 values, flat, and the kind."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from headrace.extras import library
from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.dataset import archives, common
from headrace.fluid.paddle.dataset.image import load_image_bytes, simple_transform
from headrace.fluid.paddle.reader import map_readers, xmap_readers
from headrace.fluid.paddle.reader.decorator import Reader
from headrace.runtime.cores import usable_cores
from headrace.runtime.scope import Array

__all__ = ["default_mapper", "fetch", "reader_creator", "test", "test_mapper", "train", "train_mapper", "valid"]

_PREFIX = "http://paddlemodels.bj.bcebos.com/flowers/"
DATA_URL, DATA_MD5 = f"{_PREFIX}102flowers.tgz", "52808999861908f626f3c1f4e79d11fa"
LABEL_URL, LABEL_MD5 = f"{_PREFIX}imagelabels.mat", "e0620be6f572b9609742df49c70aed4d"
SETID_URL, SETID_MD5 = f"{_PREFIX}setid.mat", "a5357ecc9cb78c4bef273ce3793fc85c"

# Fluid trains on the published test set, which is the largest.
TRAIN_FLAG, TEST_FLAG, VALID_FLAG = "tstid", "trnid", "valid"

Mapper = Callable[[tuple[bytes, int]], Any]


def default_mapper(is_train: bool, sample: tuple[bytes, int]) -> tuple[Array, int]:
    pixels = simple_transform(load_image_bytes(sample[0]), 256, 224, is_train, mean=(103.94, 116.78, 123.68))
    return pixels.ravel(), sample[1]


train_mapper, test_mapper = partial(default_mapper, True), partial(default_mapper, False)


def _matlab_row(path: str, name: str) -> Any:
    matlab = library("scipy.io.matlab")
    with archives.reading(path, matlab.MatReadError, OSError):
        return matlab.loadmat(path)[name][0].tolist()


def reader_creator(
    data_file: str,
    label_file: str,
    setid_file: str,
    dataset_name: str,
    mapper: Mapper,
    buffered_size: int = 1024,
    use_xmap: bool = True,
    cycle: bool = False,
) -> Reader:
    """`mapper` of each JPEG file's bytes and its kind, from 0. With `use_xmap`, threads work `buffered_size` ahead.

    Unlike Fluid, the images come straight from the archive and in its order. Fluid keeps a second copy, in files
    that it reads in whatever order the disk lists them.
    """
    labels, numbers = _matlab_row(label_file, "labels"), _matlab_row(setid_file, dataset_name)
    with archives.reading(label_file):
        kinds = {f"jpg/image_{int(number):05}.jpg": int(labels[int(number) - 1]) - 1 for number in numbers}

    def read() -> Iterator[tuple[bytes, int]]:
        while True:
            yield from ((image, kinds[name]) for name, image in archives.tar_files(data_file, kinds.__contains__))
            if not cycle:
                return

    return xmap_readers(mapper, read, min(usable_cores(), 4), buffered_size) if use_xmap else map_readers(mapper, read)


def train(
    mapper: Mapper = train_mapper, buffered_size: int = 1024, use_xmap: bool = True, cycle: bool = False
) -> Reader:
    return reader_creator(*fetch(), TRAIN_FLAG, mapper, buffered_size, use_xmap, cycle)


def test(mapper: Mapper = test_mapper, buffered_size: int = 1024, use_xmap: bool = True, cycle: bool = False) -> Reader:
    return reader_creator(*fetch(), TEST_FLAG, mapper, buffered_size, use_xmap, cycle)


def valid(mapper: Mapper = test_mapper, buffered_size: int = 1024, use_xmap: bool = True) -> Reader:
    return reader_creator(*fetch(), VALID_FLAG, mapper, buffered_size, use_xmap)


def fetch() -> tuple[str, str, str]:
    return (
        common.download(DATA_URL, "flowers", DATA_MD5),
        common.download(LABEL_URL, "flowers", LABEL_MD5),
        common.download(SETID_URL, "flowers", SETID_MD5),
    )


__getattr__ = missing_names("paddle.dataset.flowers")
