"""Layered drawings of graphs without cycles: ranks, then the order within each, then coordinates."""

from headrace.showing.layout.drawing import Drawing, Point, draw

__all__ = ["Drawing", "Point", "draw"]
