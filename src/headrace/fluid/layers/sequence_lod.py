"""Another spelling of the layers, as in `layers.sequence_lod.sequence_pool`."""

from headrace.fluid.layers.spellings import any_layer

__getattr__ = any_layer
