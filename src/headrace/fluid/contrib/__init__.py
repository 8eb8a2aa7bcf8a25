"""The parts of `fluid.contrib` that headrace has."""

from headrace.fluid.contrib import layers
from headrace.fluid.contrib.layers import BasicGRUUnit, BasicLSTMUnit
from headrace.fluid.missing import missing_names

__getattr__ = missing_names("paddle.fluid.contrib")
