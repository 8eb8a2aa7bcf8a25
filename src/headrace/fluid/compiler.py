"""CompiledProgram. Every program is compiled, so what this adds is running on several places."""

from collections.abc import Sequence

from headrace.distributed.ring import join_ring
from headrace.errors import user_line
from headrace.fluid.framework import Operator, Program
from headrace.fluid.framework.graph import Graph
from headrace.fluid.missing import missing_names
from headrace.fluid.parallel.replicas import Replicas
from headrace.fluid.parallel.stages import parameter_gradients
from headrace.fluid.parallel.step import Layout
from headrace.fluid.parallel.strategies import BuildStrategy, ExecutionStrategy
from headrace.fluid.places import Place, place_list, places_like
from headrace.fluid.remote.exchange import Exchange
from headrace.fluid.scope import Scope
from headrace.fluid.transpiler import ring_programs

__all__ = ["BuildStrategy", "CompiledProgram", "ExecutionStrategy"]


class CompiledProgram:
    """A program or graph as it is now, for `Executor.run`. Later edits go unseen. One thread at a time may run it."""

    def __init__(self, program_or_graph: Program | Graph, build_strategy: BuildStrategy | None = None) -> None:
        if isinstance(program_or_graph, Graph):
            program_or_graph = program_or_graph._as_program()
        if not isinstance(program_or_graph, Program):
            raise TypeError(
                f"CompiledProgram takes a Program or the `graph` of an IrGraph, got {type(program_or_graph).__name__}"
            )
        _check_optional("build_strategy", build_strategy, BuildStrategy)
        self._program, self._snapshot = program_or_graph, program_or_graph.clone()
        self._copies = dict(zip(program_or_graph.global_block().ops, self._snapshot.global_block().ops))
        self._build_strategy = build_strategy
        self._is_data_parallel = False
        self._places: Sequence[Place] | None = None
        self._share_vars_from: CompiledProgram | None = None
        self._layout: Layout | None = None
        self._replicas: Replicas | None = None
        self._has_begun = False

    def with_data_parallel(
        self,
        loss_name: str | None = None,
        build_strategy: BuildStrategy | None = None,
        exec_strategy: ExecutionStrategy | None = None,
        share_vars_from: "CompiledProgram | None" = None,
        places: Place | Sequence[Place] | None = None,
    ) -> "CompiledProgram":
        """Share each batch among `places`, by default CPU_NUM of them, and train on the mean of their gradients.

        Each place keeps its own running statistics and totals, and the scope holds those of the first.
        With `share_vars_from`, the places use those of that program, in its scope.

        Unlike Fluid, a value that is loaded or set after the first run reaches every place, where Fluid's other places
        go on with stale copies. A training batch that has a sample for each place is always accepted: Fluid refuses 9
        samples on 4 places, since its parts of 3 leave one empty.
        """
        if self._is_data_parallel or self._layout is not None:
            raise user_line().error("with_data_parallel can be called only once, and before the program is run")
        _check_optional("loss_name", loss_name, str)
        _check_optional("build_strategy", build_strategy, BuildStrategy)
        _check_optional("exec_strategy", exec_strategy, ExecutionStrategy)
        _check_optional("share_vars_from", share_vars_from, CompiledProgram)
        if loss_name is None and any(map(parameter_gradients, self._snapshot._desc.blocks[0].ops)):
            raise user_line().error("the program has a backward pass, so loss_name must be given")
        self._places = None if places is None else place_list(places)
        self._is_data_parallel, self._share_vars_from = True, share_vars_from
        self._build_strategy = build_strategy or self._build_strategy
        return self

    def _layout_on(self, place: Place) -> Layout:
        """The places and the strategy are read at the first run."""
        if self._layout is None:
            strategy = self._build_strategy or BuildStrategy()
            self._places = (self._places or places_like(place)) if self._is_data_parallel else [place]
            count = len(self._places)
            has_servers = Exchange.is_needed_by(self._snapshot._desc)
            _refuse_unsupported(strategy, count, has_servers)
            scales = BuildStrategy.GradientScaleStrategy
            usual = 1.0 if strategy.async_mode else 1 / count  # each place's gradient would have made a step
            factors = {scales.CoeffNumDevice: usual, scales.One: 1.0, scales.Customized: None}
            if strategy.gradient_scale_strategy not in factors:
                raise TypeError(f"{strategy.gradient_scale_strategy!r} is not a BuildStrategy.GradientScaleStrategy")
            if not has_servers:
                self._spread(strategy)
            self._layout = Layout(count, factors[strategy.gradient_scale_strategy] if self._is_data_parallel else 1)
        return self._layout

    def _spread(self, strategy: BuildStrategy) -> None:
        """Over the ranks of a ring, if the program trains and there are several."""
        program = self._snapshot
        if strategy.num_trainers > 1 and not ring_programs.is_for_ring(program) and ring_programs.trains(program):
            join_ring(strategy.trainer_id, strategy.num_trainers, strategy.trainers_endpoints)
            ring_programs.average_gradients(program)
        if ring_programs.is_for_ring(program):
            if strategy.sync_batch_norm:
                ring_programs.synchronise_batch_norm(program)
            if strategy.gradient_scale_strategy != BuildStrategy.GradientScaleStrategy.CoeffNumDevice:
                ring_programs.sum_gradients(program)

    def _replicas_in(self, scope: Scope) -> Replicas:
        if not self._has_begun and ring_programs.is_for_ring(self._snapshot):
            ring_programs.take_first_ranks_values(self._snapshot, scope)
        self._has_begun = True
        count = len(self._places or ())
        if self._share_vars_from is not None and (shared := self._share_vars_from._replicas) is not None:
            if len(shared.scopes) == count:
                return shared
            scope = shared.scopes[0]
        if self._replicas is None or self._replicas.scopes[0] is not scope:
            self._replicas = Replicas(scope, count)
        return self._replicas

    def _own(self, op: Operator) -> Operator:
        """The copy here of an operator of the script's program."""
        if op not in self._copies:
            raise user_line().error(f"fetch_list holds an operator, {op.type}, that the CompiledProgram lacks")
        return self._copies[op]


def _check_optional(name: str, value: object, kind: type) -> None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__}, got {type(value).__name__}")


def _refuse_unsupported(strategy: BuildStrategy, count: int, has_servers: bool) -> None:
    if has_servers and strategy.sync_batch_norm:
        raise user_line().error("BuildStrategy.sync_batch_norm is not supported with servers", "train on a ring")
    for name in () if has_servers else ("sync_batch_norm", "async_mode"):
        if count > 1 and getattr(strategy, name):
            raise user_line().error(f"BuildStrategy.{name} is not supported on {count} places", "set CPU_NUM=1")


__getattr__ = missing_names("paddle.fluid.compiler")
