"""The names that scripts take from Fluid's C++ extension."""

from types import SimpleNamespace

from headrace.errors import ProgramError
from headrace.fluid.feeding.queues import EOFException
from headrace.fluid.framework.roles import OpRole
from headrace.fluid.framework.variable import grad_var_name
from headrace.fluid.framework.views import BlockView, OpView, ProgramView, VarView
from headrace.fluid.lod_tensor import LoDTensor
from headrace.fluid.missing import missing_names
from headrace.fluid.places import CPUPlace, CUDAPinnedPlace, CUDAPlace, Place, is_compiled_with_cuda
from headrace.fluid.predictor import (
    AnalysisConfig,
    AnalysisPredictor,
    PaddleBuf,
    PaddleDType,
    PaddleTensor,
    ZeroCopyTensor,
    create_paddle_predictor,
)
from headrace.fluid.scope import Scope
from headrace.program.desc import EMPTY, AttrType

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
    "LoDTensor",
    "OpDesc",
    "PaddleBuf",
    "PaddleDType",
    "PaddleTensor",
    "Place",
    "ProgramDesc",
    "Scope",
    "Tensor",
    "VarDesc",
    "ZeroCopyTensor",
    "create_paddle_predictor",
    "is_compiled_with_cuda",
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
)


def grad_var_suffix() -> str:
    return grad_var_name("")


def empty_var_name() -> str:
    return EMPTY


__getattr__ = missing_names("paddle.fluid.core")
