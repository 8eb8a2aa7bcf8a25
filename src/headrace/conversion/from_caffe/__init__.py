"""Caffe nets as calls."""

from headrace.conversion.from_caffe.as_emitted import as_emitted
from headrace.conversion.from_caffe.describing import describe

__all__ = ["as_emitted", "describe"]
