"""The CPU back end. Nothing outside this package imports llvmlite."""

from headrace.backends.llvm.backend import LlvmBackend
