"""Running a Program: tracing it for what is fed, and finding or compiling native code for the trace."""

from headrace.execution.sequences import Sequences
from headrace.execution.settings import interpreting
from headrace.execution.step import Step
