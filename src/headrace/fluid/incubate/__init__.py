"""What Fluid called experimental."""

from headrace.fluid.incubate import data_generator, fleet
from headrace.fluid.missing import missing_names

__all__ = ["data_generator"]

__getattr__ = missing_names("paddle.fluid.incubate")
