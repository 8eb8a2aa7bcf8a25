"""A reader is a function that returns an iterable of samples. These functions make readers from readers."""

from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.reader.decorator import (
    ComposeNotAligned,
    cache,
    chain,
    compose,
    firstn,
    map_readers,
    shuffle,
)
from headrace.fluid.paddle.reader.workers import buffered, multiprocess_reader, xmap_readers

__getattr__ = missing_names("paddle.reader")
