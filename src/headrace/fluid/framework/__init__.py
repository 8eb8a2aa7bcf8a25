"""Programs as scripts build them. Each class wraps its plain counterpart in `headrace.program.desc`."""

from headrace.fluid.flags import get_flags, set_flags
from headrace.fluid.framework.block import Block
from headrace.fluid.framework.defaults import (
    _get_var,
    default_main_program,
    default_startup_program,
    program_guard,
    switch_main_program,
    switch_startup_program,
)
from headrace.fluid.framework.dtypes import DTypeSpec, convert_dtype, convert_np_dtype_to_dtype_, dtype_is_floating
from headrace.fluid.framework.ir_graph import IrGraph
from headrace.fluid.framework.nodes import IrNode, IrOpNode, IrVarNode
from headrace.fluid.framework.operator import Operator, device_guard, name_scope
from headrace.fluid.framework.program import Program
from headrace.fluid.framework.protos import OpProtoHolder, get_all_op_protos
from headrace.fluid.framework.variable import Parameter, Variable, grad_var_name
from headrace.fluid.framework.version import in_dygraph_mode, require_version
from headrace.fluid.missing import missing_names
from headrace.fluid.places import (
    _current_expected_place,
    cpu_places,
    cuda_pinned_places,
    cuda_places,
    is_compiled_with_cuda,
)
from headrace.fluid.wrapped_decorator import signature_safe_contextmanager, wrap_decorator
from headrace.program.desc import EMPTY, GRAD
from headrace.program.roles import OpRole

get_var = _get_var
GRAD_VAR_SUFFIX, EMPTY_VAR_NAME = GRAD, EMPTY

__getattr__ = missing_names("paddle.fluid.framework")
