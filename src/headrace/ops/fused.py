"""Operators that do the work of two others. They are no faster here, where the compiler fuses those anyway."""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Long, Strings
from headrace.ops.cells import activation_of
from headrace.ops.define import operator
from headrace.ops.embedding import lookup_table
from headrace.ops.registry import OPERATORS
from headrace.ops.samples import Sample, floats, ints, ragged
from headrace.ops.values import Ragged, SelectedRows
from headrace.sizes import product

_BINARY = ("elementwise_add", "elementwise_mul")
_SAVING = {"save_intermediate_out": True}


@operator(
    "X Y -> Out IntermediateOut",
    gradient="IntermediateOut? Out Out@GRAD X Y -> X@GRAD Y@GRAD",
    ignores="save_intermediate_out",
    scratch="IntermediateOut",
    samples=[
        Sample(floats(3, 4), floats(3, 4), functor_list=["relu", "elementwise_add"], **_SAVING),
        Sample(floats(3, 4, 2), floats(4), functor_list=["elementwise_mul", "scale"], scale=3, axis=1, **_SAVING),
        Sample(floats(3, 4), floats(4), functor_list=["elementwise_mul", "tanh"], **_SAVING),
    ],
    rejects=[(Sample(floats(3), floats(3), functor_list=["relu", "tanh"]), "functor_list must")],
)
def fused_elemwise_activation(
    x: Value, y: Value, *, functor_list: Strings, axis: int = -1, scale: float = 0.0
) -> tuple[Value, None]:
    """The first function in the list is applied to the result of the second. A unary one that is second takes `y`."""
    names = [name.removesuffix("_grad") for name in functor_list]  # as Fluid's gradient operator spells them
    fits = len(names) == 2 and (names[0] in _BINARY) != (names[1] in _BINARY)
    g.require(fits, f"functor_list must pair {' or '.join(_BINARY)} with an activation or scale, got {names}")
    binary, unary = names if names[0] in _BINARY else names[::-1]
    activate = (lambda value: value * scale) if unary == "scale" else activation_of(unary)
    if names[0] == binary:
        return OPERATORS[binary](x, activate(y), axis=axis), None
    return activate(OPERATORS[binary](x, y, axis=axis)), None


_IDS = ragged([2, 1, 3], ints(6, 1, high=4))


@operator(
    "W Ids -> Out",
    gradient="Ids Out@GRAD W -> W@GRAD",
    ignores="is_sparse grad_inplace @ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@",
    samples=[
        Sample(floats(4, 3), _IDS),
        Sample(floats(4, 3), _IDS, is_sparse=True),
        Sample(floats(4, 3), ragged([2, 1], ints(3, 2, 1, high=4)), padding_idx=1),
    ],
    rejects=[(Sample(floats(4, 3), _IDS, combiner="mean"), "must be sum")],
)
def fused_embedding_seq_pool(table: Value, ids: Ragged, *, combiner: str = "sum", padding_idx: Long = -1) -> Value:
    """The sum of the embeddings of each sequence. Those of several columns of ids lie side by side."""
    g.require(combiner == "sum", f"the combiner must be sum, got {combiner!r}")
    rows = lookup_table(table, ids.values, padding_idx=padding_idx)
    return g.scatter_rows(g.reshape(rows, (rows.shape[0], product(rows.shape[1:]))), ids.owners, ids.count)


@fused_embedding_seq_pool.gradient
def _fused_embedding_seq_pool_grad(
    ids: Ragged, d_out: Value, table: Value, *, padding_idx: Long = -1, is_sparse: bool = False
) -> Value | SelectedRows:
    d_rows = g.take_rows(d_out, ids.owners)
    d_table: Value = OPERATORS["lookup_table_grad"](
        ids.values, d_rows, table, padding_idx=padding_idx, is_sparse=is_sparse
    )
    return d_table
