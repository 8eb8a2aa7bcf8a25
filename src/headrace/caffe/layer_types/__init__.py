"""The types of layer. Importing a family's module registers them."""

from headrace.caffe.data import sources
from headrace.caffe.layer_types import (
    activations,
    arithmetic,
    convolution,
    dense,
    losses,
    normalization,
    pooling,
    python,
    recurrent,
    scores,
    shapes,
)
