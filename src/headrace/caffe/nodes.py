"""A layer in its net: its blobs, its variables and its operators."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from headrace.caffe.blobs import Blob, Buffer, Shape
from headrace.caffe.definitions import Code, LayerEmitter, LayerType
from headrace.caffe.layer import Layer
from headrace.errors import OperandError
from headrace.program.caffe.prototxt import LayerOrigin
from headrace.program.caffe.schema import Message


@dataclass(eq=False)
class Weight:
    """A blob that a solver may learn. Layers that share one have the same object."""

    name: str
    blob: Blob
    spec: Message
    """Its multipliers."""

    @property
    def diff_name(self) -> str:
        return f"{self.name}~diff"


@dataclass(eq=False)
class Version:
    """What one layer puts in a blob. A layer that works in place makes another version of the same blob."""

    name: str
    blob: Blob
    loss_weight: float = 0.0
    needs_gradient: bool = False
    is_channels_last: bool = False
    """Whether compiled steps hand it over in that layout, if it is a batch of images."""


@dataclass(eq=False)
class Node:
    spec: Message
    origin: LayerOrigin
    key: str
    """No other layer of the net has it, and the layer's own variables begin with it."""
    kind: LayerType
    layer: Layer
    bottoms: list[Version]
    tops: list[Version]
    is_inserted: bool
    weights: list[Weight] = field(default_factory=list)
    code: Code | None = None
    """None if the layer runs in Python."""
    kept: dict[str, Buffer] = field(default_factory=dict)
    """Its states, and what a forward pass leaves for the backward one."""
    needs_backward: bool = False
    propagates: list[bool] = field(default_factory=list)
    learns: list[bool] = field(default_factory=list)
    _emitted_for: list[Shape] = field(default_factory=list, init=False)
    """The shapes of the bottoms and the weights when `code` was written."""

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except OperandError as error:
            raise self.origin.error(str(error), error.hint) from None

    @property
    def blobs(self) -> tuple[list[Blob], list[Blob]]:
        """The bottoms and the tops."""
        return [each.blob for each in self.bottoms], [each.blob for each in self.tops]

    @property
    def is_in_place(self) -> bool:
        return any(top.blob is bottom.blob for top, bottom in zip(self.tops, self.bottoms))

    def emit(self, find_weight: Callable[[int, Shape], Weight]) -> Code:
        """Write its operators for the present shapes of its bottoms."""

        def variable(position: int, shape: Shape) -> tuple[str, Shape]:
            weight = find_weight(position, shape)
            return weight.name, weight.blob.shape

        emitter = LayerEmitter(self.spec, self.origin, self.key, variable)
        with self.blamed():
            bottoms = [(each.name, each.blob.shape) for each in self.bottoms]
            self.code = emitter.code(self.kind.definition, bottoms, [each.name for each in self.tops])
        self._emitted_for = self._input_shapes()
        for name, shape in self.code.states.items():
            if name not in self.kept or self.kept[name].shape != shape:
                self.kept[name] = Buffer(shape)
        return self.code

    def reshape(self) -> bool:
        """Give the tops the shapes that follow from the bottoms. Returns whether that changed its operators."""
        bottoms, tops = self.blobs
        if (before := self.code) is None:
            with self.blamed():
                self.layer.reshape(bottoms, tops)
            return False
        is_current = self._emitted_for == self._input_shapes()
        code = before if is_current else self.emit(self._same_weight)
        for blob, shape in zip(tops, code.top_shapes):
            if shape != blob.shape and blob in bottoms:
                raise self.origin.error(f"cannot turn {list(blob.shape)} into {list(shape)} in place", "rename its top")
            blob.reshape(*shape)
        return code is not before and code != before

    def _input_shapes(self) -> list[Shape]:
        return [*(each.blob.shape for each in self.bottoms), *(each.blob.shape for each in self.weights)]

    def _same_weight(self, position: int, shape: Shape) -> Weight:
        weight = self.weights[position]
        if weight.blob.count != Blob(*shape).count:
            found = ", ".join(f"{each.name} {list(each.blob.shape)}" for each in self.bottoms)
            raise OperandError(
                f"{found} would need weights of shape {list(shape)}, but it has {list(weight.blob.shape)}"
            )
        return weight
