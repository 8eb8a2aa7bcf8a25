"""The steps that GRUCell and LSTMCell take."""

from headrace.fluid.layers.cells import BasicGRUUnit, BasicLSTMUnit
from headrace.fluid.missing import missing_names

__all__ = ["BasicGRUUnit", "BasicLSTMUnit"]
__getattr__ = missing_names("paddle.fluid.contrib.layers")
