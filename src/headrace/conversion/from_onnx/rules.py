"""Operators that Fluid lacks, or has in a narrower form. Each rule changes the inputs, or gives the result itself."""

from collections.abc import Callable

from headrace.onnx.reading import arithmetic as a
from headrace.onnx.reading import shaping as s
from headrace.onnx.reading.building import emit
from headrace.onnx.reading.tensors import Tensor, constant
from headrace.program.desc import Attribute, AttrType, OpDesc

Inputs = dict[str, list[Tensor]]
Rule = Callable[[OpDesc, Inputs], Tensor | None]

RULES: dict[str, Rule] = {}


def _rule(*op_types: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return register


def _ranked(x: Tensor, rank: int) -> Tensor:
    return s.unsqueeze(x, range(rank - x.rank))


def _stretched(x: Tensor, sizes: list[s.Extent]) -> Tensor:
    """Only Fluid's arithmetic broadcasts both ways."""
    rank = max(x.rank, len(sizes))
    ones = s.full([1] * (rank - len(sizes)) + sizes, constant(1, "int32" if x.dtype == bool else x.dtype))
    return a.cast(emit("elementwise_mul", a.cast(_ranked(x, rank), ones.dtype), ones), x.dtype)


def _broadcast(inputs: Inputs) -> None:
    """Sizes that vary may differ, for all that the declarations show."""
    tensors = [x for [x] in inputs.values()]
    for slot, [x] in inputs.items():
        for other in tensors:
            is_covered = other.rank <= x.rank and all(
                new in (1, old) or (isinstance(old, int) and old > 1)
                for old, new in zip(x.shape[::-1], other.shape[::-1])
            )
            x = x if is_covered else _stretched(x, s.extents(other))
        inputs[slot] = [x]


@_rule("headrace_scalar")
def _scalar(op: OpDesc, inputs: Inputs) -> Tensor:
    return s.reshape(inputs["X"][0], [1])


@_rule("headrace_broadcast")
def _broadcast_to(op: OpDesc, inputs: Inputs) -> Tensor:
    return _stretched(inputs["X"][0], s.elements(inputs["Shape"][0]))


@_rule(*(f"elementwise_{name}" for name in ("add", "sub", "mul", "div", "pow", "mod", "max", "min")))
def _arithmetic(op: OpDesc, inputs: Inputs) -> None:
    [x], [y] = inputs["X"], inputs["Y"]
    if op.type in ("elementwise_pow", "elementwise_mod") and y.traced.size != 1:  # which may swap their operands
        _broadcast(inputs)
    elif op.attrs["axis"].value == -1 and y.shape not in ((1,), x.shape[-y.rank :]):
        inputs |= {"X": [_ranked(x, y.rank)], "Y": [_ranked(y, x.rank)]}


@_rule("equal", "less_than", "less_equal", "greater_than", "greater_equal", "where")
def _of_one_shape(op: OpDesc, inputs: Inputs) -> None:
    if op.type == "equal" and inputs["X"][0].dtype == bool:
        inputs |= {slot: [a.cast(x, "int32")] for slot, [x] in inputs.items()}
    if op.type == "where" or inputs["Y"][0].shape != (1,):
        _broadcast(inputs)


@_rule("matmul")
def _matmul(op: OpDesc, inputs: Inputs) -> None:
    [x], [y] = inputs["X"], inputs["Y"]
    batches = [[size if isinstance(size, int) else -1 for size in each.shape[:-2]] for each in (x, y)]
    if all(batches) and batches[0] != batches[1]:
        inputs |= {"X": [_stretched(x, [*s.extents(y)[:-2], 1, 1])], "Y": [_stretched(y, [*s.extents(x)[:-2], 1, 1])]}


@_rule(*(f"reduce_{name}" for name in ("sum", "mean", "max", "min", "prod", "any", "all")))
def _reduction(op: OpDesc, inputs: Inputs) -> Tensor | None:
    """Fluid cannot keep the axes if it reduces them all, and gives garbage if it reduces some of more than four."""
    [x], axes, keeps = inputs["X"], op.attrs["dim"].value, op.attrs["keep_dim"].value
    others = [axis for axis in range(x.rank) if axis not in axes]
    if others and x.rank <= 4:
        return None
    rows = emit("flatten2", s.transpose(x, [*others, *axes]), axis=len(others))
    sizes = [s.extent(x, axis) if axis in others else 1 for axis in (range(x.rank) if keeps else others)]
    return s.reshape(emit(op.type, rows, dim=[1]), sizes or [1])


@_rule("batch_norm")
def _batch_norm(op: OpDesc, inputs: Inputs) -> None:
    """Fluid insists, though it writes neither."""
    op.outputs |= {"MeanOut": list(op.inputs["Mean"]), "VarianceOut": list(op.inputs["Variance"])}


@_rule("fill_constant")
def _fill(op: OpDesc, inputs: Inputs) -> None:
    if not inputs and not op.attrs["shape"].value:
        op.attrs["shape"] = Attribute(AttrType.LONGS, (1,))


@_rule("slice", "strided_slice")
def _slice(op: OpDesc, inputs: Inputs) -> None:
    op.attrs["infer_flags"] = Attribute(AttrType.INTS, (-1 if len(inputs) > 1 else 1,))
