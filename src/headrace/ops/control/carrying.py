"""Taking variables into and out of a loop or branch, which carries only tensors of fixed dtypes and ranks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from headrace import graph as g
from headrace.errors import OperandError
from headrace.graph import Value
from headrace.graph.facts import current_facts
from headrace.ops.control.arrays import Element, Linked, Listed, Sizes, TensorArray, linked
from headrace.ops.control.items import deepened, levels_of, rows_of, with_levels
from headrace.ops.values import Held, Ragged, tensor_of, with_tensor
from headrace.sizes import Size

Variables = Mapping[str, Held]


@dataclass(frozen=True)
class Form:
    """What a variable is like, whichever way it got its value."""

    is_array: bool
    element: Element | None

    def given(self, held: Held | None) -> Held:
        """`held` in this form. In place of no value, zeros, with no elements unless the shape is known."""
        element = self.element
        if self.is_array:
            assert held is None or isinstance(held, TensorArray)
            return replace(linked(held or Listed()), element=element)
        assert element is not None
        if held is None:
            rows = g.full(_or_zero(element.shape), 0, element.dtype)
            levels: list[Value] = []
            for count in _or_zero(element.counts):
                items = levels[0].shape[0] - 1 if levels else rows.shape[0]
                levels.insert(0, g.minimum(g.iota([count + 1], 0), 1) * items)
            return with_levels(rows, levels)
        assert isinstance(held, Value | Ragged)
        if rows_of(held).rank != len(element.shape):
            problem = f"a loop or branch cannot mix {Element.of(held)} and {element} in one variable"
            g.require(g.sizes_equal(rows_of(held).size, 1), problem)
            held = g.reshape(rows_of(held), (1,) * len(element.shape))
        return deepened(held, len(element.counts))

    def suits(self, held: Held | None) -> bool:
        """Whether a loop can take `held` as it is."""
        if isinstance(held, Value | Ragged):
            own = Element.of(held)
            return self.element is not None and own.fits(self.element) and own.least_depth == len(self.element.counts)
        return isinstance(held, Linked) and held.element == self.element


def _or_zero(sizes: Sizes) -> list[Size]:
    return [0 if size is None else size for size in sizes]


def common_form(name: str, before: Held | None, after: Held) -> Form:
    """Called where the body is being traced, whose own sizes mean nothing outside it."""
    try:
        old, new = (None if each is None else _element(each) for each in (before, after))
        is_array = isinstance(after, TensorArray)
        g.require(before is None or isinstance(before, TensorArray) == is_array, "cannot be both an array and a tensor")
        if old is None or new is None:
            element = old or new
        elif is_array or old.fits(new):
            element = new.merged(old)
        else:
            element = _widened(new, len(old.shape)).merged(_widened(old, len(new.shape)))
    except OperandError as error:
        raise OperandError(f"{name}: {error}", error.hint) from None
    return Form(is_array, element and element.without(current_facts().findings.measures))


def _element(held: Held) -> Element | None:
    if isinstance(held, Value | Ragged):
        return Element.of(held)
    if not isinstance(held, TensorArray):
        raise OperandError(f"a loop or branch cannot pass on {held.noun}")
    return linked(held).element


def _widened(element: Element, rank: int) -> Element:
    """A single number often holds the place of a result of any rank. `Form.given` checks the sizes that may vary."""
    may_be_single = all(size == 1 or not isinstance(size, int) for size in element.shape)
    if len(element.shape) >= rank or not may_be_single:
        return element
    return Element(element.dtype, (1,) * rank, (), 0)


def flattened(variables: Iterable[Held]) -> list[Value]:
    return [
        tensor
        for held in variables
        for tensor in (tensor_of(held), *(held.levels if isinstance(held, Ragged) else ()))
        if tensor is not None
    ]


def rebuilt(like: Variables, tensors: Iterable[Value]) -> dict[str, Held]:
    """The inverse of `flattened`."""
    take = iter(tensors).__next__
    return {
        name: Ragged(take(), tuple(take() for _ in levels_of(held)))
        if isinstance(held, Ragged)
        else with_tensor(held, take())
        for name, held in like.items()
    }


class FormsChanged(Exception):
    """A pass of a loop leaves variables in other forms than it found them in."""

    def __init__(self, forms: dict[str, Form], first_pass_differs: bool) -> None:
        self.forms, self.first_pass_differs = forms, first_pass_differs


class Carried:
    """The variables that one pass of a loop hands to the next. Their forms are found by tracing the pass."""

    def __init__(self, names: Sequence[str], values: Variables) -> None:
        self._names = names
        known = {name: values[name] for name in names if name in values}
        self.first = {name: linked(held) if isinstance(held, TensorArray) else held for name, held in known.items()}

    def following(self, values: Variables, read: Sequence[str] = ()) -> list[Value]:
        """The tensors for the next pass. Raises FormsChanged, also if one of `read` outgrows a size of 1."""
        forms = {name: common_form(name, self.first.get(name), values[name]) for name in self._names if name in values}
        differs = any(_acts_differently(self.first[name], values[name]) for name in read if name in self.first)
        if differs or not all(form.suits(self.first.get(name)) for name, form in forms.items()):
            raise FormsChanged(forms, differs)
        return flattened(forms[name].given(values[name]) for name in self.first)

    def traced(self, loop: Callable[[list[Value]], Sequence[Value]]) -> dict[str, Held]:
        """The variables after `loop`, which goes from their first tensors to their last and calls `following`."""
        while True:
            try:
                return rebuilt(self.first, loop(flattened(self.first.values())))
            except FormsChanged as change:
                if change.first_pass_differs:
                    raise
                self.first = {name: form.given(self.first.get(name)) for name, form in change.forms.items()}


def _acts_differently(first: Held, later: Held) -> bool:
    """Whether operators would treat the two unlike: only a constant size of 1 broadcasts, for one thing."""
    if not (isinstance(first, Value | Ragged) and isinstance(later, Value | Ragged)):
        return False
    old, new = Element.of(first), Element.of(later)
    grows = any(before == 1 != after for before, after in zip(old.shape, new.shape))
    return grows or not old.fits(new) or old.least_depth != new.least_depth
