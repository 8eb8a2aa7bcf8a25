"""Which servers hold a key, and pushing to and pulling from them."""

import math
import zlib
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

import numpy as np

from headrace.distributed.client import Link, Servers, results
from headrace.distributed.values import Rows, Value, rows_between
from headrace.kvstore.arguments import Key, Layout
from headrace.kvstore.protocol import VALUE, declaration
from headrace.runtime.scope import Array

_Result = TypeVar("_Result")

_MOST_THREADS = 16384
"""A slice that waits for its round must not hold up another key's. Threads are made only when needed."""


def pull_from(link: Link, key: Key, ids: Array | None) -> Value:
    return (link.pull(repr(key), [VALUE]) if ids is None else link.pull(repr(key), rows={VALUE: ids}))[VALUE]


class Spread:
    def __init__(self, servers: Servers, big_array_bound: int) -> None:
        self._links = list(servers.links.values())
        # The user's updater may need the whole array, as for a norm.
        has_code = any(servers.on_each(lambda link: link.call("has_code").get("has_code", bool)))
        self._bound = math.inf if has_code else big_array_bound
        self._pool = ThreadPoolExecutor(_MOST_THREADS, "headrace-slice")

    def init(self, key: Key, layout: Layout, value: Value | None) -> None:
        def send(link: Link, start: int, stop: int) -> None:
            part = declaration(key, replace(layout, shape=(stop - start, *layout.shape[1:])))
            link.call("init", part, {} if value is None else {VALUE: rows_between(value, start, stop)})

        self._on_slices(key, layout, send)

    def push(self, key: Key, layout: Layout, value: Value, together_with: Collection[int]) -> None:
        def send(link: Link, start: int, stop: int) -> None:
            link.push(repr(key), {VALUE: rows_between(value, start, stop)}, together_with=together_with)

        self._on_slices(key, layout, send)

    def pull(self, key: Key, layout: Layout, ids: Array | None) -> Value:
        """`ids` ascend."""

        def fetch(link: Link, start: int, stop: int) -> Value:
            part = pull_from(link, key, None if ids is None else ids[(ids >= start) & (ids < stop)] - start)
            return Rows(part.ids + start, part.values) if isinstance(part, Rows) else part

        parts = self._on_slices(key, layout, fetch)
        if len(parts) == 1:
            return parts[0]
        values = np.concatenate([part.values if isinstance(part, Rows) else part for part in parts])
        listed = [part.ids for part in parts if isinstance(part, Rows)]
        return Rows(np.concatenate(listed), values) if listed else values

    def _on_slices(self, key: Key, layout: Layout, task: Callable[[Link, int, int], _Result]) -> list[_Result]:
        """The place follows from the key alone, so workers may initialise keys in any order."""
        links, height = self._links, layout.shape[0]
        first = key if isinstance(key, int) else zlib.crc32(repr(key).encode())
        count = min(len(links), height) if math.prod(layout.shape) >= self._bound else 1
        if count <= 1:
            return [task(links[first % len(links)], 0, height)]
        spans = enumerate(pairwise(height * number // count for number in range(count + 1)), first)
        return results([self._pool.submit(task, links[number % len(links)], *span) for number, span in spans])
