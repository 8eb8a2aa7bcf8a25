"""Fluid's collectives, each of which waits for its result. There is one ring, and there are no streams."""

from collections.abc import Callable

import numpy as np

from headrace import graph as g
from headrace.distributed.collectives import Kind
from headrace.distributed.ring import Ring, current_ring, join_ring
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.attributes import Strings
from headrace.ops.control.define import program_operator
from headrace.ops.control.frames import Call
from headrace.ops.define import operator
from headrace.ops.registry import Effects, Operator, make_attribute
from headrace.ops.samples import Sample, floats, ints
from headrace.ops.values import Held
from headrace.program.desc import OpDesc
from headrace.runtime.host import borrowing_host_function, is_rehearsal

_NO_EFFECT = "ring_id use_calc_stream sync_mode"
_ALONE = [Sample(floats(2, 3)).against(lambda x: x), Sample(ints(4)).against(lambda x: x)]


def step_ring() -> Ring:
    return Ring() if is_rehearsal.get() else current_ring()


def reduced(effects: Effects, x: Value, kind: Kind, root: int = 0) -> Value:
    g.require(x.dtype.kind != "b" or kind == Kind.BROADCAST, f"needs numbers, got {x}")
    return effects.call_in_order(_reduce, [x], [(x.shape, x.dtype)], kind=int(kind), root=root)[0]


@borrowing_host_function
def _reduce(token: Array, x: Array, *, kind: int, root: int) -> list[Array]:
    ring = step_ring()
    g.require(root in range(ring.size) or is_rehearsal.get(), f"there is no rank {root} among {ring.size}")
    return [token.copy(), ring.reduce(x, Kind(kind), root)]


@program_operator("X? -> ", reads="", has_effects=True, reaches_outside=True, ignores="ring_id")
def c_comm_init(call: Call, *, nranks: int, rank: int, endpoints: Strings = ()) -> dict[str, Held]:
    """Wait for the other ranks."""
    call.call_in_order(_join, [], rank=rank, size=nranks, endpoints=endpoints)
    return {}


@g.host_function
def _join(token: Array, *, rank: int, size: int, endpoints: Strings) -> list[Array]:
    join_ring(rank, size, endpoints)
    return [token]


def _all_reduce(kind: Kind) -> Operator:
    @operator("X -> Out", type=f"c_allreduce_{kind.name.lower()}", ignores=_NO_EFFECT, samples=_ALONE)
    def all_reduce(x: Value, *, effects: Effects) -> Value:
        return reduced(effects, x, kind)

    return all_reduce


c_allreduce_sum, *_ = map(_all_reduce, (Kind.SUM, Kind.PROD, Kind.MAX, Kind.MIN))


@operator("X -> Out", ignores=_NO_EFFECT, samples=_ALONE, rejects=[(Sample(floats(2), reduce_type=4), "from 0 to 3")])
def allreduce(x: Value, *, reduce_type: int = 0, effects: Effects) -> Value:
    """The types are the sum, the product, the maximum and the minimum."""
    g.require(reduce_type in range(4), f"reduce_type must be from 0 to 3, got {reduce_type}")
    return reduced(effects, x, Kind(reduce_type))


_NO_SUCH_ROOT = [(Sample(floats(2), root=1), "no rank 1 among 1")]


@operator("X -> Out", ignores=_NO_EFFECT, samples=_ALONE, rejects=_NO_SUCH_ROOT)
def c_broadcast(x: Value, *, root: int = 0, effects: Effects) -> Value:
    return reduced(effects, x, Kind.BROADCAST, root)


operator("X -> Out", type="broadcast", ignores=_NO_EFFECT, samples=_ALONE)(c_broadcast.function)


@operator(
    "X -> Out",
    ignores=_NO_EFFECT,
    samples=[Sample(floats(2, 3), nranks=1).against(lambda x: x)],
    rejects=[(Sample(floats(2), nranks=2), "nranks is 2, but the ring has 1")],
)
def c_allgather(x: Value, *, nranks: int, effects: Effects) -> Value:
    """The ranks' tensors, which have one shape, joined along the first axis."""
    g.require(x.rank > 0 and nranks > 0, f"cannot join {nranks} of {x}")
    return effects.call_in_order(_gather, [x], [((nranks * x.shape[0], *x.shape[1:]), x.dtype)], size=nranks)[0]


@g.host_function
def _gather(token: Array, x: Array, *, size: int) -> list[Array]:
    ring = _ring_of(size)
    rows = np.broadcast_to(ring.wait(ring.begin(Kind.GATHER, x.reshape(-1))), (size, x.size))
    return [token, rows.reshape(size * len(x), *x.shape[1:])]


@operator(
    "X -> Out",
    ignores=_NO_EFFECT,
    samples=_ALONE,
    rejects=[(Sample(floats(3), nranks=2), "into 2 equal parts")],
)
def c_reducescatter(x: Value, *, nranks: int = 1, effects: Effects) -> Value:
    """This rank's share of the rows of the sum."""
    fits = x.rank > 0 and nranks > 0 and g.sizes_equal(x.shape[0] // nranks * nranks, x.shape[0])
    g.require(fits, f"cannot cut the rows of {x} into {nranks} equal parts")
    return effects.call_in_order(_scatter, [x], [((x.shape[0] // nranks, *x.shape[1:]), x.dtype)], size=nranks)[0]


@g.host_function
def _scatter(token: Array, x: Array, *, size: int) -> list[Array]:
    ring = _ring_of(size)
    return [token, np.split(ring.reduce(x), size)[ring.rank]]


def _ring_of(size: int) -> Ring:
    ring = step_ring()
    g.require(ring.size == size or is_rehearsal.get(), f"nranks is {size}, but the ring has {ring.size}")
    return ring


def _adjoint(forward: Operator, backward: Operator) -> None:
    @forward.gradient_ops
    def make(op: OpDesc, gradient_of: Callable[[str], str]) -> list[OpDesc]:
        given, wanted = ([*map(gradient_of, names)] for names in (op.outputs["Out"], op.inputs["X"]))
        attrs = {name: make_attribute(backward.type, name, op.attrs[name].value) for name in backward.attribute_types}
        return [OpDesc(backward.type, {"X": given}, {"Out": wanted}, attrs, op.origin)]


_adjoint(c_allreduce_sum, c_allreduce_sum)
_adjoint(c_allgather, c_reducescatter)


@operator("X -> Out", ignores=_NO_EFFECT, samples=_ALONE)
def c_sync_calc_stream(x: Value) -> Value:
    return x


operator("X -> Out", type="c_sync_comm_stream", ignores=_NO_EFFECT, samples=_ALONE)(c_sync_calc_stream.function)
