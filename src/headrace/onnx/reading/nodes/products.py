"""Matrix products, and Einstein's sums of them."""

from collections.abc import Sequence

from headrace.graph import require
from headrace.onnx.reading import arithmetic as a
from headrace.onnx.reading import shaping as s
from headrace.onnx.reading.building import emit
from headrace.onnx.reading.converters import converts
from headrace.onnx.reading.nodes.reductions import reduced
from headrace.onnx.reading.tensors import Tensor


@converts("MatMul")
def matmul(x: Tensor, y: Tensor) -> Tensor:
    """A product with weights is a `mul`, as in Fluid's `fc`, which is where quantization looks."""
    require(min(x.rank, y.rank) > 0, f"cannot multiply {x} by {y}")
    if y.rank == 1:
        return s.squeeze(matmul(x, s.unsqueeze(y, [1])), [-1])
    if x.rank == 1:
        return s.squeeze(matmul(s.unsqueeze(x, [0]), y), [-2])
    if y.rank == 2 and y.array is not None:
        return emit("mul", x, y, x_num_col_dims=x.rank - 1)
    return a.broadcast_from(emit("matmul", x, y), x.shape, y.shape, skipped=2)


@converts("Gemm")
def gemm(
    x: Tensor,
    y: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    require(y.rank == 2, f"B must be a matrix, got {y}")
    require(x.dtype.kind == "f" or alpha % 1 == beta % 1 == 0, "a fraction for alpha or beta needs floats")
    x, y = (s.move_axis(each, -1, -2) if swap and each.rank > 1 else each for each, swap in ((x, transA), (y, transB)))
    product = a.scaled(matmul(x, y), alpha)
    return a.add(product, a.scaled(c, beta)) if c and beta else product


Labelled = tuple[Tensor, list[str]]


def _labels(term: str, rank: int) -> list[str]:
    """The axes under an ellipsis are numbered from the last."""
    before, dots, after = term.partition("...")
    hidden = rank - len(before + after)
    require(hidden == 0 or (hidden > 0 and bool(dots)), f"{term!r} does not describe {rank} axes")
    return [*before, *(f"...{number:02}" for number in reversed(range(hidden))), *after]


def _without_repeats(x: Tensor, labels: list[str]) -> Labelled:
    """A label that is repeated takes a diagonal."""
    for axis in reversed(range(x.rank)):
        if (first := labels.index(labels[axis])) < axis:
            rows, columns = (s.positions(s.extent(x, at), at, x.rank) for at in (first, axis))
            x = reduced("reduce_sum", a.where(a.equal(rows, columns), x, 0), [axis], False)
            labels = labels[:axis] + labels[axis + 1 :]
    return x, labels


def _summed_to(x: Tensor, labels: list[str], wanted: Sequence[str]) -> Labelled:
    axes = [axis for axis, label in enumerate(labels) if label not in wanted]
    return reduced("reduce_sum", x, axes, False), [label for label in labels if label in wanted]


def _contracted(left: Labelled, right: Labelled, wanted: Sequence[str]) -> Labelled:
    (x, of_x), (y, of_y) = left, right
    # A size of 1 broadcasts, so where it meets another it is as if it had no label.
    units = {label for z, labels in (left, right) for label, size in zip(labels, z.shape) if size == 1}
    shared = [label for label in of_x if label in of_y and (label in wanted or label not in units)]
    (x, of_x), (y, of_y) = (_summed_to(*each, [*wanted, *shared]) for each in (left, right))
    batch, inner = ([label for label in shared if (label in wanted) == kept] for kept in (True, False))
    rows, columns = ([label for label in labels if label not in shared] for labels in (of_x, of_y))

    def as_matrices(z: Tensor, labels: list[str], down: list[str], across: list[str]) -> Tensor:
        leading, *sides = ([s.extent(z, labels.index(label)) for label in group] for group in (batch, down, across))
        return s.reshape(s.transpose(z, map(labels.index, batch + down + across)), [*leading, *map(s.volume, sides)])

    product = matmul(as_matrices(x, of_x, rows, inner), as_matrices(y, of_y, inner, columns))
    sizes = [s.extent(x, of_x.index(label)) for label in rows] + [s.extent(y, of_y.index(label)) for label in columns]
    return s.reshape(product, [*s.extents(product)[:-2], *sizes]), batch + rows + columns


@converts("Einsum")
def einsum(*xs: Tensor, equation: str) -> Tensor:
    """The operands are multiplied from left to right."""
    terms, arrow, result = equation.replace(" ", "").partition("->")
    labels = [_labels(term, x.rank) for term, x in zip(terms.split(","), xs, strict=True)]
    every = [label for each in labels for label in each]
    hidden = sorted({label for label in every if len(label) > 1}, reverse=True)
    if arrow:
        wanted = _labels(result, len(result.replace("...", "")) + len(hidden) * ("..." in result))
    else:
        wanted = hidden + sorted(label for label in every if every.count(label) == len(label) == 1)
    done, *rest = map(_without_repeats, xs, labels)
    for at, operand in enumerate(rest, 1):
        done = _contracted(done, operand, wanted + [label for _, later in rest[at:] for label in later])
    x, order = _summed_to(*done, wanted)
    return s.transpose(x, map(order.index, wanted))
