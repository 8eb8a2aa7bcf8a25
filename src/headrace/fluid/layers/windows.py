"""The ways in which convolution and pooling layers are told about their windows."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from headrace.errors import user_line

Pair: TypeAlias = int | Sequence[int]
"""A number for both height and width, or one for each."""

PaddingSpec: TypeAlias = Pair | str | Sequence[Sequence[int]]
"""A Pair; top, bottom, left and right; (before, after) for each of the four axes; or "SAME" or "VALID"."""


def _whole_numbers(value: Any, argument: str, shapes: Sequence[tuple[int, ...]], wanted: str) -> Any:
    numbers = np.array(value, dtype=object)
    if numbers.shape not in shapes or not all(isinstance(each, int | np.integer) for each in numbers.flat):
        raise user_line().error(f"{argument} must be {wanted}, got {value!r}")
    return numbers.astype(int)


def pair(value: Pair, argument: str) -> list[int]:
    numbers = _whole_numbers(value, argument, [(), (2,)], "a whole number, or a list of two")
    return [int(number) for number in np.broadcast_to(numbers, 2)]


def channel_axis(layout: str, argument: str = "data_format") -> int:
    """Where the channels are in a batch of images."""
    if layout not in ("NCHW", "NHWC"):
        raise user_line().error(f"{argument} must be NCHW or NHWC, got {layout!r}")
    return 1 if layout == "NCHW" else 3


def image_axes(data_format: str) -> slice:
    """Where height and width are in a batch of images."""
    return slice(2, 4) if channel_axis(data_format) == 1 else slice(1, 3)


def padding_attributes(padding: PaddingSpec, data_format: str, argument: str) -> dict[str, Any]:
    """An operator's `paddings`, which are two numbers if they are symmetric, and its `padding_algorithm`."""
    if isinstance(padding, str) and padding.upper() in ("SAME", "VALID"):
        return {"paddings": [0, 0], "padding_algorithm": padding.upper()}
    wanted = "SAME, VALID, a whole number, a list of two or four, or a pair for each axis"
    numbers = _whole_numbers(padding, argument, [(), (2,), (4,), (4, 2)], wanted)
    if numbers.ndim == 2:
        if numbers[[0, channel_axis(data_format)]].any():
            raise user_line().error(f"{argument} cannot pad the batch or the channels, got {padding!r}")
        numbers = numbers[image_axes(data_format)].ravel()
    if numbers.size == 4 and (numbers[::2] == numbers[1::2]).all():
        numbers = numbers[::2]
    return {"paddings": numbers.tolist() if numbers.ndim else [int(numbers)] * 2, "padding_algorithm": "EXPLICIT"}
