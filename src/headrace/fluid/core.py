"""The names that scripts take from Fluid's C++ extension."""

from types import SimpleNamespace

from headrace.errors import ProgramError
from headrace.fluid.containers import LoDTensorArray, SelectedRows
from headrace.fluid.feeding.queues import EOFException
from headrace.fluid.flags import Flags
from headrace.fluid.framework.graph import Graph
from headrace.fluid.framework.variable import grad_var_name
from headrace.fluid.framework.views import BlockView, OpView, ProgramView, VarView
from headrace.fluid.lod_tensor import LoDTensor
from headrace.fluid.missing import missing_names
from headrace.fluid.places import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    Place,
    get_cuda_device_count,
    is_compiled_with_cuda,
)
from headrace.fluid.predictor import (
    AnalysisConfig,
    AnalysisPredictor,
    NativeConfig,
    NativePaddlePredictor,
    PaddleBuf,
    PaddleDType,
    PaddlePlace,
    PaddleTensor,
    ZeroCopyTensor,
    create_paddle_predictor,
)
from headrace.fluid.scope import Scope
from headrace.program.desc import EMPTY, AttrType
from headrace.program.roles import OpRole

__all__ = [
    "AnalysisConfig",
    "AnalysisPredictor",
    "AttrType",
    "BlockDesc",
    "CPUPlace",
    "CUDAPinnedPlace",
    "CUDAPlace",
    "EOFException",
    "EnforceNotMet",
    "Graph",
    "LoDTensor",
    "LoDTensorArray",
    "NativeConfig",
    "NativePaddlePredictor",
    "OpDesc",
    "PaddleBuf",
    "PaddleDType",
    "PaddlePlace",
    "PaddleTensor",
    "Place",
    "ProgramDesc",
    "Scope",
    "SelectedRows",
    "Tensor",
    "VarDesc",
    "ZeroCopyTensor",
    "create_paddle_predictor",
    "empty_var_name",
    "get_cuda_device_count",
    "globals",
    "grad_var_suffix",
    "is_compiled_with_cuda",
    "is_compiled_with_dist",
    "is_compiled_with_mkldnn",
    "op_proto_and_checker_maker",
    "save_op_compatible_info",
]

EnforceNotMet = ProgramError
Tensor = LoDTensor
_Scope = Scope
VarDesc, OpDesc, BlockDesc, ProgramDesc = VarView, OpView, BlockView, ProgramView

op_proto_and_checker_maker = SimpleNamespace(
    OpRole=OpRole,
    kOpRoleAttrName=lambda: "op_role",
    kOpRoleVarAttrName=lambda: "op_role_var",
    kOpNameScopeAttrName=lambda: "op_namescope",
    kOpCreationCallstackAttrName=lambda: "op_callstack",
    kOpDeviceAttrName=lambda: "op_device",
)


def grad_var_suffix() -> str:
    return grad_var_name("")


def empty_var_name() -> str:
    return EMPTY


def globals() -> Flags:
    return Flags()


def save_op_compatible_info(program: ProgramView) -> None:
    """Has no effect: Fluid loads a program without its table of the versions of operators."""


def is_compiled_with_dist() -> bool:
    """Always True, though distributed training needs the extra `distributed`."""
    return True


def is_compiled_with_mkldnn() -> bool:
    """Always False: headrace generates its own kernels."""
    return False


__getattr__ = missing_names("paddle.fluid.core")
