"""Reducing and normalising each sequence."""

from collections.abc import Callable, Sequence

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.requirements import require_choice
from headrace.ops.samples import Sample, exactly, floats, ragged
from headrace.ops.values import Ragged
from headrace.program.desc import OpDesc


def _sums(x: Ragged) -> Value:
    return g.scatter_rows(x.values, x.owners, x.count)


def _divisors(x: Ragged) -> Value:
    return g.along_axis(g.cast(g.maximum(x.lengths, 1), x.values.dtype), 0, x.values.rank)


def _to_first_maxima(cotangent: Value, rows: Value, owners: Value) -> Sequence[Value | None]:
    """Of equal rows, as those of a repeated word are, only the first gets the gradient."""
    count, places = cotangent.shape[0], g.iota(rows.shape, 0)
    is_maximum = g.equal(rows, g.take_rows(g.scatter_rows(rows, owners, count, "maximum"), owners))
    first = g.scatter_rows(g.where(is_maximum, places, rows.shape[0]), owners, count, "minimum")
    return g.where(g.equal(places, g.take_rows(first, owners)), g.take_rows(cotangent, owners), 0), None


def _maxima(x: Ragged) -> Value:
    maxima = g.scatter_rows(x.values, x.owners, x.count, "maximum")
    return g.with_gradient(maxima, [x.values, x.owners], _to_first_maxima)


_POOLS: dict[str, Callable[[Ragged], Value]] = {
    "AVERAGE": lambda x: _sums(x) / _divisors(x),
    "SUM": _sums,
    "SQRT": lambda x: _sums(x) / g.sqrt(_divisors(x)),
    "MAX": _maxima,
    "FIRST": lambda x: g.take_rows(x.values, x.starts),
    "LAST": lambda x: g.take_rows(x.values, x.starts + x.lengths - 1),
}


@operator(
    "X -> Out MaxIndex",
    gradient="MaxIndex? Out@GRAD X -> X@GRAD",
    scratch="MaxIndex",
    samples=[
        Sample(ragged([3, 0, 1], floats(4, 5))),
        *(Sample(ragged([0, 3, 0, 2, 0], floats(5, 2, 3)), pooltype=kind, pad_value=7.0) for kind in _POOLS),
        Sample(ragged([2, 0, 1], ragged([1, 3, 2], floats(6, 2))), pooltype="SUM"),
        Sample(ragged([3, 2], exactly([[1], [2], [2], [0], [0]])), pooltype="MAX"),
    ],
    rejects=[
        (Sample(floats(4, 2)), "the input X needs sequences"),
        (Sample(ragged([4], floats(4, 2)), pooltype="MEDIAN"), "got 'MEDIAN'"),
    ],
)
def sequence_pool(x: Ragged, *, pooltype: str = "AVERAGE", pad_value: float = 0.0) -> tuple[Value | Ragged, None]:
    """One row for each innermost sequence, and `pad_value` for an empty one. Outer levels stay."""
    require_choice("the pool type", pooltype, _POOLS)
    pooled = g.where(g.along_axis(x.lengths > 0, 0, x.values.rank), _POOLS[pooltype](x), pad_value)
    return Ragged(pooled, x.levels[:-1]) if x.levels[:-1] else pooled, None


_list_every_slot = sequence_pool.gradient_maker


@sequence_pool.gradient_ops
def _sequence_pool_gradient(op: OpDesc, gradient_of: Callable[[str], str]) -> list[OpDesc]:
    """Fluid sets MaxIndex for one pool type only."""
    assert _list_every_slot is not None
    [backward] = _list_every_slot(op, gradient_of)
    if "pooltype" not in op.attrs or op.attrs["pooltype"].value != "MAX":
        del backward.inputs["MaxIndex"]
    return [backward]


@operator(
    "X -> Out",
    gradient="Out Out@GRAD X -> X@GRAD",
    ignores="data_format",
    samples=[
        Sample(ragged([3, 1, 2], floats(6, 1, low=-3, high=3))),
        Sample(ragged([1, 2], ragged([2, 1, 3], floats(6)))),
        Sample(ragged([0, 2, 0], exactly([1e4, 1e4]))).against(lambda x: exactly([0.5, 0.5])),
    ],
    rejects=[(Sample(ragged([2], floats(2, 3))), "one number in each row")],
)
def sequence_softmax(x: Ragged) -> Ragged:
    rows = x.values
    g.require(all(g.sizes_equal(size, 1) for size in rows.shape[1:]), f"needs one number in each row, got {rows}")
    powers = g.exp(rows - g.stop_gradient(g.take_rows(_maxima(x), x.owners)))
    return x.holding(powers / g.take_rows(g.scatter_rows(powers, x.owners, x.count), x.owners))
