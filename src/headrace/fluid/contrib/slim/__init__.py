"""Of Fluid's tools for compressing models, those for quantization."""

from headrace.fluid.contrib.slim import quantization
from headrace.fluid.missing import missing_names

__getattr__ = missing_names("paddle.fluid.contrib.slim")
