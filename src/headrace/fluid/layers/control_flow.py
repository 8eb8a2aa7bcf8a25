"""Another spelling of the layers, as in `layers.control_flow.less_than`."""

from headrace.fluid.layers.spellings import any_layer

__getattr__ = any_layer
