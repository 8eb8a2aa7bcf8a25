"""Indexing variables, and changing what an index selects."""

from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.positions import where_index
from headrace.theano.gof.graph import Variable
from headrace.theano.lowering.sketches import known_integer
from headrace.theano.lowering.traced import apply, made_by
from headrace.theano.problems import BadIndex, problem
from headrace.theano.tensor.creation import arange
from headrace.theano.tensor.elemwise import cast, clip, joint_pattern, switch
from headrace.theano.tensor.selections import Entry, Selection
from headrace.theano.tensor.shapes import axis_of, flatten, integer_scalar, shape_padleft
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable

_ALL = slice(None)


def _subtensor(x: Value, *operands: Value, entries: tuple[Entry, ...]) -> Value:
    return Selection(x.shape, entries, operands).take(x)


def _changed(x: Value, y: Value, *operands: Value, entries: tuple[Entry, ...], name: str) -> Value:
    selection, dtype = Selection(x.shape, entries, operands), g.INT32 if x.dtype == g.BOOL else x.dtype
    x, y = g.cast(x, dtype), g.broadcast(g.cast(y, dtype), selection.shape)
    return selection.replaced(x, y) if name == "set_subtensor" else selection.added(x, y)


def _on_the_way(x: Value) -> Value:
    """Marks what a slice with a fed step took, before the rest of its index applies."""
    return x


def _expanded(x: TensorVariable, index: Any) -> list[Any]:
    """With an item for each axis, old or new: None, a slice or a variable."""
    is_old_form = isinstance(index, list) and any(each is None or isinstance(each, slice) for each in index)
    items: list[Any] = []
    for item in index if isinstance(index, tuple) or is_old_form else [index]:
        if item is None or item is Ellipsis or isinstance(item, slice):
            items.append(item)
            continue
        item = cast(item, "int64") if isinstance(item, list) and not item else as_tensor_variable(item)
        if item.type.is_float or (item.dtype == "bool" and not item.ndim):
            raise problem(TypeError, f"an index must be of integers, but {item} is a {item.type}", "cast it")
        items += _masked(x, item, items) if item.dtype == "bool" else [item]
    dots, missing = [at for at, item in enumerate(items) if item is Ellipsis], x.ndim
    missing -= sum(item is not None and item is not Ellipsis for item in items)
    if missing < 0 or len(dots) > 1:
        raise problem(BadIndex, f"there are too many indices for the {x.ndim} axes of {x}")
    is_basic = not any(isinstance(item, Variable) and item.type.ndim for item in items)
    if missing and not dots and is_basic and any(item is None for item in items) and all(x.broadcastable[-missing:]):
        # Theano drops these axes, and scripts count on `column[:, None]` being that column.
        return [*items, *[as_tensor_variable(0)] * missing]
    at = dots[0] if dots else len(items)
    return [*items[:at], *[_ALL] * missing, *items[at + 1 :]]


def _fitting_mask(mask: Value, x: Value, *, axis: int) -> Value:
    fits = g.shapes_equal(mask.shape, x.shape[axis:][: mask.rank])
    g.require(fits, f"the mask {mask} does not match {x} from axis {axis}")
    return mask


def _masked(x: TensorVariable, mask: TensorVariable, before: list[Any]) -> tuple[TensorVariable, ...]:
    if not any(item is Ellipsis for item in before):
        mask = apply(
            _fitting_mask, [mask, x], "bool", mask.broadcastable, axis=sum(item is not None for item in before)
        )
    return nonzero(mask)


def subtensor_of(x: TensorVariable, index: Any) -> TensorVariable:
    """`x[index]`."""
    items = _expanded(x, index)
    entries, operands, pattern, indexed = list[Entry](), list[TensorVariable](), list[bool](), list[int]()
    axes = iter(range(x.ndim))
    for at, item in enumerate(items):
        axis = 0 if item is None else next(axes)
        if isinstance(item, slice):
            ends = [
                None if end is None else integer_scalar(end, "a slice's end")
                for end in (item.start, item.stop, item.step)
            ]
            if ends[2] is not None and known_integer(ends[2]) is None:
                stepped = take(x, _stepped(x.shape[axis], *ends), axis)
                stepped = apply(_on_the_way, [stepped], x.dtype, stepped.broadcastable)
                return stepped[(*items[:at], _ALL, *items[at + 1 :])]
            entries.append((ends[0] is not None, ends[1] is not None, ends[2] is not None))
            operands += [end for end in ends if end is not None]
            pattern.append(x.broadcastable[axis] and _keeps_one(ends))
        elif item is None:
            entries.append("new")
            pattern.append(True)
        else:
            entries.append("index")
            operands.append(item)
            indexed.append(at)
    if indexed:
        place = indexed[0] if indexed[-1] - indexed[0] < len(indexed) else 0
        pattern[place:place] = joint_pattern([items[at] for at in indexed])
    return apply(_subtensor, [x, *operands], x.dtype, pattern, entries=tuple(entries))


def _keeps_one(ends: list[TensorVariable | None]) -> bool:
    numbers = [None if end is None else known_integer(end) for end in ends]
    is_known = all((end is None) == (number is None) for end, number in zip(ends, numbers))
    return is_known and numbers[2] != 0 and len(range(1)[slice(*numbers)]) == 1


def _stepped(size: TensorVariable, start: Any, stop: Any, step: Any) -> TensorVariable:
    """The positions of a slice whose step is fed."""
    low = -cast(step < 0, "int64")
    ends = [switch(step < 0, size - 1, 0), switch(step < 0, -1, size)]
    first, last = (
        end if x is None else clip(switch(x < 0, x + size, x), low, size + low) for x, end in zip((start, stop), ends)
    )
    return arange(first, last, step)


def indexed_by(variable: Variable) -> tuple[Any, tuple[Entry, ...], list[Any]] | None:
    """If it is `x[index]`: that `x`, the index's entries and their operands."""
    node: Any = made_by(variable, _subtensor)
    return (node.inputs[0], node.op.params["entries"], node.inputs[1:]) if node else None


def inc_subtensor(
    x: TensorVariable,
    y: Any,
    inplace: bool = False,
    set_instead_of_inc: bool = False,
    tolerate_inplace_aliasing: bool = False,
) -> TensorVariable:
    """All of what `x` was taken from, with `y` added to that part. The two options about aliasing have no effect."""
    name, y = "set_subtensor" if set_instead_of_inc else "inc_subtensor", as_tensor_variable(y)
    if not isinstance(x, TensorVariable) or (found := indexed_by(x)) is None:
        raise problem(TypeError, f"{name} takes the result of indexing, as in x[1:], got {x}")
    if y.ndim > x.ndim:
        raise problem(TypeError, f"cannot put the {y.ndim} axes of {y} into a part that has {x.ndim}")
    whole, entries, operands = found
    changed = apply(_changed, [whole, y, *operands], whole.dtype, whole.broadcastable, entries=entries, name=name)
    marker: Any = made_by(whole, _on_the_way)
    return set_subtensor(marker.inputs[0], changed) if marker else changed


def set_subtensor(
    x: TensorVariable, y: Any, inplace: bool = False, tolerate_inplace_aliasing: bool = False
) -> TensorVariable:
    return inc_subtensor(x, y, set_instead_of_inc=True)


def advanced_inc_subtensor1(x: Any, y: Any, ilist: Any) -> TensorVariable:
    return inc_subtensor(as_tensor_variable(x)[ilist], y)


def advanced_set_subtensor1(x: Any, y: Any, ilist: Any) -> TensorVariable:
    return set_subtensor(as_tensor_variable(x)[ilist], y)


def take(a: Any, indices: Any, axis: int | None = None, mode: str = "raise") -> TensorVariable:
    a, indices = flatten(a) if axis is None else as_tensor_variable(a), as_tensor_variable(indices)
    axis = axis_of(a.ndim, axis or 0)
    if mode not in ("raise", "clip", "wrap"):
        raise problem(ValueError, f"take has no mode {mode!r}")
    if mode != "raise":
        indices = clip(indices, 0, a.shape[axis] - 1) if mode == "clip" else indices % a.shape[axis]
    return a[(*[_ALL] * axis, indices)]


def _nonzero(x: Value) -> Value:
    return g.transpose(where_index(x), [1, 0])


def nonzero(a: Any, return_matrix: bool = False) -> Any:
    a = as_tensor_variable(a)
    positions = apply(_nonzero, [a if a.ndim else shape_padleft(a)], "int64", [False, False])
    return positions if return_matrix else tuple(positions[axis] for axis in range(max(a.ndim, 1)))


def flatnonzero(a: Any) -> TensorVariable:
    return nonzero(flatten(a))[0]


def nonzero_values(a: Any) -> TensorVariable:
    return flatten(a)[flatnonzero(a)]


SELECTIONS = (_subtensor,)
