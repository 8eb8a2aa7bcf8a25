"""The types of layer. Importing a family's module registers them."""

from headrace.caffe.data import database_data, hdf5, image_data, sources, window_data
from headrace.caffe.layer_types import (
    activations,
    arithmetic,
    channels,
    convolution,
    dense,
    detection,
    losses,
    normalization,
    pooling,
    python,
    recurrent,
    resizing,
    scaled_normalization,
    scores,
    shapes,
)
