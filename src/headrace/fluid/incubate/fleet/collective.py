"""The fleet for a ring."""

from dataclasses import dataclass, field
from typing import Any

from headrace.errors import user_line
from headrace.fluid import io
from headrace.fluid.backward import Variables
from headrace.fluid.compiler import BuildStrategy, CompiledProgram, ExecutionStrategy
from headrace.fluid.executor import Executor
from headrace.fluid.framework import Program, Variable, default_startup_program
from headrace.fluid.incubate.fleet import check_points
from headrace.fluid.incubate.fleet.base.fleet_base import DistributedOptimizer, Fleet, Mode
from headrace.fluid.incubate.fleet.base.role_maker import PaddleCloudRoleMaker, RoleMakerBase
from headrace.fluid.incubate.fleet.check_points import TrainStatus
from headrace.fluid.io.variables import PathName
from headrace.fluid.missing import missing_names
from headrace.fluid.optimizer import RecomputeOptimizer
from headrace.fluid.paddle.distributed.fs_wrapper import BDFS, FS, LocalFS
from headrace.fluid.transpiler import ring_programs
from headrace.fluid.transpiler.collective import GradAllReduce, LocalSGD

__all__ = ["BDFS", "Collective", "CollectiveOptimizer", "DistributedStrategy", "LocalFS", "TrainStatus", "fleet"]

_LOCAL = LocalFS()


@dataclass(kw_only=True)
class DistributedStrategy(BuildStrategy):
    """`use_amp` and `use_dist_fc` are refused, so what goes with them has no effect."""

    mode: str = "nccl2"
    collective_mode: str | None = None
    use_local_sgd: bool = False
    forward_recompute: bool = False
    recompute_checkpoints: Variables = field(default_factory=list)
    exec_strategy: ExecutionStrategy = field(default_factory=ExecutionStrategy)
    use_amp: bool = False
    amp_loss_scaling: float = 2**15
    use_dist_fc: bool = False
    dist_fc_config: Any = None


class CollectiveOptimizer(DistributedOptimizer):
    def __init__(self, optimizer: Any, strategy: DistributedStrategy | None = None) -> None:
        if not isinstance(strategy, DistributedStrategy | None):
            raise TypeError(f"{user_line()}: strategy must be a DistributedStrategy, got {type(strategy).__name__}")
        super().__init__(optimizer, strategy or DistributedStrategy())
        self._fleet = fleet

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Variables | None = None,
        no_grad_set: Variables | None = None,
    ) -> Any:
        strategy, optimizer, own = self._strategy, self._optimizer, self._fleet
        transpiler = _transpiler_for(strategy)
        if strategy.forward_recompute:
            optimizer = RecomputeOptimizer(optimizer)
            optimizer._set_checkpoints(strategy.recompute_checkpoints)
        program, startup = loss.block.program, startup_program or default_startup_program()
        result = optimizer.minimize(loss, startup, parameter_list, no_grad_set)

        own._origin_program, own.startup_program, own.main_program = program.clone(), startup, program
        own._transpiled_program = program
        if (size := own.worker_num()) > 1:
            transpiler._transpile_main_program(program)
            ring_programs.join_at_startup(startup, program, own.worker_index(), size, own.worker_endpoints())
        if strategy.mode == "nccl2" and not isinstance(transpiler, LocalSGD):
            compiled = CompiledProgram(program)
            own.main_program = compiled.with_data_parallel(loss.name, strategy, strategy.exec_strategy)
        return result


def _transpiler_for(strategy: DistributedStrategy) -> GradAllReduce | LocalSGD:
    for name in ("use_amp", "use_dist_fc"):
        if getattr(strategy, name):
            raise user_line().error(f"DistributedStrategy.{name} is not supported", "leave it False")
    if strategy.mode not in ("nccl2", "collective"):
        raise user_line().error(f"the strategy's mode must be 'nccl2' or 'collective', not {strategy.mode!r}")
    if strategy.collective_mode not in (None, "grad_allreduce", "local_sgd"):
        raise user_line().error(f"there is no collective_mode {strategy.collective_mode!r}")
    is_local = strategy.use_local_sgd or (strategy.mode, strategy.collective_mode) == ("collective", "local_sgd")
    if strategy.sync_batch_norm and (is_local or strategy.mode != "nccl2"):
        raise user_line().error("sync_batch_norm needs the mode 'nccl2', and no local SGD")
    return LocalSGD() if is_local else GradAllReduce()


class Collective(Fleet):
    def __init__(self) -> None:
        super().__init__(Mode.COLLECTIVE)
        self._transpiled_program: Program | None = None

    def _default_role_maker(self) -> RoleMakerBase:
        return PaddleCloudRoleMaker(is_collective=True)

    def distributed_optimizer(self, optimizer: Any, strategy: DistributedStrategy | None = None) -> CollectiveOptimizer:
        made = CollectiveOptimizer(optimizer, strategy)
        made._fleet, self._optimizer = self, made
        return made

    def run_worker(self, main_programs: Any = None, scopes: Any = None) -> None:
        """Has no effect, as in Fluid."""

    def save_inference_model(
        self,
        executor: Executor,
        dirname: PathName,
        feeded_var_names: Any = None,
        target_vars: Any = None,
        main_program: Program | None = None,
        export_for_deployment: bool = True,
    ) -> None:
        """As in Fluid, the names and targets are needed despite their defaults."""
        super().save_inference_model(
            executor, dirname, feeded_var_names, target_vars, main_program, export_for_deployment
        )

    def save_persistables(
        self,
        executor: Executor,
        dirname: PathName,
        main_program: Program | None = None,
        filename: PathName | None = None,
    ) -> None:
        io.save_persistables(executor, dirname, self._saved(main_program), filename)

    def save_check_point(
        self,
        executor: Executor,
        path: PathName,
        train_status: TrainStatus,
        main_program: Program | None = None,
        fs: FS = _LOCAL,
        local_cache_path: PathName = ".cache",
        remain_all_checkpoint: bool = True,
    ) -> None:
        """Add a numbered folder to `path`. One rank calls it. `local_cache_path` has no effect, here or in loading."""
        program = self._saved(main_program or self._transpiled_program)
        check_points.save(check_points.located(path, fs), program, train_status)
        if not remain_all_checkpoint:
            self.clean_redundant_check_points(path, fs)

    def load_check_point(
        self,
        executor: Executor,
        path: PathName,
        trainer_id: int,
        main_program: Program | None = None,
        fs: FS = _LOCAL,
        local_cache_path: PathName = ".cache",
        ignore_empty: bool = True,
    ) -> TrainStatus | None:
        """Load the latest, if there is one. Every rank calls it. `trainer_id` has no effect."""
        program = self._saved(main_program or self._transpiled_program)
        status = check_points.load(root := check_points.located(path, fs), program)
        if status is None and not ignore_empty:
            raise user_line().error(f"there is no checkpoint in {root}")
        return status

    def clean_redundant_check_points(self, root_path: PathName, fs: FS = _LOCAL, checkpoint_num: int = 1) -> None:
        """Keep the latest `checkpoint_num`, and at least one."""
        check_points.clean(check_points.located(root_path, fs), max(checkpoint_num, 1))


fleet = Collective()

__getattr__ = missing_names("paddle.fluid.incubate.fleet.collective")
