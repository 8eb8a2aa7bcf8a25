"""Joining the operators of several layers into one compiled step, and connecting that to the blobs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from headrace.caffe.blobs import Buffer
from headrace.caffe.definitions import Code, renamed
from headrace.caffe.emitting import Emitter, Tensor
from headrace.caffe.gradients import pull_back
from headrace.caffe.nodes import Node, Version, Weight
from headrace.errors import Origin, user_line
from headrace.execution import Step
from headrace.program.desc import BlockDesc, OpDesc, ProgramDesc, VarDesc
from headrace.runtime.scope import Array, Scope

_TO_CHANNELS_LAST, _TO_CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)

StepMaker = Callable[[ProgramDesc, Sequence[str], Sequence[str]], Step]


@dataclass(frozen=True)
class _Port:
    """A feed or a fetch."""

    name: str
    buffer: Callable[[], Buffer]
    is_channels_last: bool

    def read(self) -> Array:
        values = self.buffer().peek()
        return np.asarray(values.transpose(_TO_CHANNELS_LAST) if self.is_channels_last else values, order="C")

    def write(self, values: Array) -> None:
        self.buffer().put(values.transpose(_TO_CHANNELS_FIRST) if self.is_channels_last else values)


class Pass:
    def __init__(self, step: Step, scope: Scope, feeds: Sequence[_Port], fetches: Sequence[_Port], is_sized: bool):
        self._step, self._scope, self._feeds, self._fetches, self._is_sized = step, scope, feeds, fetches, is_sized
        self._stored = [buffer for buffer in scope.tensors.values() if isinstance(buffer, Buffer)]
        self._made_for = self._sizes(), Buffer.replacements
        self.checked_patterns = {self.pattern()}

    def _sizes(self) -> list[object]:
        fed = [port.buffer().shape if self._is_sized else len(port.buffer().shape) for port in self._feeds]
        return [*fed, *[buffer.shape for buffer in self._stored]]

    def pattern(self) -> tuple[int, ...]:
        """Which of the sizes that it is fed are 1, and which equal each other."""
        firsts = {1: 0}
        return tuple(firsts.setdefault(size, len(firsts)) for port in self._feeds for size in port.buffer().shape)

    def fits(self) -> bool:
        """Whether its operators and buffers suit the blobs as they are now."""
        return (self._sizes(), Buffer.replacements) == self._made_for

    def run(self) -> None:
        for buffer in self._stored:
            buffer.prepare_for_step()
        results = self._step.run(self._scope, [port.read() for port in self._feeds])
        for port, result in zip(self._fetches, results):
            assert isinstance(result, np.ndarray)
            port.write(result)


class PassWriter(Emitter):
    """Whatever the layers that are added read, and do not compute, comes from the blobs."""

    def __init__(self, nodes: Sequence[Node], file: str) -> None:
        """`nodes` are all those of the net."""
        super().__init__(Origin(file), "~")
        self._last = {top.blob._data: top for node in nodes if not node.is_inserted for top in node.tops}
        self._written_by = {top: node.bottoms[0] if node.is_inserted else top for node in nodes for top in node.tops}
        self._defined: set[str] = set()
        self._feeds: list[_Port] = []
        self._fetches: dict[Buffer, _Port] = {}
        self._stored: dict[str, Buffer] = {}
        self._diffs: dict[Buffer, Tensor] = {}
        self._is_sized = False
        self.gradients: dict[Weight, list[Tensor]] = {}

    def stored(self, name: str, buffer: Buffer) -> Tensor:
        """A variable that the step uses where it lies. Assigning to its name writes there."""
        self._stored[name] = buffer
        self._defined.add(name)
        return self.given(name)

    def fed(self, name: str, buffer: Callable[[], Buffer], is_channels_last: bool = False) -> Tensor:
        is_channels_last = is_channels_last and len(buffer().shape) == 4
        self._feeds.append(_Port(f"{name}~fed" if is_channels_last else name, buffer, is_channels_last))
        self._defined.add(name)
        if is_channels_last:
            return self.assign(name, self.given(self._feeds[-1].name).transpose(_TO_CHANNELS_FIRST))
        return self.given(name)

    def fetch(self, value: Tensor, buffer: Buffer, is_channels_last: bool = False, rank: int = 4) -> None:
        """A later fetch to the same buffer takes the place of this one."""
        is_channels_last = is_channels_last and rank == 4
        name = value.transpose(_TO_CHANNELS_LAST).name if is_channels_last else value.name
        self._fetches[buffer] = _Port(name, lambda: buffer, is_channels_last)

    def forward(self, node: Node, keeps: Collection[Buffer] | None) -> None:
        """With `keeps`, only those blobs get their data, and only this same pass can go backward."""
        code = self._begin(node)
        for bottom in node.bottoms:
            self._need_blob(bottom)
        for name in code.states:
            self._need_kept(node, name)
        self._append(code.ops)
        for target, value in code.updates.items():
            if target in code.states:
                self.fetch(self.given(value), node.kept[target])
            else:
                self.assign(target, self.given(value))
        for top in () if node.is_inserted else node.tops:
            if keeps is None or top.blob._data in keeps:
                self.fetch(self.given(top.name), top.blob._data, top.is_channels_last, len(top.blob.shape))
        if keeps is None and node.needs_backward:
            for name in code.saved:
                self.fetch(self.given(name), node.kept.setdefault(name, Buffer()))
            for bottom in self._overwritten_inputs(node):
                buffer = node.kept.setdefault(bottom.name, Buffer())
                self.fetch(self.given(bottom.name), buffer, bottom.is_channels_last, len(bottom.blob.shape))

    def backward(self, node: Node, keeps_diffs: bool) -> None:
        """Without `keeps_diffs`, gradients start at the losses and no blob's diff is touched."""
        self._begin(node)
        seeds = [(top.name, seed) for top in node.tops if (seed := self._seed(top, keeps_diffs)) is not None]
        ops, found = self._gradient_ops(node, seeds)
        # The user may have edited a top's blob, so the gradient uses a copy that is computed again.
        again = {top.name: f"{top.name}~again" for top in node.tops if keeps_diffs and not _reads_tops(node)}
        repeats = self._provide(node, [name for op in ops for name in op.input_names()], again)
        self._append([renamed(op, again) for op in (*repeats, *ops)])
        for weight in dict.fromkeys(node.weights):
            if weight.name in found:
                self.gradients.setdefault(weight, []).append(self.given(found[weight.name].name))
        for bottom in (bottom for bottom, passes in zip(node.bottoms, node.propagates) if passes):
            self._diffs.pop(bottom.blob._diffs, None)
            if bottom.name in found:
                self._diffs[bottom.blob._diffs] = self.given(found[bottom.name].name)
            elif keeps_diffs:
                self._diffs[bottom.blob._diffs] = self._fed_diff(bottom).then("fill_zeros_like")
            if keeps_diffs:
                diff = self._diffs[bottom.blob._diffs]
                self.fetch(diff, bottom.blob._diffs, bottom.is_channels_last, len(bottom.blob.shape))

    def accumulate(self) -> None:
        """Add the gradients to the diffs of the weights."""
        for weight, parts in self.gradients.items():
            self.assign(weight.diff_name, self.total([self.stored(weight.diff_name, weight.blob._diff), *parts]))

    def finish(self, parent: Scope, make_step: StepMaker) -> Pass:
        variables = {name: VarDesc(name, persistable=True) for name in self._stored}
        fetches = list(self._fetches.values())
        names = [[port.name for port in ports] for ports in (self._feeds, fetches)]
        scope = Scope(parent)
        scope.tensors.update(self._stored)
        step = make_step(ProgramDesc([BlockDesc(vars=variables, ops=self.ops)]), *names)
        return Pass(step, scope, self._feeds, fetches, self._is_sized)

    def _begin(self, node: Node) -> Code:
        assert node.code is not None
        self.origin, self._is_sized = node.origin, self._is_sized or node.code.is_sized
        for weight in node.weights:
            self.stored(weight.name, weight.blob._data)
        return node.code

    def _append(self, ops: Sequence[OpDesc]) -> None:
        self.ops += ops
        self._defined.update(name for op in ops for name in op.output_names())

    def _need_blob(self, version: Version) -> None:
        if version.name not in self._defined:
            self.fed(version.name, lambda: version.blob._data, version.is_channels_last)

    def _need_kept(self, node: Node, name: str, is_channels_last: bool = False) -> None:
        if name not in node.kept:
            raise user_line().error(f"layer {node.spec.name!r} cannot go backward before it has gone forward")
        self.fed(name, lambda: node.kept[name], is_channels_last)

    def _is_last(self, version: Version) -> bool:
        return self._last[version.blob._data] is self._written_by[version]

    def _fed_diff(self, version: Version) -> Tensor:
        return self.fed(self.new_name(), lambda: version.blob._diff, version.is_channels_last)

    def _seed(self, top: Version, keeps_diffs: bool) -> Tensor | None:
        if top.blob._diffs in self._diffs:
            return self._diffs[top.blob._diffs]
        if keeps_diffs:
            return self._fed_diff(top)
        return self.given(top.name).then("fill_any_like", value=top.loss_weight) if top.loss_weight else None

    def _gradient_ops(self, node: Node, seeds: Sequence[tuple[str, Tensor]]) -> tuple[list[OpDesc], dict[str, Tensor]]:
        assert node.code is not None
        wanted = [each.name for each, is_wanted in zip(node.bottoms, node.propagates) if is_wanted]
        wanted += [each.name for each, is_wanted in zip(node.weights, node.learns) if is_wanted]
        emitter = Emitter(node.origin, f"{node.key}back")
        found = pull_back(emitter, node.code, [(name, emitter.given(seed.name)) for name, seed in seeds], wanted)
        if node.code.reads_overwritten_top:
            last = self._last[node.tops[0].blob._data]
            self._need_blob(last)
            return [renamed(op, {node.tops[0].name: last.name}) for op in emitter.ops], found
        return emitter.ops, found

    def _overwritten_inputs(self, node: Node) -> list[Version]:
        """The bottoms that its gradient reads, and that their blobs will no longer hold."""
        assert node.code is not None
        if node.code.reads_overwritten_top or all(map(self._is_last, node.bottoms)):
            return []
        ops, _ = self._gradient_ops(node, [(top.name, self.given("")) for top in node.tops])
        _, needed = self._repeats(node, [name for op in ops for name in op.input_names()], ())
        return [bottom for bottom in node.bottoms if bottom.name in needed and not self._is_last(bottom)]

    def _repeats(self, node: Node, names: Sequence[str], at_hand: Collection[str]) -> tuple[list[OpDesc], set[str]]:
        """The forward operators that give `names` again, and all that those and `names` need."""
        assert node.code is not None
        kept = {*node.code.saved, *(top.name for top in node.tops if _reads_tops(node) and self._is_last(top))}
        needed, ops = set(names), []
        for op in reversed(node.code.ops):
            if any(name in needed and name not in kept and name not in at_hand for name in op.output_names()):
                ops.append(op)
                needed.update(op.input_names())
        return ops[::-1], needed

    def _provide(self, node: Node, names: Sequence[str], stale: Collection[str]) -> list[OpDesc]:
        """Feed the layer's forward values that are among `names`, or return operators that compute them.

        Most are read only for their shapes. The `stale` ones count as undefined.
        """
        assert node.code is not None
        used = {*names, *(name for op in node.code.ops for name in (*op.input_names(), *op.output_names()))}
        at_hand = (used & self._defined).difference(stale)
        repeats, needed = self._repeats(node, names, at_hand)
        needed -= at_hand.union(name for op in repeats for name in op.output_names())
        for version in (each for each in (*node.bottoms, *node.tops) if each.name in needed):
            if self._is_last(version):
                self._need_blob(version)
            else:
                self._need_kept(node, version.name, version.is_channels_last)
        for name in node.code.saved:
            if name in needed:
                self._need_kept(node, name)
        return repeats


def _reads_tops(node: Node) -> bool:
    """Whether its gradient takes its tops from their blobs."""
    assert node.code is not None
    return node.code.reads_overwritten_top or node.is_in_place
