"""This process's part in training: alone, on a ring, or with parameter servers."""

import tempfile
from collections.abc import Mapping
from typing import Any

from headrace import fluid
from headrace.distributed.job import current_job
from headrace.fluid import Program, Variable
from headrace.fluid.incubate.fleet import collective
from headrace.fluid.incubate.fleet.base.role_maker import PaddleCloudRoleMaker
from headrace.fluid.incubate.fleet.parameter_server import distribute_transpiler
from headrace.runtime.scope import Array


class Role:
    def __init__(self) -> None:
        job = current_job()
        self.index, self.trainers, self.is_server = job.index, job.trainers, job.is_server
        self.is_first = job.index == 0 and not job.is_server
        self.executor = fluid.Executor(fluid.CPUPlace())
        self._has_servers = bool(job.servers)
        self._fleet: Any = distribute_transpiler.DistributedTranspiler() if job.servers else collective.Collective()

    def minimize(self, optimizer: fluid.optimizer.Optimizer, loss: Variable) -> Program:
        """Returns the program that this process runs."""
        self._fleet.init(PaddleCloudRoleMaker(is_collective=not self._has_servers))
        strategy = None if self._has_servers else collective.DistributedStrategy(mode="collective")
        self._fleet.distributed_optimizer(optimizer, strategy).minimize(loss)
        return self._fleet.main_program

    def start(self, weights: Mapping[str, Array]) -> None:
        self._fleet.init_worker()
        self.executor.run(self._fleet.startup_program)
        _set(weights)

    def serve(self, weights: Mapping[str, Array]) -> None:
        """Until the trainers have stopped."""
        self._fleet.init_server()
        if weights:  # a server holds blocks of rows, which only loading cuts out
            own = self._fleet.main_program.list_vars()
            given = [var for var in own if (var._part_of[0].name if var._part_of else var.name) in weights]
            with tempfile.TemporaryDirectory() as folder:
                with fluid.scope_guard(fluid.Scope()):
                    _set(weights)
                    fluid.io.save_vars(
                        self.executor, folder, self._fleet._origin_program, None, lambda x: x.name in weights
                    )
                fluid.io.load_vars(self.executor, folder, vars=given)
        self._fleet.run_server()

    def stop(self) -> None:
        self._fleet.stop_worker()


def _set(weights: Mapping[str, Array]) -> None:
    for name, array in weights.items():
        fluid.global_scope().var(name).get_tensor().set(array, fluid.CPUPlace())
