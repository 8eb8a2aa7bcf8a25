"""What schedules know of a processor."""

from dataclasses import dataclass

from headrace.kernels.expressions import DType


@dataclass(frozen=True)
class Target:
    name: str
    vector_bytes: int
    registers: int
    """Vector registers that a kernel may fill with values."""
    cache_bytes: int
    """The cache that one core has to itself, on the smaller chips of this kind."""
    threads: int = 1
    winograd: bool = True
    """Whether convolutions may use Winograd's algorithm, which rounds differently."""

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // max(dtype.itemsize, 4)


TARGETS = {
    target.name: target
    for target in (
        Target("avx512", vector_bytes=64, registers=32, cache_bytes=1 << 20),
        Target("avx2", vector_bytes=32, registers=16, cache_bytes=512 << 10),
        Target("neon", vector_bytes=16, registers=32, cache_bytes=512 << 10),
        # With no fused multiply-add, one of the 16 registers holds each product.
        Target("sse2", vector_bytes=16, registers=15, cache_bytes=256 << 10),
    )
}
