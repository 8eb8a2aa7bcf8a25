"""What `import paddle` gives under `headrace run`."""

from headrace import fluid
from headrace.fluid.missing import missing_names
from headrace.fluid.paddle import compat, dataset, distributed, reader, sysconfig, utils, version
from headrace.fluid.paddle.batch import batch

__version__ = version.full_version


def enable_static() -> None:
    """Does nothing: programs are always built first and run afterwards."""


__getattr__ = missing_names("paddle")
