"""One definition for each operator. Every module here is imported, which registers its operators."""

from headrace.discovery import import_all_in
from headrace.ops.lowering import gradient_ops, infer_outputs, lower
from headrace.ops.registry import OPERATORS, make_attribute, make_attributes

import_all_in(__name__)
