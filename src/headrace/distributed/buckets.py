"""Grouping gradients, so that each message is worth its latency and the first can leave early."""

from collections.abc import Mapping
from typing import TypeVar

_Name = TypeVar("_Name")

_SMALLEST_BYTES, _LARGEST_BYTES = 256 << 10, 16 << 20
_WANTED_COUNT = 4


def in_buckets(sizes: Mapping[_Name, int]) -> list[list[_Name]]:
    """`sizes` are in bytes, and in the order in which the gradients are finished."""
    enough = min(max(sum(sizes.values()) // _WANTED_COUNT, _SMALLEST_BYTES), _LARGEST_BYTES)
    buckets: list[list[_Name]] = []
    filled = enough
    for name, size in sizes.items():
        if filled >= enough:
            buckets.append([])
            filled = 0
        buckets[-1].append(name)
        filled += size
    return buckets
