"""For `import paddle.batch`. The name `paddle.batch` itself is the function."""

from headrace.fluid.paddle.reader.decorator import batch

__all__ = ["batch"]
