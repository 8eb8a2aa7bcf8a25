"""A page that shows a trained model: its graph, shapes, costs and kernels."""

from headrace.showing.document import describe
from headrace.showing.page import render

__all__ = ["describe", "render"]
