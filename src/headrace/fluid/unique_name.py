"""Numbered names for variables. Saved parameters are found by these names, so the numbering is Fluid's."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from headrace.fluid.missing import missing_names

__all__ = ["UniqueNameGenerator", "generate", "generate_with_ignorable_key", "guard", "switch"]

Generator = Callable[[str], str]


class UniqueNameGenerator:
    """Counts each key separately, from 0."""

    def __init__(self, prefix: str | None = None) -> None:
        self.prefix = prefix or ""
        self.ids: Counter[str] = Counter()

    def __call__(self, key: str) -> str:
        self.ids[key] += 1
        return f"{self.prefix}{key}_{self.ids[key] - 1}"


generator: Generator = UniqueNameGenerator()


def generate(key: str) -> str:
    """The next name for `key`: `fc_0`, then `fc_1`."""
    return generator(key)


generate_with_ignorable_key = generate


def switch(new_generator: Generator | None = None, new_para_name_checker: object = None) -> Generator:
    """Take names from `new_generator`, by default a fresh one, and return the generator that it replaces.

    Unlike Fluid 1.8, it returns that alone, as earlier versions did: `new_para_name_checker` serves imperative mode,
    and has no effect.
    """
    global generator
    previous, generator = generator, UniqueNameGenerator() if new_generator is None else new_generator
    return previous


@contextmanager
def guard(new_generator: Generator | str | bytes | None = None) -> Iterator[None]:
    """Number names afresh in this block. A string is a prefix for all of them."""
    if isinstance(new_generator, bytes):
        new_generator = new_generator.decode()
    previous = switch(UniqueNameGenerator(new_generator) if isinstance(new_generator, str) else new_generator)
    try:
        yield
    finally:
        switch(previous)


__getattr__ = missing_names("paddle.fluid.unique_name")
