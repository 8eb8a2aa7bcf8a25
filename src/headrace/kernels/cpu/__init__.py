"""Schedules for CPUs: tasks for a thread pool, and vector lanes."""

from headrace.kernels.cpu.choice import schedule, with_weights_packed
