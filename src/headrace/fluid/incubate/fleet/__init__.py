"""The `fleet` API of Fluid 1.x: one script for every process of a job."""

from headrace.fluid.missing import missing_names

__getattr__ = missing_names("paddle.fluid.incubate.fleet")
