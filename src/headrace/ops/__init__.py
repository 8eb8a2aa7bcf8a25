"""One definition for each operator. Importing a family's module registers its operators."""

from headrace.ops import (
    activations,
    arithmetic,
    batch_norm,
    binary,
    borders,
    classification,
    constants,
    convolution,
    embedding,
    indexing,
    joining,
    linear,
    losses,
    normalization,
    optimizers,
    pooling,
    random,
    recurrent,
    reductions,
    reshaping,
    reversing,
    selected_rows,
    unary,
)
from headrace.ops.lowering import gradient_ops, infer_outputs, lower
from headrace.ops.registry import OPERATORS, make_attribute
