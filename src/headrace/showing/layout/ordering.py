"""Orders each layer so that few edges cross."""

from bisect import bisect_right, insort

from headrace.showing.layout.layers import Slot

_SWEEPS = 8


def untangle(layers: list[list[Slot]]) -> None:
    """Sweeps down and up, sorting by the mean position of neighbours, and keeps the best order that it meets."""
    for layer in layers:
        _number(layer)
    fewest, best = _crossings(layers), list(map(list, layers))
    for sweep in range(_SWEEPS):
        if not fewest:
            break
        for layer in layers[:: -1 if sweep % 2 else 1]:
            _sort(layer, by_below=bool(sweep % 2))
        if (crossings := _crossings(layers)) < fewest:
            fewest, best = crossings, list(map(list, layers))
    layers[:] = best
    for layer in layers:
        _number(layer)


def _number(layer: list[Slot]) -> None:
    for position, slot in enumerate(layer):
        slot.position = position


def _sort(layer: list[Slot], by_below: bool) -> None:
    """A slot with no neighbours on that side stays where it is."""
    neighbours = {slot: slot.below if by_below else slot.above for slot in layer}
    means = {slot: sum(each.position for each in near) / len(near) for slot, near in neighbours.items() if near}
    moved = iter(sorted(means, key=means.__getitem__))
    layer[:] = [next(moved) if slot in means else slot for slot in layer]
    _number(layer)


def _crossings(layers: list[list[Slot]]) -> int:
    crossings = 0
    for layer in layers:
        ends: list[int] = []
        for end in (end for slot in layer for end in sorted(each.position for each in slot.below)):
            crossings += len(ends) - bisect_right(ends, end)
            insort(ends, end)
    return crossings
