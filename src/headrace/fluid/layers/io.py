"""The older way to declare what a program is fed."""

from collections.abc import Iterable

from headrace.fluid.framework import DTypeSpec, Variable
from headrace.fluid.framework.variable import declared_shape
from headrace.fluid.layer_helper import LayerHelper
from headrace.program.desc import VarType

__all__ = ["data"]


def data(
    name: str,
    shape: Iterable[int | None],
    append_batch_size: bool = True,
    dtype: DTypeSpec = "float32",
    lod_level: int = 0,
    type: VarType = VarType.LOD_TENSOR,
    stop_gradient: bool = True,
) -> Variable:
    """An input whose feeds are not checked. A batch axis goes in front, unless `shape` has a size that varies."""
    sizes = declared_shape(shape, name)
    if append_batch_size and all(size >= 0 for size in sizes):
        sizes = (-1, *sizes)
    return LayerHelper("data", name=name).create_global_variable(
        name=name, shape=sizes, dtype=dtype, type=type, lod_level=lod_level, stop_gradient=stop_gradient, is_data=True
    )
