"""Exporting a model as a library for C, which needs no Python. `cpu/` and `opencl/` have what is particular to each."""
