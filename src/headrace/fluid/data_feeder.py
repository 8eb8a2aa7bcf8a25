"""From a batch of samples to a feed."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice
from typing import Any

import numpy as np

from headrace.errors import user_line
from headrace.fluid.framework import DTypeSpec, Program, Variable, convert_dtype
from headrace.fluid.framework.defaults import program_or_default
from headrace.fluid.framework.variable import name_of
from headrace.fluid.lod_tensor import LoDTensor, native_array
from headrace.fluid.missing import missing_names
from headrace.fluid.places import Place, places_like

__all__ = ["DataFeeder"]

Batch = Iterable[Sequence[Any]]


class DataFeeder:
    """Each sample holds one value for each variable in `feed_list`. Names are looked up in `program`."""

    def __init__(self, feed_list: Iterable[Variable | str], place: Place, program: Program | None = None) -> None:
        block = program_or_default(program).global_block()
        self._vars = [each if isinstance(each, Variable) else block.var(name_of(each)) for each in feed_list]
        self.feed_names, self.place = [var.name for var in self._vars], place
        self.feed_dtypes = [var.dtype for var in self._vars]
        self.feed_shapes = [var.shape for var in self._vars]
        self.feed_lod_level = [var.lod_level for var in self._vars]

    def feed(self, iterable: Batch) -> dict[str, LoDTensor]:
        """The samples stacked into one tensor for each variable, in its dtype and with its number of axes.

        For a variable with a `lod_level`, a sample holds a sequence of rows, nested that deep.
        """
        samples = list(iterable)
        for number, sample in enumerate(samples):
            count = len(sample) if hasattr(sample, "__len__") else None
            if count != len(self._vars):
                found = f"is a bare {type(sample).__name__}" if count is None else f"has {count} fields"
                raise user_line().error(f"sample {number} {found}, but needs one field for each of {self.feed_names}")
        return {var.name: _stacked(var, [sample[field] for sample in samples]) for field, var in enumerate(self._vars)}

    def feed_parallel(self, iterable: Sequence[Batch], num_places: int | None = None) -> Iterator[dict[str, LoDTensor]]:
        """A feed for each device's batch."""
        if num_places not in (None, len(iterable)):
            raise user_line().error(f"got {len(iterable)} batches for {num_places} places")
        return map(self.feed, iterable)

    def decorate_reader(
        self,
        reader: Callable[[], Iterable[Batch]],
        multi_devices: bool,
        num_places: int | None = None,
        drop_last: bool = True,
    ) -> Callable[[], Iterator[Any]]:
        """A reader of feeds, from one of batches. With `multi_devices`, it gives a list with a feed for each place.

        Batches that are left over then are dropped, or without `drop_last` are an error.
        """

        def for_each_place() -> Iterator[list[dict[str, LoDTensor]]]:
            count = len(places_like(self.place)) if num_places is None else int(num_places)
            if count < 1:
                raise user_line().error(f"num_places must be at least 1, got {num_places}")
            feeds = map(self.feed, reader())
            while len(group := list(islice(feeds, count))) == count:
                yield group
            if group and not drop_last:
                raise user_line().error(f"{len(group)} batches are left for {count} places", "pass drop_last=True")

        return for_each_place if multi_devices else lambda: (self.feed(batch) for batch in reader())


def _stacked(var: Variable, values: list[Any]) -> LoDTensor:
    subject = f"the batch for {var.name}"
    offsets = []
    for _ in range(var.lod_level):
        try:
            offsets.append([0, *accumulate(map(len, values))])
        except TypeError:
            raise user_line().error(f"{subject} is not made of sequences {var.lod_level} deep") from None
        values = list(chain.from_iterable(values))
    array = native_array(values, subject, convert_dtype(var.dtype))
    if array.ndim != len(var.shape) and var.shape.count(-1) <= 1:
        try:
            array = np.reshape(array, var.shape)
        except ValueError:
            shapes = f"{list(array.shape)}, which does not fit the declared {list(var.shape)}"
            raise user_line().error(f"{subject} has the shape {shapes}") from None
    tensor = LoDTensor._holding(array, offsets)
    if not tensor.has_valid_recursive_sequence_lengths():
        raise user_line().error(f"the items in {subject} are not rows of the declared {list(var.shape)}")
    return tensor


def check_type(input: Any, input_name: str, expected_type: Any, op_name: str, extra_message: str = "") -> None:
    """For layers that scripts define themselves: raise TypeError unless the argument is an `expected_type`."""
    if not isinstance(input, expected_type):
        found = type(input).__name__
        raise TypeError(f"{op_name} takes {expected_type} as {input_name}, got {found}. {extra_message}".strip())


def check_dtype(
    input_dtype: DTypeSpec, input_name: str, expected_dtype: Collection[str], op_name: str, extra_message: str = ""
) -> None:
    """Raise TypeError unless the dtype is one of those named."""
    if (found := convert_dtype(input_dtype)) not in expected_dtype:
        raise TypeError(f"{op_name} takes {expected_dtype} as {input_name}, got {found}. {extra_message}".strip())


def check_variable_and_dtype(
    input: Any, input_name: str, expected_dtype: Collection[str], op_name: str, extra_message: str = ""
) -> None:
    """Raise TypeError unless the argument is a Variable with one of those dtypes."""
    check_type(input, input_name, Variable, op_name, extra_message)
    check_dtype(input.dtype, input_name, expected_dtype, op_name, extra_message)


__getattr__ = missing_names("paddle.fluid.data_feeder")
