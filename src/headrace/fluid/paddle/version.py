"""The version of Fluid that headrace provides, in parts."""

from headrace.fluid.framework.version import FLUID_VERSION
from headrace.fluid.missing import missing_names

full_version = FLUID_VERSION
major, minor, patch = FLUID_VERSION.split(".")
rc, istaged = "0", True
commit = "8e1712a71057e3ca06a2927ceec51c18cb171fdc"  # from which Fluid 1.8.5 was built

__getattr__ = missing_names("paddle.version")
