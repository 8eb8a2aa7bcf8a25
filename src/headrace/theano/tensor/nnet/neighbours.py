"""Images as rows of patches, and back."""

from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.sizes import product
from headrace.theano.lowering.traced import apply
from headrace.theano.problems import problem
from headrace.theano.tensor.shapes import size_from, sizes_in
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable

_MODES = ("valid", "ignore_borders", "half", "full", "wrap_centered")


def _wrapped(x: Value, axis: int, width: int) -> Value:
    g.require(g.size_at_least(x.shape[axis], 2 * width + 1), f"the patches are larger than {x}")
    ends = g.slice_axis(x, axis, x.shape[axis] - width, width), g.slice_axis(x, axis, 0, width)
    return g.concat([ends[0], x, ends[1]], axis) if width else x


def _images2neibs(x: Value, *numbers: Value, mode: str) -> Value:
    height, width, *steps = (g.fixed(size_from(each)) for each in numbers)
    window = g.Window((height, width), tuple(steps), (1, 1))
    if mode == "wrap_centered":
        g.require(height % 2 == width % 2 == 1, f"wrap_centered needs patches of odd sizes, got {[height, width]}")
        x = _wrapped(_wrapped(x, 2, height // 2), 3, width // 2)
    elif mode in ("half", "full"):
        x = g.pad(x, [(size // 2,) * 2 if mode == "half" else (size - 1,) * 2 for size in window.sizes])
    if mode in ("valid", "half", "full"):
        fits = all(g.sizes_equal((x.shape[2 + at] - window.sizes[at]) % steps[at], 0) for at in (0, 1))
        g.require(
            fits, f"patches of {[height, width]} at steps of {steps} do not tile {x}", "see mode='ignore_borders'"
        )
    patches = g.unfold(x, window)
    return g.reshape(patches, [product(patches.shape[:4]), height * width])


def images2neibs(ten4: Any, neib_shape: Any, neib_step: Any = None, mode: str = "valid") -> TensorVariable:
    x = as_tensor_variable(ten4)
    if mode not in _MODES:
        raise problem(NotImplementedError, f"images2neibs has no mode {mode!r}", f"use one of {', '.join(_MODES)}")
    if x.ndim != 4:
        raise problem(TypeError, f"images2neibs takes a tensor of 4 axes, got a {x.type}")
    numbers = [*sizes_in(neib_shape, 2), *sizes_in(neib_shape if neib_step is None else neib_step, 2)]
    return apply(_images2neibs, [x, *numbers], x.dtype, [False, False], mode=mode)


def _neibs2images(patches: Value, *numbers: Value, mode: str) -> Value:
    height, width = (g.fixed(size_from(each)) for each in numbers[:2])
    g.require(min(height, width) > 0, f"a patch cannot be {[height, width]}")
    *leading, rows, columns = map(size_from, numbers[2:])
    grid = g.reshape(patches, [*leading, rows // height, columns // width, height, width])
    covered = [rows, columns] if mode == "valid" else [rows // height * height, columns // width * width]
    images = g.reshape(g.transpose(grid, [0, 1, 2, 4, 3, 5]), [*leading, *covered])
    return g.pad(images, [(0, rows - covered[0]), (0, columns - covered[1])])


def neibs2images(neibs: Any, neib_shape: Any, original_shape: Any, mode: str = "valid") -> TensorVariable:
    """For patches that do not overlap."""
    if mode not in ("valid", "ignore_borders"):
        raise problem(NotImplementedError, f"neibs2images has no mode {mode!r}", "use valid or ignore_borders")
    inputs = [as_tensor_variable(neibs), *sizes_in(neib_shape, 2), *sizes_in(original_shape, 4)]
    return apply(_neibs2images, inputs, inputs[0].dtype, [False] * 4, mode=mode)
