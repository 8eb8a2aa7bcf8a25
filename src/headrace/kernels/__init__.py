"""The device-neutral kernel language, and the schedules that turn fused groups into kernels."""
