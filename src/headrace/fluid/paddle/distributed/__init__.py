"""Fluid's launchers, `launch` and `launch_ps`, which are run with `headrace run -m`."""

from headrace.fluid.missing import missing_names

__getattr__ = missing_names("paddle.distributed")
