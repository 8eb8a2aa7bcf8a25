"""Another spelling of `layer_helper.LayerHelperBase`."""

from headrace.fluid.layer_helper import LayerHelperBase

__all__ = ["LayerHelperBase"]
