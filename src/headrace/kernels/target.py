"""What schedules know of a processor."""

from dataclasses import dataclass, replace

import numpy as np

from headrace.kernels.expressions import DType


@dataclass(frozen=True)
class Dot:
    """A way to multiply the int8 codes in two 32-bit words, and add up the products exactly."""

    name: str
    first: DType
    """What the first factor's codes are held in. If it is unsigned, they are raised by 128."""

    @property
    def terms(self) -> int:
        return 4 // self.first.itemsize


PAIRS = Dot("dot_pairs", np.dtype("int16"))
"""For x86 without VNNI, whose products of bytes would saturate."""
UNSIGNED_BYTES = Dot("dot_unsigned_bytes", np.dtype("uint8"))
SIGNED_BYTES = Dot("dot_signed_bytes", np.dtype("int8"))
DOTS = PAIRS, UNSIGNED_BYTES, SIGNED_BYTES
WIDENING = Dot("multiply", np.dtype("int16"))
"""For NEON without the dot product. It needs no words: a multiply-add widens each code to 32 bits by itself."""


@dataclass(frozen=True)
class Gpu:
    """A device that runs each task as a group of work-items, which share its scratch memory."""

    items: int
    """In a task, a power of two. With one, as on an FPGA, each kernel is a nest of loops with fixed bounds."""
    busy_items: int
    """About how many it takes to keep the whole device busy."""
    lanes: int = 4
    """In the widest vector of floats that an item should use."""
    tile: tuple[int, int] = (4, 4)
    """The rows and columns of a matmul that one item keeps in registers."""
    has_float64: bool = True
    stores_half: bool = False
    """Whether 16 bits hold what a library multiplies, and the temporaries and packed weights of inference."""
    library_flops: int | None = None
    """The least for which a matmul or a convolution goes to its maker's libraries, if it has any."""
    uses_tf32: bool = False
    """Whether those may round float32 factors to 10 bits."""
    is_elsewhere: bool = False
    """As for an export. This machine then packs the weights, and what the device cannot do becomes plain loops."""


@dataclass(frozen=True)
class Target:
    name: str
    vector_bytes: int
    registers: int
    """Vector registers that a kernel may fill with values."""
    cache_bytes: int
    """The cache that one core has to itself, on the smaller chips of this kind."""
    dot: Dot | None = None
    """With none, codes are multiplied as floats."""
    has_floor: bool = True
    """Whether an instruction rounds a vector down."""
    factor_bytes: int = 0
    """The size of a register, if any, whose single lanes can multiply a vector. One load then serves several terms."""
    most_rows: int = 16
    """Of a matmul's tile, as far as the general registers for their addresses go."""
    threads: int = 1
    winograd: bool = True
    """Whether convolutions may use Winograd's algorithm, which rounds differently."""
    gpu: Gpu | None = None
    """If given, it runs what it can, and the processor the rest."""

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // max(dtype.itemsize, 4)


_AVX512 = Target("avx512", vector_bytes=64, registers=32, cache_bytes=1 << 20, dot=PAIRS)
_AVX2 = Target("avx2", vector_bytes=32, registers=16, cache_bytes=512 << 10, dot=PAIRS)
_NEON = Target("neon", vector_bytes=16, registers=32, cache_bytes=512 << 10, dot=WIDENING, factor_bytes=16)

TARGETS = {
    target.name: target
    for target in (
        replace(_AVX512, name="avx512-vnni", dot=UNSIGNED_BYTES),
        _AVX512,
        replace(_AVX2, name="avx2-vnni", dot=UNSIGNED_BYTES),
        _AVX2,
        replace(_NEON, name="neon-dot", dot=SIGNED_BYTES),
        _NEON,
        replace(_NEON, name="armv7", registers=16, cache_bytes=256 << 10, has_floor=False, factor_bytes=8, most_rows=6),
        # With no fused multiply-add, one of the 16 registers holds each product.
        Target("sse2", vector_bytes=16, registers=15, cache_bytes=256 << 10, dot=PAIRS, has_floor=False),
    )
}
