"""Prior boxes, and the convolutions that predict from them."""

from collections.abc import Sequence
from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import listed, without_gradient
from headrace.fluid.layers.convolution import conv2d
from headrace.fluid.layers.shapes import concat, flatten, reshape, transpose

__all__ = ["density_prior_box", "multi_box_head", "prior_box"]

Numbers = float | Sequence[float]


def _priors(
    op_type: str, name: str | None, features: Variable, image: Variable, steps: Sequence[float], **attrs: Any
) -> tuple[Variable, Variable]:
    if len(listed(steps)) != 2:
        raise user_line().error(f"{op_type}: steps must hold a width and a height, got {steps!r}")
    inputs, attrs = {"Input": features, "Image": image}, attrs | {"step_w": steps[0], "step_h": steps[1]}
    boxes, variances = LayerHelper(op_type, name=name).emit(op_type, inputs, ["Boxes", "Variances"], **attrs)
    return without_gradient(boxes), without_gradient(variances)


def prior_box(
    input: Variable,
    image: Variable,
    min_sizes: Numbers,
    max_sizes: Numbers | None = None,
    aspect_ratios: Numbers = [1.0],  # noqa: B006
    variance: Sequence[float] = [0.1, 0.1, 0.2, 0.2],
    flip: bool = False,
    clip: bool = False,
    steps: Sequence[float] = [0.0, 0.0],
    offset: float = 0.5,
    name: str | None = None,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Variable, Variable]:
    """Boxes and their variances, both `[height, width, boxes, 4]`. A step of 0 spreads the cells over the image."""
    larger = [] if max_sizes is None else listed(max_sizes)
    return _priors(
        "prior_box",
        name,
        input,
        image,
        steps,
        min_sizes=listed(min_sizes),
        max_sizes=larger if larger and larger[0] > 0 else None,
        aspect_ratios=listed(aspect_ratios),
        variances=variance,
        flip=flip,
        clip=clip,
        offset=offset,
        min_max_aspect_ratios_order=min_max_aspect_ratios_order,
    )


def density_prior_box(
    input: Variable,
    image: Variable,
    densities: Sequence[int] | None = None,
    fixed_sizes: Sequence[float] | None = None,
    fixed_ratios: Sequence[float] | None = None,
    variance: Sequence[float] = [0.1, 0.1, 0.2, 0.2],
    clip: bool = False,
    steps: Sequence[float] = [0.0, 0.0],
    offset: float = 0.5,
    flatten_to_2d: bool = False,
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """Like `prior_box`, with each size and ratio at `density * density` places in a cell."""
    return _priors(
        "density_prior_box",
        name,
        input,
        image,
        steps,
        densities=densities,
        fixed_sizes=fixed_sizes,
        fixed_ratios=fixed_ratios,
        variances=variance,
        clip=clip,
        offset=offset,
        flatten_to_2d=flatten_to_2d,
    )


def _size_ladder(maps: int, base_size: float, low: int | None, high: int | None) -> tuple[list[float], list[float]]:
    """The first map takes 10% to 20% of `base_size`. The others climb from `low` per cent in whole steps."""
    if maps < 3 or low is None or high is None or high - low < maps - 2:
        wanted = "min_sizes and max_sizes, or else three inputs or more and a min_ratio well below max_ratio"
        raise user_line().error(f"multi_box_head needs {wanted}")
    rungs = [low + (high - low) // (maps - 2) * number for number in range(maps)]
    return [base_size * each / 100 for each in (10, *rungs[:-1])], [base_size * each / 100 for each in (20, *rungs[1:])]


def _for_each_map(maps: int, name: str, given: Sequence[Any] | None, default: Any) -> list[Any]:
    if given is None:
        return [default] * maps
    # Fluid lets the lists of sizes be too long.
    if len(entries := listed(given)) < maps or (len(entries) > maps and not name.endswith("sizes")):
        raise user_line().error(f"multi_box_head: {name} needs an entry for each of the {maps} inputs, got {given!r}")
    return entries


def multi_box_head(
    inputs: Sequence[Variable],
    image: Variable,
    base_size: float,
    num_classes: int,
    aspect_ratios: Sequence[Numbers] | None,
    min_ratio: int | None = None,
    max_ratio: int | None = None,
    min_sizes: Sequence[Numbers] | None = None,
    max_sizes: Sequence[Numbers] | None = None,
    steps: Sequence[float] | None = None,
    step_w: Sequence[float] | None = None,
    step_h: Sequence[float] | None = None,
    offset: float = 0.5,
    variance: Sequence[float] = [0.1, 0.1, 0.2, 0.2],
    flip: bool = True,
    clip: bool = False,
    kernel_size: int = 1,
    pad: int = 0,
    stride: int = 1,
    name: str | None = None,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Variable, Variable, Variable, Variable]:
    """SSD's head: deltas `[images, priors, 4]`, logits `[images, priors, num_classes]`, the priors and their variances.

    As in Fluid, with one input the predictions are a row for each image, and the priors are as `prior_box` gives them.
    `name` has no effect.
    """
    if not isinstance(inputs, list | tuple) or not inputs:
        raise user_line().error(f"multi_box_head takes a list of feature maps as inputs, got {type(inputs).__name__}")
    maps = len(inputs)
    if min_sizes is None:
        min_sizes, ladder = _size_ladder(maps, base_size, min_ratio, max_ratio)
        max_sizes = ladder if max_sizes is None else max_sizes
    settings = zip(
        inputs,
        _for_each_map(maps, "min_sizes", min_sizes, None),
        _for_each_map(maps, "max_sizes", max_sizes, None),
        _for_each_map(maps, "aspect_ratios", aspect_ratios, []),
        _for_each_map(maps, *(("step_w", step_w) if steps is None else ("steps", steps)), 0),
        _for_each_map(maps, "step_h", step_h if steps is None else steps, 0),
    )

    def predict(features: Variable, channels: int) -> Variable:
        return flatten(transpose(conv2d(features, channels, kernel_size, stride, pad), [0, 2, 3, 1]))

    heads = []
    for features, small, large, ratios, *step in settings:
        boxes, variances = prior_box(
            features, image, small, large, ratios, variance, flip, clip, step, offset, None, min_max_aspect_ratios_order
        )
        count = boxes.shape[2]
        heads.append((predict(features, count * 4), predict(features, count * num_classes), boxes, variances))
    if maps == 1:
        return heads[0]
    rows = [[flatten(each, 3) for each in head[2:]] for head in heads]
    boxes, variances = (without_gradient(concat(parts)) for parts in zip(*rows))
    deltas, logits = (reshape(concat(parts, 1), [0, -1, width]) for parts, width in zip(zip(*heads), (4, num_classes)))
    return deltas, logits, boxes, variances
