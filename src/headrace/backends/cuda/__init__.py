"""The CUDA back end: a dialect of C, NVRTC, a driver over cuda-bindings, and calls of cuBLASLt and cuDNN."""

TITLE = "CUDA"
