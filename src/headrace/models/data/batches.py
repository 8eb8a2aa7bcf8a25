"""Joining examples into batches, and taking results apart."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, TypeVar

import numpy as np

from headrace import fluid
from headrace.execution import Sequences
from headrace.runtime.scope import Array

_Item = TypeVar("_Item")

_POOLED_BATCHES = 50


def sequences(items: Sequence[Any], dtype: str = "int64", width: int = 1) -> fluid.LoDTensor:
    rows = np.concatenate([np.asarray(item, dtype).reshape(-1, width) for item in items])
    return fluid.create_lod_tensor(rows, [list(map(len, items))], fluid.CPUPlace())


def nested_sequences(items: Sequence[Sequence[Sequence[int]]]) -> fluid.LoDTensor:
    inner = list(chain.from_iterable(items))
    rows = np.fromiter(chain.from_iterable(inner), np.int64)[:, None]
    return fluid.create_lod_tensor(rows, [list(map(len, items)), list(map(len, inner))], fluid.CPUPlace())


def for_each_example(result: Array | Sequences) -> list[Array]:
    if isinstance(result, Sequences):
        return [result.rows[start:end] for start, end in pairwise(result.levels[0])]
    return list(result)


def chunks(items: Sequence[_Item], size: int) -> Iterator[Sequence[_Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def shuffled_batches(
    examples: Sequence[_Item], size: int, random: np.random.Generator, length: Callable[[_Item], float]
) -> list[list[_Item]]:
    """Every example once, in batches of about that size whose examples are of about one length."""
    order = [examples[at] for at in random.permutation(len(examples))]
    order = [each for pool in chunks(order, size * _POOLED_BATCHES) for each in sorted(pool, key=length)]
    cuts = np.linspace(0, len(order), batch_count(len(order), size) + 1).astype(int)
    return [order[cuts[at] : cuts[at + 1]] for at in random.permutation(len(cuts) - 1)]


def batch_count(examples: int, size: int) -> int:
    """What is left over is spread out, since a tiny last batch would upset a batch norm and starve a ring."""
    return max(examples // size, 1)
