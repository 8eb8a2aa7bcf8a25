"""Reading and writing at positions that a variable gives, and making such positions."""

from headrace.fluid.framework import DTypeSpec, Variable, convert_dtype
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import without_gradient
from headrace.fluid.layers.tensor import cast, fill_constant

__all__ = ["cumsum", "gather", "gather_nd", "gather_tree", "range", "scatter", "where"]


def gather(input: Variable, index: Variable, overwrite: bool = True) -> Variable:
    """The rows at `index`. With `overwrite`, a row taken several times gets only the last of its gradients."""
    return LayerHelper("gather").emit("gather", {"X": input, "Index": index}, overwrite=overwrite)


def gather_nd(input: Variable, index: Variable, name: str | None = None) -> Variable:
    """The last axis of `index` holds coordinates on the first axes of `input`, and is replaced by what lies there."""
    return LayerHelper("gather_nd", name=name).emit("gather_nd", {"X": input, "Index": index})


def gather_tree(ids: Variable, parents: Variable) -> Variable:
    """The whole path to each of a beam search's last candidates. All three are [steps, batch, beam]."""
    return LayerHelper("gather_tree").emit("gather_tree", {"Ids": ids, "Parents": parents})


def scatter(
    input: Variable, index: Variable, updates: Variable, name: str | None = None, overwrite: bool = True
) -> Variable:
    """`input` with `updates` in the rows `index`. A row named several times gets the last, or else their sum.

    Unlike Fluid, rows and updates that are overwritten get no gradient, since the result does not depend on them.
    """
    inputs = {"X": input, "Ids": index, "Updates": updates}
    return LayerHelper("scatter", name=name).emit("scatter", inputs, overwrite=overwrite)


def where(condition: Variable) -> Variable:
    """A row of coordinates for each true element."""
    return LayerHelper("where_index").emit("where_index", {"Condition": condition})


def range(start: float | Variable, end: float | Variable, step: float | Variable, dtype: DTypeSpec) -> Variable:
    """The numbers from `start` up to but not including `end`, `step` apart.

    Unlike Fluid, which raises, it is empty if the step leads away from the end, as in Python.
    """

    def as_variable(bound: float | Variable) -> Variable:
        if not isinstance(bound, Variable):
            return fill_constant([1], dtype, bound)
        return bound if convert_dtype(bound.dtype) == convert_dtype(dtype) else cast(bound, dtype)

    inputs = {"Start": as_variable(start), "End": as_variable(end), "Step": as_variable(step)}
    return without_gradient(LayerHelper("range").emit("range", inputs))


def cumsum(
    x: Variable, axis: int | None = None, exclusive: bool | None = None, reverse: bool | None = None
) -> Variable:
    """Running sums along `axis`, by default the last. With `exclusive`, each leaves out its own element."""
    return LayerHelper("cumsum").emit("cumsum", {"X": x}, axis=axis, exclusive=exclusive, reverse=reverse)
