"""`caffe.io.Transformer`."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from headrace.caffe.io.images import resize_image
from headrace.errors import user_line
from headrace.program.caffe.blobs import Array


class Transformer:
    """Turns images into a net's inputs and back. `inputs` has the shape of each input's blob, by name."""

    def __init__(self, inputs: Mapping[str, Sequence[int]]) -> None:
        self.inputs = inputs
        self.transpose: dict[str, Sequence[int]] = {}
        self.channel_swap: dict[str, Sequence[int]] = {}
        self.raw_scale: dict[str, float] = {}
        self.mean: dict[str, Array] = {}
        self.input_scale: dict[str, float] = {}

    def preprocess(self, in_: str, data: ArrayLike) -> Array:
        """Resize, transpose, swap the channels, multiply by raw_scale, subtract the mean, multiply by input_scale."""
        shape = self._item_shape(in_)
        item = np.array(data, np.float32)
        if item.shape[:2] != shape[1:]:
            item = resize_image(item, shape[1:])
        given = list(item.shape)
        try:
            if (axes := self.transpose.get(in_)) is not None:
                item = item.transpose(axes)
            if (channels := self.channel_swap.get(in_)) is not None:
                item = item[list(channels)]
            item *= _setting(self.raw_scale, in_, 1)
            item -= _setting(self.mean, in_, 0)
        except (IndexError, ValueError):
            hint = "" if in_ in self.transpose else f"call set_transpose({in_!r}, (2, 0, 1)) to put the channels first"
            raise user_line().error(f"{in_} takes {list(shape)}, which an image of {given} cannot give", hint) from None
        item *= _setting(self.input_scale, in_, 1)
        return item

    def deprocess(self, in_: str, data: ArrayLike) -> Array:
        """Undo all but the resizing, for one item or a batch of one."""
        shape, item = self._item_shape(in_), np.asarray(data)
        if item.ndim == len(shape) + 1 and len(item) == 1:
            item = item[0]
        elif item.ndim == len(shape) - 1:
            item = item[None]
        if item.ndim != len(shape) and (in_ in self.transpose or in_ in self.channel_swap):
            raise user_line().error(f"deprocess takes one item, such as {list(shape)}; got {list(item.shape)}")
        item = item.astype(np.result_type(item, np.float32))
        item /= _setting(self.input_scale, in_, 1)
        item += _setting(self.mean, in_, 0)
        item /= _setting(self.raw_scale, in_, 1)
        if (channels := self.channel_swap.get(in_)) is not None:
            item = item[np.argsort(channels)]
        axes = self.transpose.get(in_)
        return item.squeeze() if axes is None else item.transpose(np.argsort(axes))

    def set_transpose(self, in_: str, order: Sequence[int]) -> None:
        """(2, 0, 1) puts an image's channels first."""
        rank = len(self._item_shape(in_))
        if len(order) != rank or {axis % rank for axis in order if -rank <= axis < rank} != set(range(rank)):
            raise user_line().error(f"an item of {in_} has {rank} axes, and {order} is not an order of them")
        self.transpose[in_] = order

    def set_channel_swap(self, in_: str, order: Sequence[int]) -> None:
        """(2, 1, 0) turns RGB into BGR. It is applied to the first axis, after the transpose."""
        if len(order) != (count := self._item_shape(in_)[0]):
            raise user_line().error(f"{in_} has {count} channels, and the order {order} has {len(order)}")
        self.channel_swap[in_] = order

    def set_raw_scale(self, in_: str, scale: float) -> None:
        """Applied before the mean: 255 suits a net that was trained on bytes."""
        self._item_shape(in_)
        self.raw_scale[in_] = scale

    def set_mean(self, in_: str, mean: ArrayLike) -> None:
        """A number for each channel, or an image with its channels first, which is resized to fit."""
        shape, values = self._item_shape(in_), np.asarray(mean)
        planes = values[:, None, None] if values.ndim == 1 else values[None] if values.ndim == 2 else values
        if planes.ndim != 3 or len(planes) != shape[0]:
            hint = "for the array of a binaryproto file, pass mean[0]" if values.ndim == 4 else ""
            raise user_line().error(f"a mean of the shape {list(values.shape)} does not fit {list(shape)}", hint)
        if values.ndim > 1 and planes.shape != shape:
            values = resize_image(planes.transpose(1, 2, 0), shape[1:]).transpose(2, 0, 1)
        self.mean[in_] = planes if values.ndim == 1 else values

    def set_input_scale(self, in_: str, scale: float) -> None:
        """Applied after the mean."""
        self._item_shape(in_)
        self.input_scale[in_] = scale

    def _item_shape(self, name: str) -> tuple[int, ...]:
        if name not in self.inputs:
            raise user_line().error(f"the Transformer has no input {name!r}, only {list(self.inputs)}")
        return tuple(self.inputs[name])[1:]


def _setting(settings: Mapping[str, float | Array | None], name: str, neutral: float) -> float | Array:
    """Scripts set a scale to None to switch it off."""
    value = settings.get(name)
    return neutral if value is None else value
