"""Register tiles and cache blocks for matmuls, chosen from constant sizes and the target."""

from dataclasses import dataclass

from headrace.kernels.expressions import DType
from headrace.kernels.target import PAIRS, Target
from headrace.sizes import Size, ceil_div

ROWS_IN_PLACE = 8
"""Each row that is read where it lies takes a general register for its address."""
ROWS_IN_SCRATCH = 16

_MULTIPLY_ADDS_IN_FLIGHT = 8
_MOST_VECTORS = 4
_DEEPEST_CHUNK, _USUAL_CHUNK, _STRIDED_CHUNK = 1024, 512, 128
_MAX_BLOCK_COLUMNS = 512
_BLOCK_ROWS = 288


@dataclass(frozen=True)
class Tile:
    """`rows` by `vectors` vectors of `lanes`. The columns that it spans are a panel."""

    rows: int
    vectors: int
    lanes: int
    terms: int = 1
    """How many it takes in a pass. Each row has the factors for those in the lanes of one register."""

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes


@dataclass(frozen=True)
class Blocking:
    depth: int
    panels: int
    """The second factor is packed `depth` terms by `panels` panels at a time, and stays in cache."""
    rows: int
    """How many rows keep their sums while a long reduction goes from one packed block to the next."""


def choose_tile(
    rows: Size, columns: Size, most_rows: int, dtype: DType, target: Target, along_terms: bool = False
) -> Tile:
    """`dtype` is that of the factors. With `along_terms`, the first can be loaded a vector of terms at a time."""
    lanes = target.lanes(dtype)
    terms = min(target.factor_bytes // dtype.itemsize, lanes) if along_terms and target.factor_bytes else 1
    registers = target.registers - 2 * (dtype.kind == "i" and target.dot == PAIRS)  # for products that are not fused

    def fitting(vectors: int) -> int:
        if not target.factor_bytes:
            return (registers - 1) // vectors - 1
        weights = vectors * terms * max(lanes * dtype.itemsize, target.factor_bytes)  # all of a pass's at once
        return (registers * target.vector_bytes - weights) // (vectors * target.vector_bytes + target.factor_bytes)

    tiles = [
        Tile(tile_rows, vectors, lanes, terms)
        for vectors in range(1, _MOST_VECTORS + 1)
        for tile_rows in range(min(fitting(vectors), most_rows, target.most_rows), 0, -1)
    ]
    return min(tiles, key=lambda tile: _cost(tile, rows, ceil_div(columns, lanes)))


def choose_blocking(
    tile: Tile, terms: Size, strided_terms: bool, dtype: DType, target: Target, has_few_rows: bool = False
) -> Blocking:
    """With `strided_terms`, each term of the first factor is on a cache line of its own.

    Few rows gain little from a large block, which would push the weights themselves out of the cache.
    """
    deepest = _STRIDED_CHUNK if strided_terms else _DEEPEST_CHUNK
    depth = max(terms, 1) if isinstance(terms, int) and terms <= deepest else min(deepest, _USUAL_CHUNK)
    room = target.cache_bytes // 5 if has_few_rows else target.cache_bytes * 2 // 5
    width = min(room // (depth * dtype.itemsize), _MAX_BLOCK_COLUMNS)
    return Blocking(depth, max(width // tile.columns, 1), _BLOCK_ROWS // tile.rows * tile.rows)


def _cost(tile: Tile, rows: Size, vectors: Size) -> float:
    """Issue slots for one term of the whole product. A run-time size is taken to be large."""

    def slots(width: int) -> float:
        loads = tile.rows / tile.terms + width
        return max(tile.rows * width, loads, _MULTIPLY_ADDS_IN_FLIGHT) + loads / 8 if width else 0

    if isinstance(vectors, int):
        per_tile_row = vectors // tile.vectors * slots(tile.vectors) + slots(vectors % tile.vectors)
    else:
        per_tile_row = slots(tile.vectors) / tile.vectors
    return per_tile_row * (-(-rows // tile.rows) if isinstance(rows, int) else 1 / tile.rows)
