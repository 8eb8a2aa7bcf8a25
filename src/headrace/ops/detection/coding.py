"""Boxes measured against each other: their overlaps, and the deltas that lead from one to another."""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Floats
from headrace.ops.define import operator
from headrace.ops.detection.boxes import decode, encode, pairwise_overlaps, require_boxes
from headrace.ops.detection.examples import some_boxes
from headrace.ops.samples import Sample, exactly, floats, ragged
from headrace.ops.spans import tensor
from headrace.ops.values import Held, Ragged, cut_like

_PRIORS, _TARGETS, _VARIANCES = some_boxes(7), some_boxes(5, seed=1), floats(7, 4, low=0.1, high=0.3)
_DECODE = "decode_center_size"
_POINT = exactly([[1, 1, 1, 1]])
_MAP_STRIDE = 4
"""Pixels for each cell of the geometry map in the EAST text detector."""


@operator(
    "X Y -> Out",
    samples=[
        Sample(ragged([2, 0, 3], _TARGETS), _PRIORS),
        Sample(_TARGETS * 9, _PRIORS * 9, box_normalized=False),
        Sample(_POINT, _POINT).against(lambda *_: exactly([[0]])),
    ],
    rejects=[(Sample(floats(3, 5), _PRIORS), "X needs floats with 2 axes, and 4 coordinates")],
)
def iou_similarity(x: Value, y: Value, *, box_normalized: bool = True) -> Value:
    require_boxes(x, 2, "X")
    require_boxes(y, 2, "Y")
    return pairwise_overlaps(x, y, not box_normalized)


def _scales(priors: Value, variances: Value | None, variance: Floats) -> Value:
    """What the deltas from each prior are divided by."""
    g.require(variances is None or not variance, "takes the variances as a tensor or as numbers, not as both")
    scales = g.constant(variance or [1] * 4, priors.dtype) if variances is None else variances
    fits = g.shapes_equal(scales.shape, priors.shape[-max(scales.rank, 1) :])
    g.require(fits, f"needs 4 variances, or 4 for each of the priors {priors}; got {scales}")
    return g.broadcast(scales, priors.shape)


@operator(
    "PriorBox PriorBoxVar? TargetBox -> OutputBox",
    samples=[
        Sample(_PRIORS, _VARIANCES, ragged([2, 0, 3], _TARGETS)),
        Sample(_PRIORS * 9, None, _TARGETS * 9, box_normalized=False, variance=(0.1, 0.2, 0.3, 0.4)),
        Sample(_PRIORS, None, _TARGETS[:, ::-1].copy()),
        Sample(_PRIORS, _VARIANCES, ragged([1, 1], floats(2, 7, 4)), code_type=_DECODE),
        Sample(
            ragged([3, 4], _PRIORS * 9), _VARIANCES, floats(7, 2, 4), code_type=_DECODE, box_normalized=False, axis=1
        ),
        Sample(_PRIORS, None, floats(2, 7, 4), code_type=_DECODE, variance=(0.1, 0.2, 0.3, 0.4)),
    ],
    rejects=[
        (Sample(_PRIORS, None, _TARGETS, code_type="corner"), "code_type must be"),
        (Sample(_PRIORS, floats(3, 4), _TARGETS), "needs 4 variances"),
        (Sample(_PRIORS, None, floats(2, 6, 4), code_type=_DECODE), "needs a prior for each of the 6"),
        (Sample(_PRIORS, None, floats(2, 7, 4), code_type=_DECODE, axis=2), "axis must be 0 or 1"),
    ],
)
def box_coder(
    prior_boxes: Value | Ragged,
    variances: Value | None,
    target_boxes: Value | Ragged,
    *,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    variance: Floats = (),
) -> Held | None:
    """Encodes each target against each prior. In decoding, the same priors serve all along `axis` of the deltas."""
    g.require(code_type in ("encode_center_size", _DECODE), f"code_type must be encode_center_size or {_DECODE}")
    g.require(axis in (0, 1), f"axis must be 0 or 1, got {axis}")
    priors, targets, pixels = tensor(prior_boxes), tensor(target_boxes), not box_normalized
    require_boxes(priors, 2, "PriorBox")
    require_boxes(targets, 3 if code_type == _DECODE else 2, "TargetBox")
    scales = _scales(priors, variances, variance)
    if code_type != _DECODE:
        # Fluid's centre of a target leaves out the extra pixel, though its size has it.
        shifted = targets - 0.5 if pixels else targets
        return cut_like(encode(g.reshape(shifted, (targets.shape[0], 1, 4)), priors, pixels) / scales, target_boxes)
    count, deltas = priors.shape[0], targets.shape[1 - axis]
    g.require(g.sizes_equal(count, deltas), f"needs a prior for each of the {deltas} deltas, got {priors}")
    priors, scales = (g.reshape(each, (count, 1, 4) if axis else (count, 4)) for each in (priors, scales))
    boxes = decode(targets * scales, priors, pixels)
    return cut_like(g.reshape(boxes, (count, *boxes.shape[1:])), prior_boxes) if axis else cut_like(boxes, target_boxes)


@operator(
    "Input -> Output",
    lod_from="",
    samples=[Sample(floats(2, 4, 3, 5))],
    rejects=[(Sample(floats(2, 3, 3, 5)), "an even number of channels")],
)
def polygon_box_transform(x: Value) -> Value:
    """From each cell's distances to some corners, in channels (x1, y1, x2, ...), to where those corners are."""
    fits = x.rank == 4 and g.sizes_equal(x.shape[1] % 2, 0)
    g.require(fits, f"needs NCHW offsets with an even number of channels, got {x}")
    cells = g.where(g.equal(g.fmod(g.iota(x.shape, 1), 2), 0), g.iota(x.shape, 3), g.iota(x.shape, 2))
    return g.cast(cells * _MAP_STRIDE, x.dtype) - x
