"""Pooling, with Caffe's own rules for the last window."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace.caffe.definitions import LayerEmitter, layer_type
from headrace.caffe.emitting import Tensor
from headrace.caffe.layer_types.requirements import require_images
from headrace.graph import require
from headrace.program.caffe.schema import Message, enum_name

_TINY = float(np.finfo("float32").tiny)


@dataclass(frozen=True)
class _Windows:
    kernel: list[int]
    strides: list[int]
    pads: list[int]
    rounds_up: bool = True
    is_global: bool = False

    @classmethod
    def of(cls, given: Message) -> "_Windows":
        def pair(name: str, prefix: str) -> list[int]:
            sides = [f"{prefix}_h", f"{prefix}_w"]
            has = list(map(given.HasField, sides))
            require(not any(has) or (all(has) and not given.HasField(name)), f"takes {name}, or both of {sides}")
            return [getattr(given, side if any(has) else name) for side in sides]

        kernel, strides, pads = pair("kernel_size", "kernel"), pair("stride", "stride"), pair("pad", "pad")
        if given.global_pooling:
            require(kernel + strides + pads == [0, 0, 1, 1, 0, 0], "global_pooling takes no kernel, stride or pad")
            return cls([1, 1], strides, pads, is_global=True)
        require(0 not in kernel + strides, "needs a kernel_size, and strides that are not 0")
        require(all(map(int.__lt__, pads, kernel)), "pad must be smaller than the kernel")
        return cls(kernel, strides, pads, given.ceil_mode and enum_name(given, "round_mode") == "CEIL")

    def overhangs(self) -> list[int]:
        """How far windows may reach past the padding. With any padding, none may start beyond the image."""
        axes = zip(self.kernel, self.strides, self.pads)
        reaches = [min(stride, size - pad) if any(self.pads) else stride for size, stride, pad in axes]
        return [reach - 1 if self.rounds_up else 0 for reach in reaches]

    def attrs(self, is_padded_already: bool = False) -> dict[str, Any]:
        pads = [0, 0] if is_padded_already else self.pads
        paddings = [side for pad, overhang in zip(pads, self.overhangs()) for side in (pad, pad + overhang)]
        return {"ksize": self.kernel, "strides": self.strides, "paddings": paddings, "global_pooling": self.is_global}

    def maximum(self, x: Tensor) -> Tensor:
        return x.then("pool2d", pooling_type="max", **self.attrs())

    def average(self, x: Tensor) -> Tensor:
        """The divisor counts the padding, and not the overhang."""
        if not any(self.overhangs()):
            return x.then("pool2d", pooling_type="avg", exclusive=False, **self.attrs())
        padded = x.then("pad2d", paddings=[pad for pad in self.pads for _ in range(2)]) if any(self.pads) else x
        return padded.then("pool2d", pooling_type="avg", **self.attrs(is_padded_already=True))

    def stochastic(self, layer: LayerEmitter, x: Tensor) -> Tensor:
        """An element chosen in proportion to its value, or in a test the expectation of that."""
        if not layer.is_training:
            return self.average(x.then("square")) / (self.average(x) + _TINY)
        noise = layer.save(layer.op("uniform_random", *x.sizes(), min=_TINY, max=1.0))
        # Of several exponential waiting times, each is the shortest in proportion to its rate.
        _, places = layer.outputs("max_pool2d_with_index", x / (0 - noise.then("log")), **self.attrs())
        chosen = x.then("flatten2", axis=2).then("index_sample", places.then("flatten2", axis=2))
        return chosen.reshape_to(*places.sizes())

    def pooled(self, layer: LayerEmitter, x: Tensor, method: str) -> Tensor:
        return self.maximum(x) if method == "MAX" else self.average(x) if method == "AVE" else self.stochastic(layer, x)


@layer_type("Pooling", tops=(1, 2))
def pooling(layer: LayerEmitter, x: Tensor) -> list[Tensor]:
    """A second top gets the position of each maximum in its flattened image."""
    given = layer.spec.pooling_param
    windows, method = _Windows.of(given), enum_name(given, "pool")
    require_images(x)
    top = windows.pooled(layer, x, method)
    if len(layer.spec.top) == 1:
        return [top]
    require(method == "MAX", "only MAX pooling has a second top")
    return [top, layer.outputs("max_pool2d_with_index", x, **windows.attrs())[1].to_float().with_gradient_of(None)]


@layer_type("SPP")
def spatial_pyramid(layer: LayerEmitter, x: Tensor) -> Tensor:
    given = layer.spec.spp_param
    require_images(x)
    require(1 <= given.pyramid_height <= 16, f"pyramid_height must be from 1 to 16, got {given.pyramid_height}")
    sizes, levels = layer.fixed(x)[2:], []
    for bins in (1 << level for level in range(given.pyramid_height)):
        kernel = [-(-size // bins) for size in sizes]
        pads = [(extent * bins - size + 1) // 2 for extent, size in zip(kernel, sizes)]
        require(all(map(int.__lt__, pads, kernel)), f"cannot divide {list(sizes)} into {bins} by {bins} bins")
        levels.append(_Windows(kernel, kernel, pads).pooled(layer, x, enum_name(given, "pool")))
    return levels[0] if len(levels) == 1 else layer.op("concat", [each.reshape(0, -1) for each in levels], axis=1)
