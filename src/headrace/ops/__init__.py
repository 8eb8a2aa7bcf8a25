"""One definition for each operator. Importing a family's module registers its operators."""

from headrace.ops import (
    batch_norm,
    borders,
    classification,
    convolution,
    embedding,
    linear,
    losses,
    normalization,
    optimizers,
    pooling,
    random,
)
from headrace.ops.lowering import gradient_ops, infer_outputs, lower
from headrace.ops.registry import OPERATORS, make_attribute
