"""The options of a CompiledProgram."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import ClassVar


class _Reduce(IntEnum):
    AllReduce = 0
    Reduce = 1


class _GradientScale(IntEnum):
    CoeffNumDevice = 0
    """The places' gradients are averaged."""
    One = 1
    """They are summed."""
    Customized = 2
    """They are summed, and the gradient of the loss is fed."""


@dataclass(slots=True, kw_only=True)
class BuildStrategy:
    """Only the first six change results. The compiler fuses and plans memory, whatever the rest say.

    With `num_trainers` above 1 a program trains on a ring, over which `sync_batch_norm` takes its statistics.
    That is refused on more than one place. So is `async_mode`, unless there are servers, which then get the sum of the
    places' gradients.
    """

    ReduceStrategy: ClassVar = _Reduce
    GradientScaleStrategy: ClassVar = _GradientScale

    gradient_scale_strategy: _GradientScale = _GradientScale.CoeffNumDevice
    num_trainers: int = 1
    trainer_id: int = 0
    trainers_endpoints: list[str] = field(default_factory=list)
    sync_batch_norm: bool = False
    async_mode: bool = False

    reduce_strategy: _Reduce = _Reduce.AllReduce
    cache_runtime_context: bool = False
    debug_graphviz_path: str = ""
    enable_auto_fusion: bool = False
    enable_backward_optimizer_op_deps: bool = True
    enable_inplace: bool = True
    enable_sequential_execution: bool = False
    fuse_all_optimizer_ops: bool = False
    fuse_all_reduce_ops: bool = True
    fuse_bn_act_ops: bool = False
    fuse_broadcast_ops: bool = True
    fuse_elewise_add_act_ops: bool = False
    fuse_relu_depthwise_conv: bool = False
    hierarchical_allreduce_inter_nranks: int = 0
    is_distribution: bool = False
    memory_optimize: bool | None = None
    mkldnn_enabled_op_types: set[str] = field(default_factory=set)
    nccl_comm_num: int = 1
    remove_unnecessary_lock: bool = True
    use_hierarchical_allreduce: bool = False


@dataclass(slots=True, kw_only=True)
class ExecutionStrategy:
    """None of these changes results: every step uses all of headrace's threads.

    `num_iteration_per_run` counts only in `async_mode`.
    """

    num_threads: int = 0
    use_cuda: bool = True
    allow_op_delay: bool = False
    num_iteration_per_drop_scope: int = 100
    num_iteration_per_run: int = 1
    use_experimental_executor: bool = True
    use_thread_barrier: bool = False
