"""A converter for each type of node. Importing a family's module registers it."""

from headrace.discovery import import_all_in
from headrace.onnx.reading.converters import CONVERTERS

import_all_in(__name__)
