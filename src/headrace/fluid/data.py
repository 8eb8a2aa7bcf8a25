"""Declaring what a program is fed."""

from collections.abc import Iterable

from headrace.fluid.framework import DTypeSpec, Variable
from headrace.fluid.layer_helper import LayerHelper


def data(name: str, shape: Iterable[int | None], dtype: DTypeSpec = "float32", lod_level: int = 0) -> Variable:
    """An input whose feeds must have this dtype, and these sizes on the axes that they have. None or -1 is any size."""
    return LayerHelper("data", name=name).create_global_variable(
        name=name, shape=shape, dtype=dtype, lod_level=lod_level, stop_gradient=True, is_data=True, need_check_feed=True
    )
