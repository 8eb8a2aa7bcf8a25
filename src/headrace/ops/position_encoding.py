"""The sinusoids that tell a transformer where it is."""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.samples import Sample, floats, ragged
from headrace.ops.spans import tensor
from headrace.ops.values import Held, Ragged, with_tensor


@operator(
    "X -> Out",
    gradient="Out@GRAD -> X@GRAD",
    samples=[
        Sample(floats(2, 5, 6), alpha=0.5, beta=2),
        Sample(ragged([3, 1, 2], floats(6, 4))),
        Sample(floats(1, 9, 2), beta=100),
    ],
    rejects=[(Sample(floats(2, 5, 3)), "an even width"), (Sample(floats(2)), "[batch, time, width]")],
)
def add_position_encoding(x: Value | Ragged, *, alpha: float = 1.0, beta: float = 1.0) -> Held:
    """`alpha * x`, plus `beta` times sines of the position in the first half of each row and cosines in the second."""
    values = tensor(x)
    is_cut = isinstance(x, Ragged) and values.rank == 2
    g.require(is_cut or values.rank == 3, f"needs [batch, time, width] or sequences of rows, got {values}")
    half = g.fixed(values.shape[-1]) // 2
    g.require(g.sizes_equal(values.shape[-1], 2 * half), f"needs an even width, got {values}")
    positions = x.positions if isinstance(x, Ragged) and is_cut else g.iota(values.shape[1:2], 0)
    rates = [1e-4 ** (k / (half - 1)) for k in range(half)] if half > 1 else [1e-4] * half
    angles = g.cast(g.along_axis(positions, 0, 2), g.FLOAT64) * g.constant(rates, g.FLOAT64)
    waves = g.concat([g.cast(wave(angles) * beta, values.dtype) for wave in (g.sin, g.cos)], 1)
    return with_tensor(x, values * alpha + waves)


@add_position_encoding.gradient
def _add_position_encoding_grad(d_out: Value, *, alpha: float = 1.0) -> Value:
    return d_out * alpha
