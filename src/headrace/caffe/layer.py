"""A layer as users see it, and the base of the layers that run in Python."""

from collections.abc import Sequence
from enum import IntEnum

from headrace.caffe.blobs import Blob, BlobVec
from headrace.program.caffe.schema import TEST, TRAIN, Message


class Phase(IntEnum):
    """A number, as in Caffe, that prints as its name, as in Faster R-CNN's fork, whose layers look up `str(phase)`."""

    TRAIN = TRAIN
    TEST = TEST

    def __str__(self) -> str:
        return self.name

    def __format__(self, spec: str) -> str:
        return format(int(self), spec) if spec else self.name  # Python 3.10 would format the name


class Layer:
    """Derive from this for a layer of the type "Python". `param_str` and `phase` are set before `setup` is called.

    An OperandError that a method raises is reported at the layer's line.
    """

    def __init__(self, spec: Message) -> None:
        self._spec = spec
        self.blobs = BlobVec()
        self.type: str = spec.type
        self.phase: int = Phase(spec.phase)

    def setup(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        """Called once."""

    def reshape(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        """Called after `setup`, and before each `forward`."""

    def forward(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        """Fills the data of the tops."""

    def backward(self, top: Sequence[Blob], propagate_down: Sequence[bool], bottom: Sequence[Blob]) -> None:
        """Fills the diffs of the bottoms, and adds to those of its own blobs."""
