"""The parts of `fluid.contrib` that headrace has."""

from headrace.fluid.contrib import layers, quantize
from headrace.fluid.contrib.layers import BasicGRUUnit, BasicLSTMUnit
from headrace.fluid.contrib.quantize import QuantizeTranspiler
from headrace.fluid.missing import missing_names

__getattr__ = missing_names("paddle.fluid.contrib")
