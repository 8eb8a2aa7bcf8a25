"""The names of Theano's later GPU back end. All of it runs on the CPU."""

from headrace.theano.gpuarray import basic_ops, dnn
from headrace.theano.settings import config

pygpu_activated = config.device.startswith("cuda")
