"""Looking up rows of a table."""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Long
from headrace.ops.define import operator
from headrace.ops.growing_tables import NO_PADDING, flat_ids, headrace_look_up_together
from headrace.ops.samples import Sample, floats, ints
from headrace.ops.values import ANY_ID, GrowingTable, SelectedRows

_GRADIENT = "Ids Out@GRAD W -> W@GRAD"
# Neither changes the rows that are read: nothing is fetched from afar without `epmap`, which is refused.
_IGNORED = "is_sparse remote_prefetch"


def _rows(table: Value | GrowingTable, ids: Value, padding_idx: int, is_distributed: bool = False) -> Value:
    """A matrix with one row for each id. As in Fluid, `is_distributed` means nothing for a table that is a tensor."""
    if isinstance(table, GrowingTable):
        attrs = {"padding_idx": padding_idx, "is_distributed": is_distributed, "drops_last_axis": False}
        return headrace_look_up_together(table, [g.reshape(ids, (ids.size,))], **attrs)[0]  # type: ignore[no-any-return]
    g.require(table.rank == 2, f"the table must be a matrix, got {table}")
    padding = None if padding_idx == NO_PADDING else padding_idx
    index = g.reshape(g.checked_index(ids, table.shape[0], "id", padding), (ids.size, 1))
    rows = g.gather(table, index, 0)
    return rows if padding is None else g.where(g.equal(index, padding), 0, rows)


@operator(
    "W Ids -> Out",
    gradient=_GRADIENT,
    ignores=_IGNORED,
    lod_from="Ids",
    samples=[
        Sample(floats(4, 3), ints(7, 1, high=4)),
        Sample(floats(3, 2), ints(2, 4, 1, high=3), padding_idx=1),
        Sample(floats(4, 3), ints(7, 1, high=4), is_sparse=True),
    ],
    rejects=[
        (Sample(floats(4, 3), ints(2, 1, low=4, high=5)), "the id 4 at [0, 0] is outside [0, 4)"),
        (Sample(floats(4, 3), ints(2, 1, low=-1, high=0)), "the id -1 at [0, 0]"),
        (Sample(floats(4, 3), ints(2, 2, high=4)), "must have size 1"),
    ],
)
def lookup_table(
    table: Value | GrowingTable, ids: Value, *, padding_idx: Long = NO_PADDING, is_distributed: bool = False
) -> Value:
    """Each id's row takes the place of the last axis of `ids`. The row of `padding_idx` reads as zeros."""
    fits = ids.rank > 0 and g.sizes_equal(ids.shape[-1], 1)
    g.require(fits, f"the last axis of the ids {ids} must have size 1", "fluid.embedding takes ids of any shape")
    rows = _rows(table, ids, padding_idx, is_distributed)
    return g.reshape(rows, (*ids.shape[:-1], rows.shape[1]))


@operator(
    "W Ids -> Out",
    gradient=_GRADIENT,
    ignores=_IGNORED,
    lod_from="Ids",
    samples=[
        Sample(floats(4, 3), ints(3, 2, high=4)),
        Sample(floats(3, 2), ints(6, 1, high=3), padding_idx=0),
        Sample(floats(9, 2), ints(3, 2, high=4), is_sparse=True, remote_prefetch=True),
    ],
    rejects=[(Sample(floats(4, 3), floats(2)), "must be an integer"), (Sample(floats(4), ints(2)), "a matrix")],
)
def lookup_table_v2(
    table: Value | GrowingTable, ids: Value, *, padding_idx: Long = NO_PADDING, is_distributed: bool = False
) -> Value:
    """Like lookup_table, but the rows go on a new axis."""
    rows = _rows(table, ids, padding_idx, is_distributed)
    return g.reshape(rows, (*ids.shape, rows.shape[1]))


@lookup_table.gradient
@lookup_table_v2.gradient
def _lookup_table_grad(
    ids: Value,
    d_out: Value,
    table: Value | GrowingTable,
    *,
    padding_idx: Long = NO_PADDING,
    is_sparse: bool = False,
    is_distributed: bool = False,
) -> Value | SelectedRows:
    """As in Fluid, a sparse gradient lists the row of `padding_idx` like any other, though nothing reads that row."""
    if is_sparse or isinstance(table, GrowingTable):
        height, width = table.shape
        height = ANY_ID if is_distributed and isinstance(table, GrowingTable) else height
        return SelectedRows(g.reshape(d_out, (ids.size, width)), flat_ids(ids, height), height)
    rows = _rows(table, ids, padding_idx)
    return g.vjp({rows: g.reshape(d_out, rows.shape)}, [table])[0]
