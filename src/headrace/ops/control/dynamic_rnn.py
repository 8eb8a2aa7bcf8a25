"""Recognising the `while` that DynamicRNN builds, and running it as one scan over time-major tensors."""

from collections import Counter
from dataclasses import replace
from typing import TypeGuard

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.elementwise import Elementwise
from headrace.graph.facts import current_facts
from headrace.ops.control.access import own_variables
from headrace.ops.control.arrays import Element, Listed, Packed
from headrace.ops.control.frames import Call
from headrace.ops.control.items import size_vector
from headrace.ops.control.rank_tables import RankTable
from headrace.ops.time_major import TimeMajor
from headrace.ops.values import Held, item_at
from headrace.program.desc import OpDesc
from headrace.sizes import Size, Symbol

_STEP, _NEXT = "@STEP", "@STEP@NEXT"
"""After an array's name: the variables that stand for its entry at the counter, before and after that rises."""


class NotAScan(Exception):
    """The loop does something that only the general `while` can."""


def _expect(condition: bool) -> None:
    if not condition:
        raise NotAScan


def as_scan(call: Call) -> dict[str, Held]:
    """What the `while` in `call` sets. Raises NotAScan."""
    return _Recurrence(call).run()


def _known(held: Held | None) -> list[Size] | None:
    return g.known_integers(held) if isinstance(held, Value) else None


class _Recurrence:
    """A counter goes from 0 to the number of steps. Before it rises, the block reads steps of inputs and memories at
    it, and writes steps of outputs. After, it writes the memories. All these become plain assignments."""

    def __init__(self, call: Call) -> None:
        self.call, self.values, self.blocks = call, call.frame.values, call.frame.blocks
        self.inputs: dict[str, Value] = {}
        self.memories: dict[str, Value] = {}
        self.outputs: list[str] = []
        block = self.blocks.held_by(call.op)
        ops, self.own = block.ops, own_variables(block)
        accesses = list(map(self.blocks.access, ops))
        self.readers = Counter(name for access in accesses for name in access.reads)
        self.writers = Counter(name for access in accesses for name in access.writes)

        self.flag = call.input("Condition")
        self.counter, limit = self._compared_last(ops)
        self.plan = self._plan_until(limit)
        self.ops = self._as_assignments(ops[:-1], self._rise_in(ops))
        _expect(bool(self.inputs))
        _expect({self.flag, self.counter, *self.memories, *self.outputs}.issuperset(call.handed_on()))

    def _compared_last(self, ops: list[OpDesc]) -> tuple[str, str]:
        """The counter and its limit, if the block ends by comparing them and has no other use for the flag."""
        _expect(bool(ops) and ops[-1].type == "less_than" and ops[-1].output_names() == [self.flag])
        _expect(self.writers[self.flag] == 1 and not self.readers[self.flag])
        counter, limit = (next(iter(ops[-1].inputs.get(slot, [])), "") for slot in "XY")
        return counter, limit

    def _rise_in(self, ops: list[OpDesc]) -> int:
        """The position of the only operator that sets the counter, which must add 1 to it."""
        rise = next((at for at, op in enumerate(ops) if op.output_names() == [self.counter]), -1)
        _expect(self.writers[self.counter] == 1)
        _expect(ops[rise].type == "increment" and ops[rise].input_names() == [self.counter])
        _expect("step" not in ops[rise].attrs or ops[rise].attrs["step"].value == 1)
        return rise

    def _as_assignments(self, ops: list[OpDesc], rise: int) -> list[OpDesc]:
        """On the way, this sorts the arrays into `inputs`, `memories` and `outputs`."""
        before = [self._before_rise(op, ops[at + 1 : rise]) for at, op in enumerate(ops[:rise])]
        after = list(map(self._after_rise, ops[rise + 1 :]))
        _expect(all(op.type != "write_to_array" for op in after))
        return [*before, ops[rise], *after]

    def _plan_until(self, limit: str) -> TimeMajor:
        """The layout whose number of steps is `limit`, if the loop starts by comparing 0 with that."""
        steps, first = _known(self.values.get(limit)), self.values.get(self.flag)
        _expect(not self.writers[limit] and _known(self.values.get(self.counter)) == [0])
        if not isinstance(first, Value) or first.op != Elementwise("less"):
            raise NotAScan
        _expect(list(map(_known, first.inputs)) == [[0], steps])
        for held in map(self.values.get, self.readers):
            if isinstance(held, Packed) and [held.plan.steps] == steps:
                return held.plan
        raise NotAScan

    def _array_at_counter(self, op: OpDesc) -> str | None:
        is_access = op.type in ("read_from_array", "write_to_array") and not op.inputs.get("X_W")
        if not is_access or op.inputs.get("I") != [self.counter]:
            return None
        _expect(len(op.inputs.get("X", ())) == len(op.output_names()) == 1)
        names = op.inputs["X"] if op.type == "read_from_array" else op.output_names()
        return next((name for name in names if name not in self.own), None)

    def _before_rise(self, op: OpDesc, later: list[OpDesc]) -> OpDesc:
        if (name := self._array_at_counter(op)) is None:
            return op
        array = self.call.array(name)
        if op.type == "write_to_array":
            _expect(isinstance(array, Listed) and not array.entries)
            _expect(self.writers[name] == 1 and not self.readers[name])
            self.outputs.append(name)
            return _assign(op, op.inputs["X"], [name + _STEP])
        if self.writers[name]:
            self.memories[name] = self._first_memory(name, op.output_names(), later)
        elif isinstance(array, Packed) and array.plan is self.plan and len(array.levels) == 1:
            self.inputs[name] = array.values
        else:
            return op
        return _assign(op, [name + _STEP], op.output_names())

    def _first_memory(self, name: str, read: list[str], later: list[OpDesc]) -> Value:
        """A scan's state has already shrunk, so nothing may see the memory before the block shrinks it."""
        array = self.call.array(name)
        _expect(self.readers[name] == self.writers[name] == 1 and name not in self.call.wanted)
        shrinks = [op for op in later if op.type == "shrink_rnn_memory" and op.inputs.get("X") == read]
        _expect(len(shrinks) == self.readers[read[0]] == 1 and shrinks[0].inputs.get("I") == [self.counter])
        _expect(all(self._is_own_table(self.values.get(each)) for each in shrinks[0].inputs.get("RankTable", [])))
        first = array.entries.get(0) if isinstance(array, Listed) else None
        if not isinstance(first, Value) or first.rank == 0:
            raise NotAScan
        return first

    def _after_rise(self, op: OpDesc) -> OpDesc:
        name = self._array_at_counter(op)
        if op.type != "write_to_array" or name not in self.memories:
            return op
        return _assign(op, op.inputs["X"], [name + _NEXT])

    def _is_own_table(self, held: Held | None) -> TypeGuard[RankTable]:
        return isinstance(held, RankTable) and held.plan is self.plan

    def _step(self, time: Symbol, states: list[Value], parts: list[Value]) -> tuple[list[Value], list[Value]]:
        rows = parts[0].shape[0]
        given: dict[str, Held] = {name + _STEP: x for name, x in zip([*self.memories, *self.inputs], states + parts)}
        given[self.counter] = size_vector([time])
        for name in self.readers:
            if self._is_own_table(table := self.values.get(name)):
                given[name] = replace(table, in_hand=(time, rows))
        names = [*(name + _NEXT for name in self.memories), *(name + _STEP for name in self.outputs)]
        after = self.call.run_block(given, names, time, self.ops)

        results = [x for x in map(after.get, names) if isinstance(x, Value) and x.shape[:1] == (rows,)]
        _expect(len(results) == len(names) and all(Element.of(a) == Element.of(b) for a, b in zip(states, results)))
        local: set[Size] = {time, rows, *current_facts().findings.measures}
        _expect(all(None not in Element.of(x).without(local).shape[1:] for x in results))
        return results[: len(states)], results[len(states) :]

    def run(self) -> dict[str, Held]:
        starts, count = self.plan.starts, self.plan.count
        for name, first in self.memories.items():
            if first.shape[0] != count:
                begun = g.measure(item_at(g.take_rows(starts, g.full((1,), 1, g.INT64)), 0))
                g.require(g.size_at_least(first.shape[0], begun), f"{name} starts with too few rows")
        _, stacks = g.scan(self._step, list(self.memories.values()), list(self.inputs.values()), starts)
        results: dict[str, Held] = {name: Packed(x, (starts,), self.plan) for name, x in zip(self.outputs, stacks)}
        return results | {self.counter: size_vector([self.plan.steps]), self.flag: g.full((1,), 0, g.BOOL)}


def _assign(op: OpDesc, source: list[str], target: list[str]) -> OpDesc:
    return OpDesc("assign", {"X": source}, {"Out": target}, {}, op.origin)
