"""Rewriting a program so that several processes train it."""

from headrace.fluid.missing import missing_names
from headrace.fluid.transpiler import collective, details, distribute_transpiler, geo_sgd_transpiler, ps_dispatcher
from headrace.fluid.transpiler.distribute_transpiler import DistributeTranspiler, DistributeTranspilerConfig
from headrace.fluid.transpiler.memory_optimization_transpiler import memory_optimize, release_memory
from headrace.fluid.transpiler.ps_dispatcher import HashName, RoundRobin

__all__ = [
    *("DistributeTranspiler", "DistributeTranspilerConfig", "HashName", "RoundRobin"),
    *("memory_optimize", "release_memory"),
]

__getattr__ = missing_names("paddle.fluid.transpiler")
