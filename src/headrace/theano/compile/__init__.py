"""`theano.compile`."""

from headrace.theano.compile.builders import OpFromGraph
from headrace.theano.compile.defining import function
from headrace.theano.compile.function_module import Function
from headrace.theano.compile.io import In, Out, Param
from headrace.theano.compile.mode import (
    FAST_COMPILE,
    FAST_RUN,
    DebugMode,
    Mode,
    get_default_mode,
    get_mode,
    predefined_modes,
)
from headrace.theano.compile.ops import (
    DeepCopyOp,
    FromFunctionOp,
    ViewOp,
    as_op,
    deep_copy_op,
    register_deep_copy_op_c_code,
    register_view_op_c_code,
    view_op,
)
from headrace.theano.compile.sharedvalue import SharedVariable, shared
from headrace.theano.problems import UnusedInputError

SymbolicInput, SymbolicOutput = In, Out
