"""What `import paddle` gives under `headrace run`."""

from headrace import fluid
from headrace.fluid.framework.version import FLUID_VERSION
from headrace.fluid.missing import missing_names
from headrace.fluid.paddle import reader
from headrace.fluid.paddle.reader.decorator import batch

__version__ = FLUID_VERSION

__getattr__ = missing_names("paddle")
