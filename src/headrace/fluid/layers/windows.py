"""The ways in which convolution and pooling layers are told about their windows."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from headrace.errors import user_line

Sides: TypeAlias = int | Sequence[int]
"""A number for all the axes of an image or a volume, or one for each."""

PaddingSpec: TypeAlias = Sides | str | Sequence[Sequence[int]]
"""Sides; two numbers for each of those axes; (before, after) for each axis of the batch; or "SAME" or "VALID"."""

_LAYOUTS = {2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
"""By `rank`, which is 2 for images and 3 for volumes."""


def _whole_numbers(value: Any, argument: str, shapes: Sequence[tuple[int, ...]], wanted: str) -> Any:
    numbers = np.array(value, dtype=object)
    if numbers.shape not in shapes or not all(isinstance(each, int | np.integer) for each in numbers.flat):
        raise user_line().error(f"{argument} must be {wanted}, got {value!r}")
    return numbers.astype(int)


def per_axis(value: Sides, rank: int, argument: str) -> list[int]:
    numbers = _whole_numbers(value, argument, [(), (rank,)], f"a whole number, or a list of {rank}")
    return [int(number) for number in np.broadcast_to(numbers, rank)]


def channel_axis(layout: str, rank: int, argument: str = "data_format") -> int:
    """Where the channels are in a batch of images."""
    first, last = _LAYOUTS[rank]
    if layout not in (first, last):
        raise user_line().error(f"{argument} must be {first} or {last}, got {layout!r}")
    return 1 if layout == first else rank + 1


def image_axes(data_format: str, rank: int) -> slice:
    """Where any depth, the height and the width are in a batch of images."""
    return slice(2, None) if channel_axis(data_format, rank) == 1 else slice(1, -1)


def planar_layout(data_format: str, rank: int) -> str:
    """Some operators spell the layout of volumes as that of images."""
    return "NCHW" if channel_axis(data_format, rank) == 1 else "NHWC"


def padding_attributes(padding: PaddingSpec, data_format: str, rank: int, argument: str) -> dict[str, Any]:
    """An operator's `paddings`, which are one number for each axis if they are symmetric, and `padding_algorithm`."""
    if isinstance(padding, str) and padding.upper() in ("SAME", "VALID"):
        return {"paddings": [0] * rank, "padding_algorithm": padding.upper()}
    wanted = f"SAME, VALID, a whole number, a list of {rank} or {2 * rank}, or a pair for each axis"
    numbers = _whole_numbers(padding, argument, [(), (rank,), (2 * rank,), (rank + 2, 2)], wanted)
    if numbers.ndim == 2:
        if numbers[[0, channel_axis(data_format, rank)]].any():
            raise user_line().error(f"{argument} cannot pad the batch or the channels, got {padding!r}")
        numbers = numbers[image_axes(data_format, rank)].ravel()
    if numbers.size == 2 * rank and (numbers[::2] == numbers[1::2]).all():
        numbers = numbers[::2]
    return {"paddings": numbers.tolist() if numbers.ndim else [int(numbers)] * rank, "padding_algorithm": "EXPLICIT"}
