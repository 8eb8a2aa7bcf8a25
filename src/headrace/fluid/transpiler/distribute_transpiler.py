"""DistributeTranspiler, which spreads one program over trainers and parameter servers, or over a ring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from headrace.distributed.endpoints import endpoint_list
from headrace.errors import user_line
from headrace.fluid.framework import Program, default_startup_program
from headrace.fluid.framework.defaults import program_or_default
from headrace.fluid.missing import missing_names
from headrace.fluid.parallel.step import sparse_gradients
from headrace.fluid.remote.exchange import Exchange
from headrace.fluid.remote.routes import DELTA
from headrace.fluid.transpiler import geo_programs, server_programs, trainer_programs
from headrace.fluid.transpiler.collective import Collective, GradAllReduce, LocalSGD
from headrace.fluid.transpiler.layout import Layout, Share
from headrace.fluid.transpiler.placement import place
from headrace.fluid.transpiler.ps_dispatcher import PSDispatcher, RoundRobin
from headrace.fluid.transpiler.updates import find_updates
from headrace.program.desc import GRAD

__all__ = ["DistributeTranspiler", "DistributeTranspilerConfig", "DistributedMode", "ServerRuntimeConfig"]

_RINGS: dict[str | None, type[Collective]] = {"grad_allreduce": GradAllReduce, "local_sgd": LocalSGD}


class DistributedMode:
    SYNC, ASYNC, HALF_ASYNC, GEO = range(4)


@dataclass(kw_only=True)
class DistributeTranspilerConfig:
    """`mode` is "pserver", or for a ring "nccl2" or "collective". `enable_dc_asgd` is refused.

    The last five tune Fluid's own transport, and have no effect.

    Unlike Fluid, `half_async` is fully synchronous: each update takes the mean of one gradient from every trainer.
    """

    mode: str = "pserver"
    collective_mode: str | None = None
    sync_mode: bool = True
    half_async: bool = False
    geo_sgd_mode: bool = False
    geo_sgd_need_push_nums: int = 100
    slice_var_up: bool = True
    min_block_size: int = 8192
    split_method: type[PSDispatcher] | None = None
    enable_dc_asgd: bool = False
    print_log: bool = False
    completely_not_async: bool = False

    wait_port: bool = True
    runtime_split_send_recv: bool = False
    nccl_comm_num: int = 1
    use_hierarchical_allreduce: bool = False
    hierarchical_allreduce_inter_nranks: int = 0


class ServerRuntimeConfig:
    """Fluid's numbers of threads, which have no effect."""

    def __init__(self) -> None:
        self._rpc_send_thread_num = self._rpc_get_thread_num = self._rpc_prefetch_thread_num = 12


class DistributeTranspiler:
    """Synchronous training gives what one process would on all the trainers' batches together.

    Unlike Fluid, that holds with clipping too, which applies to the mean gradient and not to each trainer's; with LARS
    and Lamb, whose parameters stay whole; and from the first step, since a block starts as its rows of the whole.

    Unlike Fluid, a trainer sees the present value of all that servers hold, sparse tables and the optimizer's state
    too. So it can evaluate, and save with any function of `fluid.io`.
    """

    def __init__(self, config: DistributeTranspilerConfig | None = None) -> None:
        if not isinstance(config, DistributeTranspilerConfig | None):
            raise TypeError(f"config must be a DistributeTranspilerConfig, got {type(config).__name__}")
        self.config = config or DistributeTranspilerConfig()
        self._layout: Layout | None = None
        self._is_done = False

    def transpile(
        self,
        trainer_id: int,
        program: Program | None = None,
        pservers: str | Sequence[str] = "127.0.0.1:6174",
        trainers: int | str = 1,
        sync_mode: bool = True,
        startup_program: Program | None = None,
        current_endpoint: str = "127.0.0.1:6174",
        *,
        slice_var_up: bool | None = None,
        split_method: type[PSDispatcher] | None = None,
    ) -> None:
        """Rewrite both programs, in place, into a trainer's. For a ring, `trainers` lists the ranks' endpoints.

        Early Fluid took the last two here. They take the place of the config's.
        """
        if slice_var_up is not None:
            self.config = replace(self.config, slice_var_up=slice_var_up)
        if split_method is not None:
            self.config = replace(self.config, split_method=split_method)
        config = self.config
        self.origin_program = program_or_default(program)
        self.startup_program = default_startup_program() if startup_program is None else startup_program
        self.trainer_id = _whole_number("trainer_id", trainer_id)
        if config.enable_dc_asgd:
            raise user_line().error("enable_dc_asgd is not supported", "train asynchronously without it")
        if config.mode == "pserver":
            self._for_servers(endpoint_list(pservers), _whole_number("trainers", trainers), sync_mode)
        elif config.mode in ("nccl2", "collective"):
            if (ring := GradAllReduce if config.mode == "nccl2" else _RINGS.get(config.collective_mode)) is None:
                raise user_line().error(f"collective_mode must be in {list(_RINGS)}, not {config.collective_mode!r}")
            if not isinstance(trainers, str):
                raise user_line().error(f"for a ring, trainers lists endpoints with commas between, not {trainers!r}")
            ring().transpile(self.startup_program, self.origin_program, self.trainer_id, trainers, current_endpoint)
        else:
            raise user_line().error(f"mode must be 'pserver', 'nccl2' or 'collective', not {config.mode!r}")
        self._is_done = True

    def get_trainer_program(self, wait_port: bool = True) -> Program:
        """`wait_port` has no effect: a trainer waits for its servers when it first runs a program."""
        if not self._is_done:
            raise user_line().error("call transpile first")
        return self.origin_program

    def get_pserver_program(self, endpoint: str) -> Program:
        """Running it serves until every trainer has closed its Executor, or ended."""
        share, terms = self._share(endpoint), dict(self._terms)
        assert self._layout is not None
        own = {"endpoint": share.endpoint, "pserver_id": terms["endpoints"].index(share.endpoint)}
        terms["endpoints"] = [each.endpoint for each in self._layout.busy]
        return server_programs.main_program(share, self._sparse, own | terms)

    def get_startup_program(
        self, endpoint: str, pserver_program: Program | None = None, startup_program: Program | None = None
    ) -> Program:
        """It gives the server's variables their first values. `pserver_program` has no effect."""
        is_own = startup_program is None or startup_program is getattr(self, "startup_program", None)
        share = self._share(endpoint)
        return server_programs.startup_program(share, self._startup if is_own else startup_program._desc)  # type: ignore[union-attr]

    def get_pserver_programs(self, endpoint: str) -> tuple[Program, Program]:
        """The main one, and the startup one."""
        return self.get_pserver_program(endpoint), self.get_startup_program(endpoint)

    def _share(self, endpoint: str) -> Share:
        if self._layout is None:
            raise user_line().error("there are no servers: call transpile first, in the mode 'pserver'")
        if (share := self._layout.shares.get(endpoint.strip())) is None:
            raise user_line().error(f"{endpoint!r} is not among the servers {list(self._layout.shares)}")
        return share

    def _period(self) -> int:
        """The steps between two exchanges of geo-SGD, or else 0."""
        return self._geo_period() if self.config.geo_sgd_mode else 0

    def _geo_period(self) -> int:
        if (period := _whole_number("geo_sgd_need_push_nums", self.config.geo_sgd_need_push_nums)) < 1:
            raise user_line().error(f"geo_sgd_need_push_nums must be at least 1, got {period}")
        return period

    def _for_servers(self, endpoints: Sequence[str], trainers: int, sync_mode: bool) -> None:
        config, program, period = self.config, self.origin_program, self._period()
        if not endpoints or trainers < 1:
            raise user_line().error(f"a job needs servers and trainers, got {list(endpoints)} and {trainers}")
        if Exchange.is_needed_by(program._desc):
            raise user_line().error("the program has already been transpiled")
        self.pserver_endpoints, self.trainer_num = list(endpoints), trainers
        self.sync_mode = not period and bool(
            (sync_mode and config.sync_mode) or config.half_async or config.completely_not_async
        )
        self._sparse = sparse_gradients(program._desc)
        if period:
            variables, updates = geo_programs.delta_updates(program._desc, trainers)
            self._sparse = {name + DELTA for name in updates.state if name + GRAD in self._sparse}
        else:
            variables, updates = program._desc.blocks[0].vars, find_updates(program._desc, self.sync_mode)
        whole = updates.whole if config.slice_var_up else updates.state
        dispatcher = (config.split_method or RoundRobin)(self.pserver_endpoints)
        placed = place([variables[name] for name in updates.state], whole, dispatcher, config.min_block_size)
        self._layout = layout = Layout(variables, updates, placed, endpoints)
        self._terms: dict[str, Any] = {"endpoints": self.pserver_endpoints, "trainers": trainers, "period": period}
        self._terms |= {"sync_mode": self.sync_mode, "model": layout.digest(self.sync_mode, period)}

        self._startup, terms = self.startup_program._desc.copy(), self._terms | {"trainer_id": self.trainer_id}
        receiving = (geo_programs if period else trainer_programs).rewrite_main(program, layout, self._sparse, terms)
        trainer_programs.rewrite_startup(self.startup_program, layout, receiving, terms)
        if config.print_log:
            print(*(f"{share.endpoint} holds {', '.join(share.held)}" for share in layout.busy), sep="\n")


def _whole_number(name: str, given: Any) -> int:
    try:
        return int(given)
    except (TypeError, ValueError):
        raise user_line().error(f"{name} must be a whole number, got {given!r}") from None


__getattr__ = missing_names("paddle.fluid.transpiler.distribute_transpiler")
