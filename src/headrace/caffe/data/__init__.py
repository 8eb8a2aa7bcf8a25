"""Layers that supply data or write it out, and the tools that make databases. They run in Python."""
