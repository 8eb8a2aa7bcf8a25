"""A converter for each type of node. Importing a family's module registers it."""

from headrace.onnx.reading.converters import CONVERTERS
from headrace.onnx.reading.nodes import (
    activations,
    control,
    detection,
    elementwise,
    indexing,
    normalization,
    products,
    quantization,
    recurrent,
    reductions,
    resizing,
    sequences,
    shapes,
    sources,
    spectra,
    windows,
)
