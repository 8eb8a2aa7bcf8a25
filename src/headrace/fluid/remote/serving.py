"""The operator `listen_and_serv`: a parameter server, whose update is one compiled step on all its threads."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from headrace.checkpoints.loads import loaded_into
from headrace.distributed.client import Link
from headrace.distributed.messages import Message, Refusal
from headrace.distributed.roster import Meeting, Roster
from headrace.distributed.server import Server
from headrace.distributed.shards import Shard
from headrace.distributed.values import Rows, Value, Values, misfit, misfit_ids, summed
from headrace.errors import user_line, working_for
from headrace.execution import Step
from headrace.fluid.parallel.step import joining, sparse_parts
from headrace.fluid.remote import tables
from headrace.fluid.remote.overwriting import accept_overwriting
from headrace.fluid.remote.routes import CHANGES, DELTA, FRONT_END, KEY, attributes
from headrace.ops.control.access import refuse_foreign_reach
from headrace.ops.distributed.servers import sum_over_servers
from headrace.ops.growing_tables import table_in
from headrace.program.desc import NUMPY_TYPES, OpDesc, ProgramDesc, VarType
from headrace.runtime.scope import Array, Scope, Storage

_Sum = Callable[[Array], Array]


class Serving:
    """It stands for a Step, which runs until the trainers have left."""

    def __init__(self, program: ProgramDesc) -> None:
        self._program, (self._op, *others) = program, program.blocks[0].ops
        if others:
            raise user_line().error("a server's program can have no operator but listen_and_serv in its first block")
        refuse_foreign_reach(self._op)

    @staticmethod
    def is_asked_by(program: ProgramDesc) -> bool:
        return any(op.type == "listen_and_serv" for op in program.blocks[0].ops)

    def run(self, scope: Scope, feeds: Sequence[Array]) -> list[Array]:
        given, blocks = attributes(self._op), _Blocks(self._program, self._op, scope)
        server = Server(given["endpoint"], range(given["trainers"]), FRONT_END)
        server.commands["model"] = self._check_model
        server.commands["loaded"] = lambda _: Message(loaded_into(scope))
        server.commands["table"] = partial(tables.answer, blocks.tables)
        server.hold(KEY, blocks)
        accept_overwriting(server, blocks.tensors, scope)
        with _among_servers(server, given["endpoints"], given["endpoint"]) as blocks.sum_over_servers:
            server.serve()
        return []

    def _check_model(self, request: Message) -> Message:
        if request.get("digest", str) != self._op.attrs["model"].value:
            raise Refusal("it was transpiled from another model, or with other settings or another list of servers")
        return Message()


class _Blocks(Shard):
    def __init__(self, program: ProgramDesc, op: OpDesc, scope: Scope) -> None:
        first, given = program.blocks[0], attributes(op)
        self.is_synchronous, self._scope, self._origin = given["sync_mode"], scope, user_line()
        self.sum_over_servers: _Sum = np.asarray
        self._received = {name: first.vars[name] for name in op.input_names()}
        self.tables = {name: table_in(scope, name) for name in op.output_names() if first.vars[name].is_growing_table}
        self.tensors = set(op.output_names()).difference(self.tables)
        for name, table in self.tables.items():
            if table.shard != (given["pserver_id"], len(given["endpoints"])):
                hint = "run the program from get_startup_program first, and load after that"
                raise user_line().error(f"the server's {name} is not its own shard of that table", hint)
        for name in sorted(self.tensors):
            self._storage(name)
        sparse = [name for name, var in self._received.items() if var.type == VarType.SELECTED_ROWS]
        variables = dict(first.vars)
        ops = [*(joining(name, variables) for name in sparse), *program.blocks[given["sub_block"]].ops]
        feeds = [part for name in self._received for part in (sparse_parts(name) if name in sparse else [name])]
        self._step = Step(ProgramDesc([replace(first, vars=variables, ops=ops)]), feeds, [])

        self._updates = 0
        self._changed_in = {name: np.zeros(first.vars[name].shape[0], np.int64) for name in sparse if given["period"]}
        """For geo-SGD, by the name of a sparse change: the last update of each row."""
        self._read_in: dict[tuple[str, int], int] = {}

    def check(self, push: Values) -> None:
        if push.keys() != self._received.keys():
            raise Refusal(f"a push must bring {list(self._received)}, not {list(push)}")
        for name, var in self._received.items():
            if isinstance(value := push[name], Rows) != (var.type == VarType.SELECTED_ROWS):
                raise Refusal(f"{name} must be sent {'whole' if isinstance(value, Rows) else 'as rows'}")
            is_fed = -1 in var.shape and not isinstance(value, Rows)
            if reason := misfit(value, np.shape(value) if is_fed else tuple(var.shape), NUMPY_TYPES[var.dtype]):  # type: ignore[arg-type]
                raise Refusal(f"{name} {reason}")

    def update(self, pushes: Sequence[Values]) -> None:
        means = {name: _mean([push[name] for push in pushes]) for name in self._received}
        feeds = [x for each in means.values() for x in ([each.values, each.ids] if isinstance(each, Rows) else [each])]
        sum_over_servers.set(self.sum_over_servers)
        working_for.set(self._origin)
        self._step.run(self._scope, feeds)
        self._updates += 1
        for name, stamps in self._changed_in.items():
            if isinstance(rows := means[name], Rows):
                stamps[rows.ids] = self._updates

    def read(self, name: str, ids: Array | None, trainer: int) -> Value:
        if name.endswith(CHANGES):
            return self._changes(name.removesuffix(CHANGES), trainer)
        if name in self.tables and ids is not None:
            return self.tables[name].read(ids, [name])[0]  # type: ignore[no-any-return]
        if name not in self.tensors:
            raise Refusal(f"it holds no {name}")
        array = self._storage(name).array
        if ids is not None and (reason := misfit_ids(ids, array.shape)):
            raise Refusal(f"{name} {reason}")
        return array if ids is None else array.take(ids, 0)

    def _changes(self, name: str, trainer: int) -> Rows:
        stamps = next((each for delta, each in self._changed_in.items() if delta.replace(DELTA, "") == name), None)
        if stamps is None:
            raise Refusal(f"it does not follow the changes of {name}")
        ids = np.flatnonzero(stamps > self._read_in.get((name, trainer), 0))
        self._read_in[name, trainer] = self._updates
        return Rows(ids, self._storage(name).array.take(ids, 0))

    def _storage(self, name: str) -> Storage:
        if (tensor := self._scope.find(name)) is None or tensor.storage is None:
            hint = "run the program from get_startup_program first, in the same scope"
            raise user_line().error(f"the server's {name} has no value", hint)
        return tensor.storage


def _mean(parts: Sequence[Value]) -> Value:
    """Of a count, such as that of the steps, the first trainer's."""
    first = parts[0].values if isinstance(parts[0], Rows) else parts[0]
    if len(parts) == 1 or first.dtype.kind != "f":
        return parts[0]
    total = summed(parts)
    array = total.values if isinstance(total, Rows) else total
    array *= array.dtype.type(1 / len(parts))
    return total


@contextmanager
def _among_servers(server: Server, endpoints: Sequence[str], own: str) -> Iterator[_Sum]:
    """Gives a function that adds up a vector from each of those servers, which meet at the first of them."""
    roster = Roster(range(len(endpoints)), "server")
    for member in roster.members:
        roster.arrive(member)  # the trainers watch over their lives
    meeting = Meeting[Value](roster)

    def add_up(request: Message) -> Message:
        if (member := request.get("server", int)) not in roster.members or "numbers" not in request.values:
            raise Refusal("a sum needs a server's number, and its numbers")
        return Message({}, {"numbers": summed(list(meeting.gather(member, request.values["numbers"]).values()))})

    def total(numbers: Array) -> Array:
        return np.asarray(link.call("sum", {"server": endpoints.index(own)}, {"numbers": numbers}).values["numbers"])

    server.commands["sum"] = add_up
    with ExitStack() as cleanup:
        cleanup.callback((link := Link(endpoints[0], 0)).close)
        cleanup.callback(roster.fail, "it was stopped")
        yield total
