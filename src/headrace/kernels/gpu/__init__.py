"""Schedules for GPUs and FPGAs: how groups become tasks, work-items and lanes."""

from headrace.kernels.gpu.choice import schedule, with_weights_packed

__all__ = ["schedule", "with_weights_packed"]
