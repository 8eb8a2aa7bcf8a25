"""Register tiles and cache blocks for the matmul schedule, chosen from constant sizes and the target."""

from dataclasses import dataclass

from headrace.kernels.expressions import DType
from headrace.kernels.target import Target
from headrace.sizes import Size, ceil_div

_MAX_ROWS = 8
"""Each row of a tile takes a general register for its address."""

_MULTIPLY_ADDS_IN_FLIGHT = 8
_MAX_BLOCK_COLUMNS = 512
_BLOCK_TILES = 48


@dataclass(frozen=True)
class Tiling:
    rows: int
    vectors: int
    lanes: int
    """The register tile is `rows` by `vectors` vectors of `lanes`. The columns that it spans are a panel."""
    depth: int
    panels: int
    """The second operand is packed `depth` terms by `panels` panels at a time, and stays in cache."""

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes

    @property
    def block_rows(self) -> int:
        """How many rows keep their sums while a long reduction goes from one packed block to the next."""
        return self.rows * _BLOCK_TILES


def choose_tiling(rows: Size, columns: Size, terms: Size, strided_terms: bool, dtype: DType, target: Target) -> Tiling:
    """With `strided_terms`, each term of the first operand is on a cache line of its own."""
    lanes = target.lanes(dtype)
    tiles = [
        (tile_rows, vectors)
        for vectors in range(1, 5)
        for tile_rows in range(min((target.registers - 1) // vectors - 1, _MAX_ROWS), 0, -1)
    ]
    tile_rows, vectors = min(tiles, key=lambda tile: _cost(tile, rows, ceil_div(columns, lanes)))

    deepest = 128 if strided_terms else 1024
    depth = max(terms, 1) if isinstance(terms, int) and terms <= deepest else min(deepest, 512)
    width = min(target.cache_bytes * 2 // 5 // (depth * dtype.itemsize), _MAX_BLOCK_COLUMNS)
    return Tiling(tile_rows, vectors, lanes, depth, max(width // (vectors * lanes), 1))


def _cost(tile: tuple[int, int], rows: Size, vectors: Size) -> float:
    """Issue slots for one term of the whole product. A run-time size is taken to be large."""
    tile_rows, tile_vectors = tile

    def slots(width: int) -> float:
        loads = tile_rows + width
        return max(tile_rows * width, loads, _MULTIPLY_ADDS_IN_FLIGHT) + loads / 8 if width else 0

    if isinstance(vectors, int):
        per_tile_row = vectors // tile_vectors * slots(tile_vectors) + slots(vectors % tile_vectors)
    else:
        per_tile_row = slots(tile_vectors) / tile_vectors
    return per_tile_row * (-(-rows // tile_rows) if isinstance(rows, int) else 1 / tile_rows)
