"""Finding which sizes of a net may vary, by setting it up for other inputs too."""

from collections.abc import Callable, Mapping
from functools import cache

from headrace.caffe.blobs import Shape
from headrace.caffe.definitions import Code
from headrace.caffe.emitting import Emitter
from headrace.caffe.nodes import Node, Version
from headrace.caffe.wiring import Wiring
from headrace.errors import ProgramError

Codes = dict[Node, Code]


class Probes:
    """A size may vary if the layers keep their operators and weights when it does."""

    def __init__(self, wiring: Wiring) -> None:
        self._nodes = wiring.nodes
        self.inputs = {top: top.blob.shape for node in self._nodes if node.code is None for top in node.tops}
        self.codes = self._present_codes()
        self._trials = [self.codes]
        first_sizes = [shape[0] for shape in self.inputs.values()]
        doubled = {top: (2 * shape[0], *shape[1:]) for top, shape in self.inputs.items()}
        like_first = {top: shape for top, shape in doubled.items() if shape[0] == 2 * first_sizes[0]}
        self.batched = self._accepted(doubled) or self._accepted(like_first)
        stretched = {
            top: (*shape[:2], *(size * axis for axis, size in enumerate(shape[2:], start=2)))
            for top, shape in self.inputs.items()
            if len(shape) > 2
        }
        self.resizable = self._accepted(stretched)

    def _present_codes(self) -> Codes:
        return {node: node.code for node in self._nodes if node.code is not None}

    def _accepted(self, shapes: Mapping[Version, Shape]) -> set[Version]:
        """Those inputs, if the net takes their new shapes."""
        try:
            for top, shape in self.inputs.items():
                top.blob.reshape(*shapes.get(top, shape))
            for node in self.codes:
                node.reshape()
        except ProgramError:
            return set()
        if (codes := self._present_codes()) != self.codes:
            return set()
        self._trials.append(codes)
        return set(shapes)

    def shapes_in(self, node: Node) -> Callable[[str], list[int | None]]:
        """Gives the shape of any of the layer's variables, with None for a size that varies."""

        @cache
        def traces() -> list[Emitter]:
            return [_trace(node, trial[node]) for trial in self._trials]

        def shape_of(name: str) -> list[int | None]:
            axes = zip(*(trace.traced(name).shape for trace in traces()))
            sizes = [first if isinstance(first, int) and set(others) <= {first} else None for first, *others in axes]
            return [None, *sizes[1:]] if sizes and self._counts_rows else sizes

        return shape_of

    @property
    def _counts_rows(self) -> bool:
        """Whether some layer gives as many rows as its data say, which no trial shows."""
        return any(op.type == "where_index" for code in self.codes.values() for op in code.ops)


def _trace(node: Node, code: Code) -> Emitter:
    emitter = Emitter(node.origin, node.key)
    emitter.ops.extend(code.ops)
    bottoms = dict(zip((each.name for each in node.bottoms), code.bottom_shapes))
    for name, shape in (bottoms | {each.name: each.blob.shape for each in node.weights} | dict(code.states)).items():
        emitter.given(name, shape)
    return emitter
