"""Batch normalisation by the statistics of all the ranks' batches together, whatever their sizes."""

from collections.abc import Sequence

from headrace import graph as g
from headrace.distributed.collectives import Kind
from headrace.graph import Value
from headrace.graph.core import Operand
from headrace.ops.batch_norm import Channels, gradients, normalised
from headrace.ops.control.define import control_operator
from headrace.ops.distributed.collectives import reduced
from headrace.ops.registry import Effects


class _SharedChannels(Channels):
    """Its count and share are those of the whole batch once it has taken a sum over the ranks."""

    def __init__(self, x: Value, layout: str, effects: Effects) -> None:
        super().__init__(x, layout)
        self._effects, self._overall_count = effects, g.as_value(self._count, g.FLOAT64)

    def overall(self, *sums: Value) -> Sequence[Value]:
        own_count = g.reshape(g.as_value(self._count, g.FLOAT64), (1,))
        joined = g.concat([own_count, *(g.cast(each, g.FLOAT64) for each in sums)], 0)
        count, *totals = g.split(reduced(self._effects, joined, Kind.SUM), [1, *(each.size for each in sums)], 0)
        self._overall_count = g.maximum(g.reshape(count, ()), 1)
        self.share = g.cast(1 / self._overall_count, self._x.dtype)
        return [g.cast(total, own.dtype) for total, own in zip(totals, sums)]

    def moments(self, x: Value) -> tuple[Value, Value]:
        wide = g.cast(x, g.FLOAT64)
        mean, square = (each / self._overall_count for each in self.overall(self.sum(wide), self.sum(wide * wide)))
        return g.cast(mean, x.dtype), g.cast(g.maximum(square - mean * mean, 0), x.dtype)

    def if_several(self, usual: Value, otherwise: Operand) -> Value:
        return g.where(self._overall_count > 1, usual, otherwise)


@control_operator("X Scale Bias Mean Variance -> Y MeanOut VarianceOut SavedMean SavedVariance", lod_from="X")
def headrace_sync_batch_norm(
    x: Value,
    scale: Value,
    bias: Value,
    running_mean: Value,
    running_variance: Value,
    *,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_layout: str = "NCHW",
    effects: Effects,
) -> tuple[Value, ...]:
    channels = _SharedChannels(x, data_layout, effects)
    channels.require_vectors(scale, bias, running_mean, running_variance)
    return normalised(channels, x, scale, bias, running_mean, running_variance, momentum, epsilon)


@control_operator("Bias SavedMean SavedVariance Scale X Y@GRAD -> Bias@GRAD Scale@GRAD X@GRAD")
def headrace_sync_batch_norm_grad(
    bias: Value,
    mean: Value,
    inverse_std: Value,
    scale: Value,
    x: Value,
    d_y: Value,
    *,
    data_layout: str = "NCHW",
    effects: Effects,
) -> tuple[Value, Value, Value]:
    """Those of the bias and scale are this rank's own, to be averaged like any other parameter's."""
    return gradients(_SharedChannels(x, data_layout, effects), x, d_y, scale, mean, inverse_std, is_fixed=False)
