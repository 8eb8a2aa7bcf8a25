"""The fleet for parameter servers."""

from headrace.fluid.missing import missing_names

__getattr__ = missing_names("paddle.fluid.incubate.fleet.parameter_server")
