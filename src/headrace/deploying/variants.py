"""Finding the variants that a model needs. Each serves only the sizes that pass its guards, such as a batch of 1."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from headrace.deploying.tracing import Axis, Example, Tracer, Variant
from headrace.errors import Origin, ProgramError
from headrace.inference.trained import Port
from headrace.sizes import Size

MOST_VARIANTS = 8
_TRIES_FOR_A_GUARD = 2
"""Most guards only tell sizes that work from those that an operator refuses."""
_LEAST_SIDE = 32
"""A smaller image gets no variant. Each pooling would need its own, for images that are narrower than its window."""


def variants_from(tracer: Tracer, first: Variant) -> tuple[list[Variant], Example | None]:
    """Also gives shapes that the model takes but no variant serves, if there would be too many."""
    variants = [first]
    for variant in variants:  # which grows
        tries = Counter[Size]()
        for example in _neighbours(variant, tracer.inputs):
            guard = variant.broken_guard(example)
            if guard is None or tries[guard] == _TRIES_FOR_A_GUARD or is_served(example, variants):
                continue
            tries[guard] += 1
            with suppress(ProgramError):
                if _has_outputs_like(other := tracer.variant(example), first):
                    variants.append(other)
            if len(variants) > MOST_VARIANTS:
                _require_no_size_is_built_in(variants, tracer)
                return variants[:-1], example
    return variants, None


def is_served(example: Example, variants: Sequence[Variant]) -> bool:
    return any(variant.broken_guard(example) is None for variant in variants)


def _has_outputs_like(a: Variant, b: Variant) -> bool:
    types = (
        [(at, x.dtype) for at, x in zip(each.destinations, each.graph.outputs)]
        for each in (a.computation, b.computation)
    )
    return next(types) == next(types)


def _neighbours(variant: Variant, inputs: Sequence[Port]) -> Iterator[Example]:
    """Its example with one size changed, or several that it takes to be equal. The likeliest come first.

    Of equal sizes, none goes to 1 alone: that would take a variant for each way in which inputs can broadcast.
    """
    example = variant.example
    offsets = {at + level for at, port in enumerate(inputs) for level in range(1, 1 + port.lod_level)}
    axes = [axis for axis in variant.sizes.values() if isinstance(axis, Axis)]
    groups = list(dict.fromkeys(tuple(x for x in axes if variant.size_of(x) == variant.size_of(y)) for y in axes))

    def least(moved: Sequence[Axis]) -> int:
        if any(axis.number and len(example[axis.input]) >= 4 for axis in moved):
            return min(_LEAST_SIDE, example[moved[0].input][moved[0].number])
        return 2 if any(axis.input in offsets for axis in moved) else 1

    yield from (resized(example, dict.fromkeys(group, least(group))) for group in groups)
    for moved in dict.fromkeys([*groups, *((axis,) for axis in axes)]):
        now = example[moved[0].input][moved[0].number]
        sizes = {*range(2, 34), *range(now - 8, now + 9), *(2**power for power in range(13)), now // 2, 2 * now}
        for size in sorted((size for size in sizes if size > least(moved)), key=lambda size: (abs(size - now), size)):
            yield resized(example, dict.fromkeys(moved, size))


def resized(example: Sequence[tuple[int, ...]], sizes: dict[Axis, int]) -> Example:
    return tuple(
        tuple(sizes.get(Axis(at, number), size) for number, size in enumerate(shape))
        for at, shape in enumerate(example)
    )


def _require_no_size_is_built_in(variants: Sequence[Variant], tracer: Tracer) -> None:
    for axis in (axis for axis in variants[0].sizes.values() if isinstance(axis, Axis)):
        if len({size for each in variants if isinstance(size := each.size_of(axis), int)}) > 2:
            name, shape = tracer.inputs[axis.input].name, variants[0].example[axis.input]
            raise Origin(tracer.trained.source).error(
                f"an operator needs other code for each size of axis {axis.number} of {name}",
                f"fix that size, as in --shape {name}={','.join(map(str, shape))}",
            )
