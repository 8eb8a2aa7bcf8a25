"""Sharing a reader among the processes of a job."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

from headrace.errors import user_line
from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.reader.decorator import Reader, check_readers
from headrace.fluid.submodules import stand_for_submodules

__all__ = ["distributed_batch_reader"]


def distributed_batch_reader(batch_reader: Reader) -> Reader:
    """Of every PADDLE_TRAINERS_NUM batches, the one numbered PADDLE_TRAINER_ID. A last short round is dropped."""
    check_readers(batch_reader)
    given = os.environ.get("PADDLE_TRAINER_ID", "0").strip(), os.environ.get("PADDLE_TRAINERS_NUM", "1").strip()
    if not all(map(str.isdecimal, given)) or int(given[0]) >= int(given[1]):
        raise user_line().error(f"PADDLE_TRAINER_ID and PADDLE_TRAINERS_NUM must be a number and a larger one: {given}")
    own, count = map(int, given)

    def read() -> Iterator[Any]:
        batches = iter(batch_reader())
        while len(turn := list(islice(batches, count))) == count:
            yield turn[own]

    return read


__getattr__ = missing_names("paddle.fluid.contrib.reader")
stand_for_submodules(__name__, "distributed_reader")
