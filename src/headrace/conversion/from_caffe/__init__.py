"""Caffe nets as calls."""

from headrace.conversion.from_caffe.describing import describe

__all__ = ["describe"]
