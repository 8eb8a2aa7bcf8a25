"""The earlier way to run on several places."""

from dataclasses import replace
from typing import Any

from headrace.fluid.compiler import BuildStrategy, CompiledProgram, ExecutionStrategy
from headrace.fluid.executor import Executor
from headrace.fluid.framework import Program
from headrace.fluid.framework.defaults import program_or_default
from headrace.fluid.missing import missing_names
from headrace.fluid.places import cpu_places, cuda_places
from headrace.fluid.scope import Scope, global_scope

__all__ = ["BuildStrategy", "ExecutionStrategy", "ParallelExecutor"]


class ParallelExecutor:
    """An Executor with a data-parallel CompiledProgram and a scope."""

    def __init__(
        self,
        use_cuda: bool,
        loss_name: str | None = None,
        main_program: Program | None = None,
        share_vars_from: "ParallelExecutor | None" = None,
        exec_strategy: ExecutionStrategy | None = None,
        build_strategy: BuildStrategy | None = None,
        num_trainers: int = 1,
        trainer_id: int = 0,
        scope: Scope | None = None,
    ) -> None:
        if not isinstance(share_vars_from, ParallelExecutor | None):
            raise TypeError(f"share_vars_from must be a ParallelExecutor, got {type(share_vars_from).__name__}")
        if num_trainers != 1:
            build_strategy = replace(
                build_strategy or BuildStrategy(), num_trainers=num_trainers, trainer_id=trainer_id
            )
        self._places = cuda_places() if use_cuda else cpu_places()
        self._scope = global_scope() if scope is None else scope
        self._exe = Executor(self._places[0])
        shared = None if share_vars_from is None else share_vars_from._compiled_program
        self._compiled_program: CompiledProgram = CompiledProgram(program_or_default(main_program))
        self._compiled_program.with_data_parallel(loss_name, build_strategy, exec_strategy, shared, self._places)

    def run(self, fetch_list: Any, feed: Any = None, feed_dict: Any = None, return_numpy: bool = True) -> list[Any]:
        """As `Executor.run`.

        Unlike Fluid, which ignores `feed_dict`, this takes it as the older name of `feed`, as earlier scripts need.
        """
        given = feed_dict if feed is None else feed
        return self._exe.run(self._compiled_program, given, fetch_list, scope=self._scope, return_numpy=return_numpy)

    @property
    def device_count(self) -> int:
        return len(self._places)

    def drop_local_exe_scopes(self) -> None:
        """Does nothing: no temporary outlives its step."""


__getattr__ = missing_names("paddle.fluid.parallel_executor")
