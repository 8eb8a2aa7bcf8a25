"""PASCAL VOC segmentation. A sample is an RGB image of uint8, channels last, and the class of each pixel."""

import io
import posixpath
import tarfile
from collections.abc import Iterator

import numpy as np

from headrace.extras import library
from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.dataset import archives, common
from headrace.fluid.paddle.reader.decorator import Reader
from headrace.runtime.scope import Array

__all__ = ["fetch", "reader_creator", "test", "train", "val"]

VOC_URL = "http://host.robots.ox.ac.uk/pascal/VOC/voc2012/VOCtrainval_11-May-2012.tar"
VOC_MD5 = "6cd6e144f989b92b3379bac3b3de84fd"


def reader_creator(filename: str, sub_name: str) -> Reader:
    """The images in the archive's list of that name.

    Unlike Fluid, it works under Python 3.
    """
    pillow = library("PIL.Image")

    def read() -> Iterator[tuple[Array, ...]]:
        with archives.reading(filename, OSError), tarfile.open(filename) as archive:
            files = {posixpath.normpath(member.name): member for member in archive if member.isfile()}

            def content(name: str) -> bytes:
                return archive.extractfile(files[f"VOCdevkit/VOC2012/{name}"]).read()  # type: ignore[union-attr]

            for line in archives.lines(content(f"ImageSets/Segmentation/{sub_name}.txt")):
                names = f"JPEGImages/{line.decode()}.jpg", f"SegmentationClass/{line.decode()}.png"
                yield tuple(np.array(pillow.open(io.BytesIO(content(name)))) for name in names)

    return read


def train() -> Reader:
    """As in Fluid, this is the published "trainval", and `test` is the published "train": so they overlap."""
    return reader_creator(fetch(), "trainval")


def test() -> Reader:
    return reader_creator(fetch(), "train")


def val() -> Reader:
    return reader_creator(fetch(), "val")


def fetch() -> str:
    return common.download(VOC_URL, "voc2012", VOC_MD5)


__getattr__ = missing_names("paddle.dataset.voc2012")
