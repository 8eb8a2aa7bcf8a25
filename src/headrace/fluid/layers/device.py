"""The list of places that `ParallelDo` took, which old scripts still ask for."""

from headrace.errors import user_line
from headrace.fluid import unique_name
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.program.desc import VarType

__all__ = ["get_places"]


def get_places(device_count: int | None = None, device_type: str | None = None) -> Variable:
    """A variable that stands for a list of places. As in Fluid 1.8, no layer takes it and it cannot be fetched.

    Unlike Fluid, it appends no operator, since nothing could read what that gives.
    """
    if device_type not in (None, "AUTO", "CPU", "CUDA"):
        raise user_line().error(f"get_places: device_type must be AUTO, CPU or CUDA, got {device_type!r}")
    helper = LayerHelper("get_places")
    return helper.create_variable(name=unique_name.generate(f"{helper.name}.out"), type=VarType.PLACE_LIST)
