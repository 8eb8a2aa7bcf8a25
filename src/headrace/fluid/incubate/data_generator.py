"""For writing a dataset's `pipe_command` in Python: it turns raw lines into lines of slots."""

import sys
from collections.abc import Callable, Iterable
from itertools import islice
from numbers import Real
from typing import Any

from headrace.errors import user_line
from headrace.fluid.missing import missing_names

__all__ = ["DataGenerator", "MultiSlotDataGenerator", "MultiSlotStringDataGenerator"]

Sample = Iterable[tuple[str, Any]]
"""The name and the values of each slot."""


class DataGenerator:
    """A subclass defines `generate_sample`, and perhaps `generate_batch`."""

    # Subclasses often have an __init__ that does not call this class's.
    batch_size_ = 32
    _slot_names: list[str] | None = None

    def set_batch(self, batch_size: int) -> None:
        """How many samples `generate_batch` gets at a time."""
        if batch_size < 1:
            raise user_line().error(f"batch_size must be at least 1, got {batch_size}")
        self.batch_size_ = batch_size

    def generate_sample(self, line: str | None) -> Callable[[], Iterable[Sample | None]]:
        """A function that yields the samples in one raw line. Any None among them is left out."""
        raise NotImplementedError(f"{type(self).__name__} must define generate_sample(line)")

    def generate_batch(self, samples: list[Sample]) -> Callable[[], Iterable[Sample]]:
        """A function that yields what to print for these samples: a place to pad them to one length."""
        return lambda: iter(samples)

    def run_from_stdin(self) -> None:
        """Print the samples for each line of the standard input.

        Unlike Fluid, `generate_sample` sees no byte order mark, no CR before a line's end and no empty line, so that
        a file saved on Windows gives the same samples.
        """
        lines = (line.removeprefix("\ufeff").replace("\r\n", "\n") for line in sys.stdin)
        self._print_samples(line for line in lines if line not in ("", "\n"))

    def run_from_memory(self) -> None:
        """Print the samples of `generate_sample(None)`."""
        self._print_samples([None])

    def _print_samples(self, lines: Iterable[str | None]) -> None:
        samples = (sample for line in lines for sample in self.generate_sample(line)() if sample is not None)
        while group := list(islice(samples, self.batch_size_)):
            sys.stdout.writelines(map(self._gen_str, self.generate_batch(group)()))

    def _gen_str(self, line: Sample) -> str:
        raise NotImplementedError("derive from MultiSlotDataGenerator or MultiSlotStringDataGenerator")


class MultiSlotStringDataGenerator(DataGenerator):
    """For samples whose values are text already. They are printed with no checks."""

    def _gen_str(self, line: Sample) -> str:
        return " ".join([" ".join([str(len(values)), *values]) for _, values in _slots(line)]) + "\n"


class MultiSlotDataGenerator(DataGenerator):
    """For samples of numbers. Each must have the same slots in the same order, and no slot may be empty.

    Unlike Fluid, it takes NumPy's numbers, and a `zip` as a sample, which was a list in Python 2.
    """

    def _gen_str(self, line: Sample) -> str:
        slots = _slots(line)
        names = [name for name, _ in slots]
        self._slot_names = self._slot_names or names
        if names != self._slot_names:
            raise ValueError(f"a sample has the slots {names}, but the first had {self._slot_names}")
        words: list[Any] = []
        for name, values in slots:
            if not hasattr(values, "__len__") or not len(values):
                raise ValueError(f"slot {name} needs a list of at least one number, got {values!r}")
            words.append(len(values))
            words.extend(values)
        if not set(map(type, words)) <= {int, float}:
            words = [_number(word) for word in words]
        return " ".join(map(str, words)) + "\n"


def _slots(sample: Sample) -> list[tuple[str, Any]]:
    try:
        return [(name, values) for name, values in sample]
    except (TypeError, ValueError):
        raise ValueError(f"a sample is a list such as [('words', [3, 8]), ('label', [1])], got {sample!r}") from None


def _number(value: object) -> object:
    if not isinstance(value, Real):
        raise ValueError(f"a slot holds numbers, got {value!r}; for text, use MultiSlotStringDataGenerator")
    return int(value) if isinstance(value, bool) else value


__getattr__ = missing_names("paddle.fluid.incubate.data_generator")
