"""The OpenCL back end: a dialect of C, and a driver over pyopencl. It uses nothing newer than OpenCL 1.2."""

TITLE = "OpenCL"
