"""Another spelling of the layers, as in `layers.metric_op.accuracy`."""

from headrace.fluid.layers.spellings import any_layer

__getattr__ = any_layer
