"""The layers of `fluid.contrib`."""

from headrace.fluid.contrib.columns import partial_concat, partial_sum
from headrace.fluid.layers.cells import BasicGRUUnit, BasicLSTMUnit
from headrace.fluid.layers.suppression import multiclass_nms2
from headrace.fluid.missing import missing_names

__all__ = ["BasicGRUUnit", "BasicLSTMUnit", "multiclass_nms2", "partial_concat", "partial_sum"]
__getattr__ = missing_names("paddle.fluid.contrib.layers")
