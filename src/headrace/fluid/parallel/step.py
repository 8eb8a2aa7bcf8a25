"""A step on several places. They run the same compiled code in turn, so more places compile nothing more."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from headrace.errors import user_line
from headrace.execution import Step
from headrace.fluid.feeding.feeds import Fed, copied
from headrace.fluid.parallel.replicas import Replicas
from headrace.fluid.parallel.stages import Stage, cut_into_stages
from headrace.ops import make_attribute
from headrace.program.desc import GRAD, OpDesc, ProgramDesc, VarDesc, VarType
from headrace.program.roles import OpRole, role_of


@dataclass(frozen=True)
class Layout:
    count: int
    loss_gradient: float | None
    """What the backward pass starts from on each place. With None, that is fed."""

    def step(self, program: ProgramDesc, feeds: Sequence[str], fetches: Sequence[str]) -> "ParallelStep":
        first, *others = program.blocks
        ops = [new for op in first.ops for new in (self._seeds(op) if _seeds_backward(op) else [op])]
        return ParallelStep(ProgramDesc([replace(first, ops=ops), *others]), feeds, fetches, self.count)

    def _seeds(self, op: OpDesc) -> list[OpDesc]:
        if self.loss_gradient is None:
            return []
        if self.loss_gradient == 1:
            return [op]
        factor = {"scale": make_attribute("scale", "scale", self.loss_gradient)}
        return [op, OpDesc("scale", {"X": op.output_names()}, {"Out": op.output_names()}, factor, op.origin)]


def _seeds_backward(op: OpDesc) -> bool:
    return role_of(op) == OpRole.Backward | OpRole.Loss


@dataclass(frozen=True)
class _Launch:
    step: Step
    feeds: Sequence[str]
    fetches: Sequence[str]
    is_shared: bool
    added: Collection[str]
    """Dense gradients, which are summed over the places."""
    joined: Collection[str]
    """The values and row numbers of sparse gradients, which are listed one place after another."""


class ParallelStep:
    def __init__(self, program: ProgramDesc, feeds: Sequence[str], fetches: Sequence[str], count: int) -> None:
        self._feeds, self.fetches, self._count = feeds, fetches, count
        self._whole = Step(program, feeds, fetches)
        stages = cut_into_stages(program, feeds) if count > 1 else []
        self.needs_every_place = any(stage.summed for stage in stages)
        self._launches = _launches(program, stages, feeds, fetches) if stages else []

    def run(self, replicas: Replicas, batches: Sequence[list[Fed]]) -> list[list[Fed]]:
        """From each place's feeds, the values by place of each fetch."""
        if len(batches) > self._count or (self.needs_every_place and len(batches) < self._count):
            hint = "give the loader the same places as the program, and leave its drop_last on"
            raise user_line().error(f"got {len(batches)} batches for {self._count} places", hint)
        if self._count == 1:
            return [[result] for result in self._whole.run(replicas.scopes[0], batches[0])]

        values = [dict(zip(self._feeds, batch)) for batch in batches]
        for launch in self._launches:
            alike = _run(launch, replicas, 0, values[0]) if launch.is_shared else _run_on_each(launch, replicas, values)
            for each in values:
                each.update(alike)
        return [[copied(each[name]) for each in values] for name in self.fetches]


def _run(launch: _Launch, replicas: Replicas, place: int, values: Mapping[str, Fed]) -> dict[str, Fed]:
    return dict(zip(launch.fetches, launch.step.run(replicas.scopes[place], [values[name] for name in launch.feeds])))


def _run_on_each(launch: _Launch, replicas: Replicas, values: list[dict[str, Fed]]) -> dict[str, Fed]:
    """Adds each place's results to its values, and returns the gradients of all the places together."""
    totals: dict[str, Fed] = {}
    replicas.prepare(launch.step.writes)
    try:
        # The first place goes last, so that bad data on any place leaves the script's scope as it was.
        for place in reversed(range(len(values))):
            results = _run(launch, replicas, place, values[place])
            for name in launch.added:
                part = results.pop(name)
                totals[name] = np.add(totals[name], part, out=part) if name in totals else part  # type: ignore[arg-type]
            values[place] |= results
    except BaseException:
        replicas.failed(launch.step.writes)
        raise
    replicas.ran(launch.step.writes)
    return totals | {name: np.concatenate([each[name] for each in values]) for name in launch.joined}


def _launches(
    program: ProgramDesc, stages: Sequence[Stage], feeds: Sequence[str], fetches: Sequence[str]
) -> list[_Launch]:
    """Values that are not in the scope pass from one stage to the next as fetches and feeds."""
    first, *others = program.blocks
    variables, sparse = dict(first.vars), sparse_gradients(program)
    stored = {name for name, var in variables.items() if var.persistable}
    unwritten = [name for name in fetches if not any(name in stage.writes for stage in stages)]
    passed, launches = set(feeds), []
    for number, stage in enumerate(stages):
        needed = stage.reads | dict.fromkeys([*feeds, *unwritten] if number == 0 else ())
        taken = [name for name in needed if name in passed]
        wanted = {*fetches, *(name for later in stages[number + 1 :] for name in later.reads)}
        kept = (stored - stage.summed).difference(fetches)
        given = sorted(((stage.writes & wanted) - kept).intersection(variables).union(unwritten if number == 0 else ()))
        passed = (passed - stage.writes).union(given)

        ops = [
            *(joining(name, variables) for name in taken if name in sparse),
            *stage.ops,
            *(_parting(name) for name in given if name in sparse),
        ]
        inputs, outputs = (
            [part for name in names for part in (sparse_parts(name) if name in sparse else [name])]
            for names in (taken, given)
        )
        summed = stage.summed.intersection(given)
        joined = [part for name in summed & sparse for part in sparse_parts(name)]
        step = Step(ProgramDesc([replace(first, vars=variables, ops=ops), *others]), inputs, outputs)
        launches.append(_Launch(step, inputs, outputs, stage.is_shared, summed - sparse, joined))
    for name in sparse.intersection(fetches):
        raise user_line().error(f"{name} holds selected rows, which cannot be fetched")
    return launches


def sparse_gradients(program: ProgramDesc) -> set[str]:
    """Those that may be selected rows. A gradient that comes out of a loop is not declared so."""
    ops = (op for block in program.blocks[1:] for op in block.ops)
    tables = (op.inputs.get("W", []) for op in ops if "is_sparse" in op.attrs and op.attrs["is_sparse"].value)
    declared = {name for name, var in program.blocks[0].vars.items() if var.type == VarType.SELECTED_ROWS}
    return declared | {name + GRAD for names in tables for name in names}


def sparse_parts(name: str) -> list[str]:
    return [f"{name}@VALUES", f"{name}@ROWS"]


def _parting(name: str) -> OpDesc:
    values, rows = sparse_parts(name)
    return OpDesc("headrace_part_rows", {"X": [name]}, {"Values": [values], "Rows": [rows]})


def joining(name: str, variables: dict[str, VarDesc]) -> OpDesc:
    """Also declares the parts, whose number of rows varies."""
    values, rows = sparse_parts(name)
    variables.update({part: VarDesc(part, shape=(-1,)) for part in (values, rows)})
    height = {"height": make_attribute("headrace_join_rows", "height", variables[name].shape[0])}
    return OpDesc("headrace_join_rows", {"Values": [values], "Rows": [rows]}, {"Out": [name]}, height)
