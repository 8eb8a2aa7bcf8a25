"""What a script gets for a name of Theano's that is not here. Errors and `headrace check` read the one table."""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

REFUSALS = (
    ("sparse gradients", "index the rows: their updates cost only those rows", "sparse_grad"),
    ("types other than tensors", "pad to one tensor, with a mask", "typed_list Generic generic tensor.type_other"),
    ("interactive pictures", "use theano.printing.pydotprint", "d3viz"),
    (
        "GPU kernels and arrays",
        "use the functions of theano.tensor, which run on the CPU",
        """gpuarray.opt gpuarray.type sandbox.gpuarray sandbox.cuda.opt sandbox.cuda.fftconv
        sandbox.cuda.rng_curand sandbox.cuda.GpuOp sandbox.cuda.CudaNdarray misc.pycuda_init""",
    ),
    (
        "graph optimizers",
        "remove the optimization: headrace's compiler makes its own",
        """opt toolbox FunctionGraph InconsistencyError predefined_optimizers gof.opt gof.optdb gof.toolbox gof.fg
        gof.FunctionGraph gof.Optimizer gof.LocalOptimizer gof.local_optimizer gof.EquilibriumDB gof.SequenceDB
        gof.TopoOptimizer gof.OpSub gof.PatternSub gof.unify gof.destroyhandler compile.optdb compile.mode.optdb
        tensor.opt_uncanonicalize tensor.opt.register_canonicalize tensor.opt.register_specialize
        tensor.opt.register_stabilize scan_module.scan_opt""",
    ),
    (
        "linkers and C code",
        "give an Op a perform method, or use headrace.custom.from_c",
        """CLinker DualLinker Linker LocalLinker OpWiseCLinker PerformLinker OpenMPOp FunctionMaker predefined_linkers
        gof.cc gof.cmodule gof.vm gof.COp gof.OpenMPOp gof.compilelock gof.compiledir gof.params_type gof.ParamsType
        tensor.blas_c tensor.blas_headers""",
    ),
    (
        "tools that watch each node",
        "use NanGuardMode, theano.printing.Print or headrace's profiler",
        """ProfileStats ProfileMode function_dump compile.profiling compile.profilemode compile.ProfileStats
        compile.monitormode compile.MonitorMode""",
    ),
    ("operations in place", "use the plain function: the compiler reuses memory", "tensor.inplace"),
)
"""A subject, advice, and names under `theano`. Each name covers those under it too."""


def refusal_of(name: str) -> str | None:
    for subject, advice, names in REFUSALS:
        if any(f"{name}.".startswith(f"theano.{each}.") for each in names.split()):
            return f"{name} belongs to Theano's {subject}, which headrace does not provide: {advice}"
    return None


@dataclass(frozen=True)
class missing_names:
    """A module's `__getattr__`. It finds submodules, since Theano imports most of its own at the start."""

    module: ModuleType

    def __call__(self, name: str) -> Any:
        ours, theirs = f"{self.module.__name__}.{name}", self.module.__name__.removeprefix("headrace.")
        if not name.startswith("_") and name.isidentifier() and "__path__" in vars(self.module) and find_spec(ours):
            return import_module(ours)
        raise AttributeError(
            refusal_of(f"{theirs}.{name}")
            or f"module {theirs!r} has no attribute {name!r}: if Theano 1.0 has it, headrace does not provide it yet"
        )


def explain_missing_names(*modules: ModuleType) -> None:
    for module in modules:
        vars(module).setdefault("__getattr__", missing_names(module))
