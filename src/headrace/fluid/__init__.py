"""The API of PaddlePaddle Fluid 1.8. Under `headrace run`, this is also `paddle.fluid`."""

import sys

from headrace.fluid import (
    average,
    backward,
    clip,
    communicator,
    compiler,
    contrib,
    core,
    dataloader,
    dataset,
    debugger,
    evaluator,
    executor,
    framework,
    incubate,
    initializer,
    install_check,
    io,
    layer_helper,
    layer_helper_base,
    layers,
    log_helper,
    metrics,
    nets,
    optimizer,
    parallel_executor,
    profiler,
    proto,
    reader,
    regularizer,
    tables,
    transpiler,
    unique_name,
    wrapped_decorator,
)
from headrace.fluid.backward import gradients
from headrace.fluid.compiler import BuildStrategy, CompiledProgram, ExecutionStrategy
from headrace.fluid.containers import LoDTensorArray
from headrace.fluid.contrib.inferencer import Inferencer
from headrace.fluid.contrib.trainer import *  # noqa: F403
from headrace.fluid.data import data
from headrace.fluid.data_feed_desc import DataFeedDesc
from headrace.fluid.data_feeder import DataFeeder
from headrace.fluid.dataset import DatasetFactory, InMemoryDataset, QueueDataset
from headrace.fluid.executor import Executor
from headrace.fluid.flags import get_flags, set_flags
from headrace.fluid.framework import (
    Program,
    Variable,
    default_main_program,
    default_startup_program,
    device_guard,
    in_dygraph_mode,
    name_scope,
    program_guard,
    require_version,
)
from headrace.fluid.input import embedding, one_hot
from headrace.fluid.io import load, load_program_state, save, set_program_state
from headrace.fluid.layers import monkey_patch_variable
from headrace.fluid.lod_tensor import LoDTensor, create_lod_tensor, create_random_int_lodtensor
from headrace.fluid.missing import missing_names
from headrace.fluid.parallel_executor import ParallelExecutor
from headrace.fluid.param_attr import ParamAttr, WeightNormParamAttr
from headrace.fluid.places import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    OpenCLPlace,
    cpu_places,
    cuda_pinned_places,
    cuda_places,
    is_compiled_with_cuda,
)
from headrace.fluid.recovery.checkpoints import Checkpoints
from headrace.fluid.scope import Scope, global_scope, scope_guard
from headrace.fluid.transpiler import DistributeTranspiler, DistributeTranspilerConfig, memory_optimize, release_memory

Tensor = LoDTensor
_Scope = Scope
get_var = framework.get_var
# Fluid prints its C++ types under this name, and scripts copy what they see.
core_avx = sys.modules[f"{__name__}.core_avx"] = core

__getattr__ = missing_names("paddle.fluid")
