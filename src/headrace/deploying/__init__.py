"""Exporting a model as a library for C, which needs no Python. `cpu/` has all that is particular to processors."""
