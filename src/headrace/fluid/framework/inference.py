"""Declaring an operator's outputs, where what is declared of an input may be wrong.

Nothing checks the feeds of `layers.data`, so many working scripts misdeclare them: most often a label, left as float32.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from headrace import ops
from headrace.errors import ProgramError
from headrace.fluid.framework.variable import Variable
from headrace.program.desc import OpDesc, VarDesc, VarType

_SHAPES_COMPARED_LATE = {
    *("accuracy", "cos_sim", "cross_entropy", "cross_entropy2", "huber_loss", "log_loss"),
    *("sigmoid_cross_entropy_with_logits", "smooth_l1_loss"),
}
"""Operators whose inputs' declared shapes Fluid lets disagree."""


def declare_outputs(op: OpDesc, find: Callable[[str], Variable]) -> None:
    """Set the shapes and dtypes of the outputs. A misfit that the right feed would mend is left for the run to find."""
    if op.type == "assign" and any(find(name).type == VarType.LOD_TENSOR_ARRAY for name in op.input_names()):
        array, copy = (find(names[0])._desc for names in (op.input_names(), op.output_names()))
        copy.type, copy.shape, copy.dtype, copy.lod_level = array.type, array.shape, array.dtype, array.lod_level
        return None

    def infer(**assumed: VarDesc) -> None:
        ops.infer_outputs(op, lambda name: assumed.get(name, find(name)._desc))

    try:
        infer()
    except ProgramError:
        for feed in _possible_feeds(op, [find(name) for name in op.input_names()]):
            with suppress(ProgramError):
                return infer(**{feed.name: feed})
        raise


def _possible_feeds(op: OpDesc, inputs: Sequence[Variable]) -> Iterator[VarDesc]:
    """What each unchecked input may really be: like another input, or class numbers for its rows."""
    for var in reversed(inputs):  # labels come last
        if not _is_unchecked(var):
            continue
        for other in inputs:
            shapes = [other.shape, (*other.shape[:-1], 1)] if op.type in _SHAPES_COMPARED_LATE else []
            for shape, dtype in product([var.shape, *shapes], [other.dtype, VarType.INT64]):
                yield replace(var._desc, shape=shape, dtype=dtype)


def _is_unchecked(var: Variable) -> bool:
    """Whether `var` is fed without a check, or is made from one such variable alone, as by a reshape."""
    seen = set()
    while var.op is not None and var.name not in seen and len(sources := var.op.input_arg_names) == 1:
        seen.add(var.name)
        var = var.block._var_recursive(sources[0])
    return var.is_data and not var._desc.need_check_feed
