"""Another spelling of the layers, as in `layers.ops.cos`."""

from headrace.fluid.layers.spellings import any_layer

__getattr__ = any_layer
