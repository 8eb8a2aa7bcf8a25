"""The layer ImageData."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from headrace.caffe.blobs import FLOAT
from headrace.caffe.data.images import channels_first, resized
from headrace.caffe.data.lists import ListedImage, read_image_list
from headrace.caffe.data.prefetching import Batch, PrefetchingLayer
from headrace.caffe.data.transforms import Transform
from headrace.caffe.definitions import layer_type
from headrace.caffe.logs import logger
from headrace.caffe.settings import new_generator
from headrace.caffe.shares import Share, current_share
from headrace.graph import require
from headrace.program.caffe.schema import Message


@layer_type("ImageData", bottoms=0, tops=2)
class ImageData(PrefetchingLayer):
    """The image files of a list, round and round."""

    def batches(self) -> Iterator[Batch]:
        given, random = self._spec.image_data_param, new_generator()
        require(given.batch_size > 0, "needs a batch_size")
        require(bool(given.new_height) == bool(given.new_width), "needs both new_height and new_width, or neither")
        transform = Transform(self._spec)
        logger.info("Opening file %s", given.source)
        listed = read_image_list(given.source, given.root_folder)
        if given.shuffle:
            logger.info("Shuffling data")
        logger.info("A total of %d images.", len(listed))
        skip = 0
        if given.rand_skip:
            skip = int(random.integers(given.rand_skip))
            logger.info("Skipping first %d data points.", skip)
        order = _rounds(listed, random if given.shuffle else None)
        return _batches(islice(order, skip % len(listed), None), given, transform, current_share())


def _rounds(listed: Sequence[ListedImage], random: np.random.Generator | None) -> Iterator[ListedImage]:
    while True:
        yield from listed if random is None else (listed[at] for at in random.permutation(len(listed)))


def _batches(order: Iterator[ListedImage], given: Message, transform: Transform, share: Share) -> Iterator[Batch]:
    while True:
        chosen = list(islice(order, given.batch_size * share.count))[share.own]
        decoded = (each.decode(each.read(), given.is_color) for each in chosen)
        images = [channels_first(resized(image, given.new_height, given.new_width)) for image in decoded]
        yield transform(images, chosen), np.array([each.label for each in chosen], FLOAT)
