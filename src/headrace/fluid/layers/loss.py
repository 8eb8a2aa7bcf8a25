"""Another spelling of the layers, as in `layers.loss.cross_entropy`."""

from headrace.fluid.layers.spellings import any_layer

__getattr__ = any_layer
