"""Schedules for processors: how groups become tasks, loops and lanes."""

from headrace.kernels.cpu.chain import schedule_chain
from headrace.kernels.cpu.choice import schedule, with_weights_packed

__all__ = ["schedule", "schedule_chain", "with_weights_packed"]
