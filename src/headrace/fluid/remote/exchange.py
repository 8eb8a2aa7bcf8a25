"""The operators of a trainer that talk to servers. The Executor does their work, before and after the step."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from headrace.distributed.blocks import pull_whole
from headrace.distributed.values import Rows, Value
from headrace.execution import Sequences
from headrace.fluid.framework import Program
from headrace.fluid.remote.routes import KEY, Route, Terms, by_server
from headrace.fluid.remote.sessions import Session, session_with
from headrace.ops import make_attribute
from headrace.ops.control.access import refuse_foreign_reach
from headrace.ops.distributed.servers import TRAINER_OPS
from headrace.program.desc import OpDesc, ProgramDesc, VarDesc, VarType
from headrace.runtime.scope import Scope


class Exchange:
    def __init__(self, program: ProgramDesc, fetches: Sequence[str]) -> None:
        first, *others = program.blocks
        talking = [op for op in first.ops if op.type in TRAINER_OPS]
        for op in talking:
            refuse_foreign_reach(op)
        self._terms = Terms.of(next(op for op in talking if op.type == "headrace_join_servers"))
        sent, received = ([Route.of(op, first.vars) for op in talking if op.type == k] for k in ("send", "recv"))
        self._sent = by_server(sent)
        self._received = [route for route in received if not route.once]
        self._once = [route for route in received if route.once]
        # As in one process, a parameter that is fetched is the updated one.
        tensors = {route.name for route in received if not route.beside}
        self._updated = {at: name for at, name in enumerate(fetches) if name in tensors}

        self._fetched = [] if self._terms.period else sent
        parting = [_parting(route.name) for route in self._fetched if route.is_sparse]
        ops = [op for op in first.ops if op.type not in TRAINER_OPS] + parting
        # The step asks for the rows of a sparse table as it would for a growing one's, unless it must give it whole.
        tables = [route for route in received if route.on_demand and not route.is_state and route.name not in fetches]
        sparse = {route.name: replace(route.var, type=VarType.SELECTED_ROWS) for route in tables}
        variables = first.vars | sparse | {name: VarDesc(name) for op in parting for name in op.output_names()}
        self.program = ProgramDesc([replace(first, vars=variables, ops=ops), *others])
        """What is left for the step."""
        self.fetches = [name for route in self._fetched for name in _parts(route.name, route.is_sparse)]
        """What the step must give, after what the script asked for."""

    @staticmethod
    def is_needed_by(program: ProgramDesc) -> bool:
        return any(op.type == "headrace_join_servers" for op in program.blocks[0].ops)

    def session(self) -> Session:
        return session_with(self._terms.endpoints, self._terms.trainer_id, self._terms.trainers)

    def around(self, scope: Scope, step: Callable[[], list[list[Any]]]) -> list[list[Any]]:
        """Runs `step`, which gives each fetch's value on each place, and returns those that the script asked for."""
        if not self._sent:
            return self._start(scope, step)
        copy = self.session().copy_in(scope, self._terms, self._received)
        with copy.stepping():
            results = step()
            count = len(results) - len(self.fetches)
            given = (places[0].rows if isinstance(places[0], Sequences) else places[0] for places in results[count:])
            values: dict[str, Value] = {
                route.name: Rows(next(given), next(given)) if route.is_sparse else next(given)
                for route in self._fetched
            }
            copy.send(self._sent, values)
        for position, name in self._updated.items():
            results[position] = [np.array(scope.find(name)) for _ in results[position]]
        return results[:count]

    def _start(self, scope: Scope, step: Callable[[], list[list[Any]]]) -> list[list[Any]]:
        results, session = step(), self.session()
        session.copy_in(scope, self._terms, self._received, afresh=True)
        for route in self._once:
            pull_whole(session.servers, KEY, route.blocks, array := route.empty())
            scope.declare(route.name).assign(array)
        for route in self._received:
            if not route.on_demand:
                _ = scope.declare(route.name).storage  # now, and not after other trainers have begun
        return results


def without_sending(program: Program) -> Program:
    """The program itself, unless it is a trainer's."""
    if not Exchange.is_needed_by(program._desc):
        return program
    desc = program._desc.copy()
    desc.blocks[0].ops = [op for op in desc.blocks[0].ops if op.type not in TRAINER_OPS]
    return program._derived(desc)


def _parts(name: str, is_sparse: bool) -> list[str]:
    return [f"{name}@SENT_ROWS", f"{name}@SENT_VALUES"] if is_sparse else [name]


def _parting(name: str) -> OpDesc:
    rows, values = _parts(name, is_sparse=True)
    distinct = {"distinct": make_attribute("headrace_part_rows", "distinct", True)}
    return OpDesc("headrace_part_rows", {"X": [name]}, {"Values": [values], "Rows": [rows]}, distinct)
