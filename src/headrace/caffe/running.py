"""Running stretches of a net: compiled layers in as few steps as possible, and Python layers between them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import groupby

import numpy as np

from headrace.caffe.blobs import Buffer
from headrace.caffe.nodes import Node, Version
from headrace.caffe.passes import Pass, PassWriter
from headrace.caffe.settings import own_generator
from headrace.caffe.wiring import Wiring
from headrace.errors import ProgramError
from headrace.execution import Step
from headrace.execution.dataflow import RANDOM_STATE
from headrace.program.desc import ProgramDesc
from headrace.runtime.scope import Scope

_MOST_STEPS = 64


class Runner:
    def __init__(self, wiring: Wiring, file: str) -> None:
        self.nodes, self._file = wiring.nodes, file
        self._losses = [(at, top) for at, node in enumerate(self.nodes) for top in node.tops if top.loss_weight]
        self._seeds = _seeds(self.nodes)
        self.results = {wiring.blobs[name].blob._data for name in wiring.outputs}
        """What a pass must keep, even if nobody looks inside the net."""
        self.results.update(top.blob._data for _, top in self._losses)
        self.results.update(blob._data for node in self.nodes if node.code is None for blob in node.blobs[0])
        self.is_fusible = not any(node.code is None and (node.bottoms or node.weights) for node in self.nodes)
        """Whether Python does no more than supply data, so that one step can go forward and backward."""
        self._scope = Scope()
        self._scope.declare(RANDOM_STATE).assign(np.array([own_generator().integers(2**63), 0], np.int64))
        self._passes: dict[Hashable, Pass] = {}
        self._steps: dict[str, Step] = {}
        self._stretches: dict[tuple[int, int], list[tuple[Node, ...]]] = {}

    def forward(self, start: int, end: int, keeps_all: bool = True) -> None:
        """Both ends are included."""
        stretches = self._cut(start, end)
        keeps = None if keeps_all or not self.is_fusible else self.results
        for nodes in stretches:
            if nodes[0].code is None:
                _forward_in_python(nodes[0])
            else:
                self.run((nodes, keeps is None), partial(_write_forward, nodes, keeps), nodes)

    def backward(self, start: int, end: int) -> None:
        for nodes in reversed(self._cut(end, start)):
            if nodes[0].code is not None:
                if any(node.needs_backward for node in nodes):
                    self.run((nodes, "backward"), partial(_write_backward, nodes))
            elif (node := nodes[0]).needs_backward:
                with node.blamed():
                    node.layer.backward(node.blobs[1], node.propagates, node.blobs[0])

    def forward_and_backward(self, key: Hashable, finish: Callable[[PassWriter], None]) -> None:
        """As one step, which keeps only the results. `finish` writes what becomes of the gradients."""
        assert self.is_fusible
        nodes: tuple[Node, ...] = ()
        for nodes in self._cut(0, len(self.nodes) - 1):
            if nodes[0].code is None:
                _forward_in_python(nodes[0])

        def write(writer: PassWriter) -> None:
            # A layer in place on one of these changes what the next iteration reads.
            sources = (node for node in self.nodes if node.spec.type in ("Input", "DummyData", "Python"))
            _write_forward(nodes, self.results.union(top.blob._data for node in sources for top in node.tops), writer)
            for node in reversed(nodes):
                if node.needs_backward:
                    writer.backward(node, keeps_diffs=False)
            finish(writer)

        if nodes and nodes[0].code is not None:
            self.run(key, write, nodes)

    def run(self, key: Hashable, write: Callable[[PassWriter], None], forward: Sequence[Node] = ()) -> None:
        """The pass that `write` makes, which is kept under `key`. It takes `forward` to the shapes of its bottoms."""
        found = self._passes.get(key)
        if forward and found is not None and (pattern := found.pattern()) not in found.checked_patterns:
            self.reshape(forward)  # operators broadcast sizes that layers must refuse
            found.checked_patterns.add(pattern)
            found = self._passes.get(key)
        if found is None or not found.fits():
            self.reshape(forward)
            write(writer := PassWriter(self.nodes, self._file))
            found = self._passes[key] = writer.finish(self._scope, self._step)
        try:
            found.run()
        except ProgramError:
            self.reshape(forward)  # if shapes are at fault, this says so in the layer's terms
            raise

    def reshape(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if node.reshape():
                self._passes.clear()

    def loss(self, start: int = 0, end: int | None = None) -> float:
        """The sum of the losses that those layers last gave. As in Caffe, their diffs are their weights."""
        total = 0.0
        for position, top in self._losses:
            if start <= position <= (position if end is None else end):
                if self.nodes[position].is_in_place:  # where going backward overwrites the weights
                    top.blob._diff.clear()
                total += float(np.vdot(top.blob._data.peek(), top.blob._diff.peek()))
        return total

    def has_edited_seeds(self) -> bool:
        """Whether a diff at which gradients start is not its loss weight, as `forward_and_backward` takes it to be."""
        return any((top.blob._diff.peek() != top.loss_weight).any() for top in self._seeds)

    def _cut(self, first: int, last: int) -> list[tuple[Node, ...]]:
        if (first, last) not in self._stretches:
            self._stretches[first, last] = list(_stretches(self.nodes[first : last + 1]))
        return self._stretches[first, last]

    def _step(self, program: ProgramDesc, feeds: Sequence[str], fetches: Sequence[str]) -> Step:
        """Passes that differ only in their sizes share one, which learns that those vary."""
        key = repr((program.blocks[0].ops, feeds, fetches))
        self._steps[key] = self._steps.pop(key) if key in self._steps else Step(program, feeds, fetches)
        if len(self._steps) > _MOST_STEPS:
            del self._steps[next(iter(self._steps))]
        return self._steps[key]


def _seeds(nodes: Sequence[Node]) -> list[Version]:
    """The tops whose diffs a backward pass reads and never writes."""
    backward = [node for node in nodes if node.needs_backward]
    written = {bottom.blob for node in backward for bottom, passes in zip(node.bottoms, node.propagates) if passes}
    return [top for node in backward for top in node.tops if top.blob not in written]


def _stretches(nodes: Sequence[Node]) -> Iterator[tuple[Node, ...]]:
    """Runs of compiled layers, and single Python ones. Sources of data come first, so as not to cut a run."""
    in_order = sorted(nodes, key=lambda node: node.code is not None or bool(node.bottoms))
    return (tuple(run) for _, run in groupby(in_order, lambda node: node if node.code is None else None))


def _forward_in_python(node: Node) -> None:
    node.reshape()
    with node.blamed():
        node.layer.forward(*node.blobs)


def _write_forward(nodes: Sequence[Node], keeps: set[Buffer] | None, writer: PassWriter) -> None:
    for node in nodes:
        writer.forward(node, keeps)


def _write_backward(nodes: Sequence[Node], writer: PassWriter) -> None:
    for node in reversed(nodes):
        if node.needs_backward:
            writer.backward(node, keeps_diffs=True)
    writer.accumulate()
