"""Functions that append operators to the default program and return their outputs."""

from headrace.fluid.layers.io import data
from headrace.fluid.missing import missing_names

__getattr__ = missing_names("paddle.fluid.layers")
