"""Exporting for OpenCL 1.2: kernels in its C, and a host in C99."""
