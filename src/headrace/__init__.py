"""A compiled deep-learning framework. Models are built with `from headrace import fluid`."""

__version__ = "0.1.0"
