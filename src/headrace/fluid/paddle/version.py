"""The version of Fluid that headrace provides, in parts."""

from headrace.fluid.framework.version import FLUID_VERSION
from headrace.fluid.missing import missing_names

full_version = FLUID_VERSION
major, minor, patch = FLUID_VERSION.split(".")

__getattr__ = missing_names("paddle.version")
