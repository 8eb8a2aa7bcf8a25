"""The fleet that trains on parameter servers, through DistributeTranspiler."""

from typing import Any

from headrace.errors import user_line
from headrace.fluid import io
from headrace.fluid.backward import Variables
from headrace.fluid.framework import Program, Variable, default_startup_program
from headrace.fluid.incubate.fleet.base.fleet_base import DistributedOptimizer, Fleet, Mode
from headrace.fluid.incubate.fleet.base.role_maker import MPISymetricRoleMaker, RoleMakerBase
from headrace.fluid.incubate.fleet.parameter_server.distribute_transpiler.distributed_strategy import *  # noqa: F403
from headrace.fluid.incubate.fleet.parameter_server.distribute_transpiler.distributed_strategy import (
    DistributedStrategy,
)
from headrace.fluid.io.variables import PathName
from headrace.fluid.missing import missing_names
from headrace.fluid.remote.sessions import session_with
from headrace.fluid.transpiler import DistributeTranspiler, DistributeTranspilerConfig

__all__ = ["DistributedTranspiler", "TranspilerOptimizer", "fleet"]

Strategy = DistributedStrategy | DistributeTranspilerConfig


class TranspilerOptimizer(DistributedOptimizer):
    """With no strategy, training is synchronous."""

    def __init__(self, optimizer: Any, strategy: Strategy | None = None) -> None:
        if not isinstance(strategy, Strategy | None):
            raise TypeError(f"{user_line()}: strategy must come from StrategyFactory, got {type(strategy).__name__}")
        super().__init__(optimizer, strategy)
        self._fleet = fleet

    def minimize(
        self,
        loss: Variable,
        scopes: Any = None,
        startup_program: Program | None = None,
        parameter_list: Variables | None = None,
        no_grad_set: Variables | None = None,
    ) -> Any:
        """`scopes` has no effect, as in Fluid."""
        own, strategy = self._fleet, self._strategy
        if not (servers := own._role_maker.get_pserver_endpoints()):
            hint = "start the script with `headrace launch --servers S --trainers T`"
            raise user_line().error("this job has no servers: PADDLE_PSERVERS_IP_PORT_LIST is not set", hint)
        program, startup = loss.block.program, startup_program or default_startup_program()
        result = self._optimizer.minimize(loss, startup, parameter_list, no_grad_set)

        own._origin_program, own.main_program, own.startup_program = program.clone(), program, startup
        config = strategy.get_program_config() if isinstance(strategy, DistributedStrategy) else strategy
        own._transpiler = transpiler = DistributeTranspiler(config)
        transpiler.transpile(own.worker_index(), program, servers, own.worker_num(), startup_program=startup)
        if own.is_server():
            own.main_program, own.startup_program = transpiler.get_pserver_programs(servers[own.server_index()])
        return result


class DistributedTranspiler(Fleet):
    def __init__(self) -> None:
        super().__init__(Mode.TRANSPILER)
        self._transpiler: DistributeTranspiler | None = None

    def _default_role_maker(self) -> RoleMakerBase:
        return MPISymetricRoleMaker()

    def distributed_optimizer(self, optimizer: Any, strategy: Strategy | None = None) -> TranspilerOptimizer:
        made = TranspilerOptimizer(optimizer, strategy)
        made._fleet, self._optimizer = self, made
        return made

    def init_server(self, model_dir: PathName | None = None) -> None:
        """`model_dir` holds what `save_persistables` saved, with any number of servers or with none."""
        self._require_server("init_server")
        self._executor.run(self.startup_program)
        if model_dir:
            io.load_persistables(self._executor, model_dir, self.main_program)

    def run_server(self) -> None:
        """Until every worker has stopped."""
        self._require_server("run_server")
        self._executor.run(self.main_program)

    def stop_worker(self) -> None:
        if self.is_worker():
            session_with(self._role_maker.get_pserver_endpoints(), self.worker_index(), self.worker_num()).leave()

    def _require_server(self, call: str) -> None:
        if not self.is_server():
            raise user_line().error(f"{call} is for servers, and this process is a worker")
        if self._transpiler is None:
            raise user_line().error(f"{call} needs a program", "call minimize on fleet.distributed_optimizer first")


fleet = DistributedTranspiler()

__getattr__ = missing_names("paddle.fluid.incubate.fleet.parameter_server.distribute_transpiler")
