"""Quantization after training: a float model and some of its inputs become a model in 8 bits."""

from headrace.inference.quantizing.calibration import Batch
from headrace.inference.quantizing.comparison import Distance, distances
from headrace.inference.quantizing.data import DataFiles
from headrace.inference.quantizing.layers import Layer, find_layers
from headrace.inference.quantizing.rewriting import quantize
from headrace.inference.quantizing.thresholds import DEFAULT_METHOD, METHODS
