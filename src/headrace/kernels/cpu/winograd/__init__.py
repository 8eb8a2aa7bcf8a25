"""Convolution by Winograd's algorithm: tiles of the image are transformed, multiplied, and transformed back in cache.

With 3x3 filters it takes a quarter of the multiplications, and with 5x5 a sixth. The data gradient is a convolution
too, and the gradient of the filters is the same sum read the other way.
"""

from headrace.kernels.cpu.winograd.convolution import schedule_winograd
from headrace.kernels.cpu.winograd.filter_gradient import schedule_winograd_gradient
from headrace.kernels.cpu.winograd.tiles import suits_winograd
from headrace.kernels.cpu.winograd.transposed import schedule_transposed_winograd

__all__ = ["schedule_transposed_winograd", "schedule_winograd", "schedule_winograd_gradient", "suits_winograd"]
