"""Schedules for GPUs and FPGAs: how groups become tasks, work-items and lanes."""

from headrace.kernels.gpu.choice import in_plain_loops, schedule, split_off_packing

__all__ = ["in_plain_loops", "schedule", "split_off_packing"]
