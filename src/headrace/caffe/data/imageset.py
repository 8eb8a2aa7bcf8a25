"""What `convert_imageset` does: from a list of image files to a database."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from headrace.caffe.blobs import Shape
from headrace.caffe.data import images
from headrace.caffe.data.databases import Record
from headrace.caffe.data.datums import raw_datum
from headrace.caffe.data.lists import ListedImage, read_image_list
from headrace.caffe.data.transforms import size_text
from headrace.caffe.data.writing import write_database
from headrace.caffe.logs import logger
from headrace.caffe.settings import new_generator
from headrace.errors import OperandError
from headrace.graph import require
from headrace.program.caffe.schema import Message, pb
from headrace.runtime.scope import Array

_RECORDS_AT_ONCE = 1000


@dataclass(frozen=True)
class Conversion:
    """The tool's flags."""

    backend: str = "lmdb"
    gray: bool = False
    shuffle: bool = False
    resize_height: int = 0
    resize_width: int = 0
    check_size: bool = False
    encoded: bool = False
    encode_type: str = ""


def convert_imageset(root: str, list_file: str, database: str, flags: Conversion) -> None:
    sizes = flags.resize_height, flags.resize_width
    require(sizes == (0, 0) or min(sizes) > 0, "-resize_height and -resize_width must both be positive, or both be 0")
    listed = read_image_list(list_file, root)
    if flags.shuffle:
        logger.info("Shuffling data")
        listed = [listed[at] for at in new_generator().permutation(len(listed))]
    logger.info("A total of %d images.", len(listed))
    if flags.encode_type and not flags.encoded:
        logger.info("encode_type specified, assuming encoded=true.")
    write_database(database, flags.backend, _transactions(_records(listed, flags)))


def _transactions(records: Iterable[Record]) -> Iterator[list[Record]]:
    count = 0
    while some := list(islice(records, _RECORDS_AT_ONCE)):
        yield some
        count += len(some)
        logger.info("Processed %d files.", count)


def _records(listed: list[ListedImage], flags: Conversion) -> Iterator[Record]:
    """As in Caffe, an image that cannot be read is logged and left out."""
    first: tuple[ListedImage, Shape] | None = None
    skipped = 0
    for position, each in enumerate(listed):
        try:
            data = each.read()
            image = images.resized(each.decode(data, not flags.gray), flags.resize_height, flags.resize_width)
        except OperandError as error:
            logger.error("%s", error)
            skipped += 1
            continue
        shape = images.channels_first(image).shape
        first = first or (each, shape)
        if flags.check_size and shape != first[1]:
            hint = "give -resize_height and -resize_width"
            raise OperandError(f"{each} is {size_text(shape)}, but {first[0]} is {size_text(first[1])}", hint)
        yield b"%08d_%s" % (position, os.fsencode(each.name)), _datum(each, data, image, flags).SerializeToString()
    hint = "the arguments are ROOTFOLDER/ LISTFILE DB_NAME, and the listed paths start at ROOTFOLDER"
    require(first is not None, f"none of the images of {listed[0].list_file} could be read", hint)
    if skipped:
        logger.warning("Left out %d of %d images, which could not be read.", skipped, len(listed))


def _datum(listed: ListedImage, data: bytes, image: Array, flags: Conversion) -> Message:
    if not (flags.encoded or flags.encode_type):
        return raw_datum(images.channels_first(image), listed.label)
    extension = os.path.splitext(listed.name)[1]
    wanted = _format(flags.encode_type or extension)
    require(bool(wanted), f"Failed to guess the encoding of {listed}", "give an -encode_type such as png or jpg")
    loses_color = flags.gray and listed.decode(data, None).shape[2] > 1
    if flags.resize_height or loses_color or wanted != _format(extension):
        data = images.encode(image, wanted)
    return pb.Datum(data=data, label=listed.label, encoded=True)


def _format(extension: str) -> str:
    return extension.lstrip(".").lower().replace("jpeg", "jpg")
