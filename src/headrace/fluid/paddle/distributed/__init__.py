"""Fluid's launchers, `launch` and `launch_ps`, which are run with `headrace run -m`, and its `fs_wrapper`."""

from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.distributed import fs_wrapper

__getattr__ = missing_names("paddle.distributed")
