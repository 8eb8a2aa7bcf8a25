"""Loss layers. Each gives a top with no axes."""

import math

import numpy as np

from headrace.caffe.definitions import LayerEmitter, layer_type
from headrace.caffe.emitting import Tensor
from headrace.caffe.layer_types.normalization import softened_root
from headrace.graph import require
from headrace.program.caffe.blobs import read_blob
from headrace.program.caffe.schema import Message, enum_name

_NO_LABEL = -(2**31)
_WORST_SOFTMAX_LOSS = -math.log(np.finfo("float32").tiny)
_LEAST_PROBABILITY = 1e-20


class Predictions:
    """A row of scores for each label. An ignored label counts as class 0, with the weight 0."""

    def __init__(self, x: Tensor, labels: Tensor, axis: int, given: Message | None = None) -> None:
        self.axis = axis = x.axis(axis)
        count = math.prod(x.shape) // max(x.shape[axis], 1)
        found = f"{x.name} {list(x.shape)} has {count} predictions, but {labels.name} is {list(labels.shape)}"
        require(math.prod(labels.shape) == count, f"needs one label for each prediction: {found}")
        order = [*(other for other in range(x.rank) if other != axis), axis]
        self.rows = x.transpose(order).then("flatten2", axis=x.rank - 1)
        self.labels = labels.reshape(-1, 1).with_gradient_of(None)
        self.weights = counted(self.labels, given)
        self.classes = (self.labels * self.weights).to_index()

    def of_label(self, rows: Tensor) -> Tensor:
        return rows.then("index_sample", self.classes)

    def log_probabilities(self) -> Tensor:
        shifted = self.rows - self.rows.then("reduce_max", dim=[1], keep_dim=True).with_gradient_of(None)
        return shifted - shifted.then("exp").sum([1], keep=True).then("log")


def counted(labels: Tensor, given: Message | None) -> Tensor:
    """0 for each label that is ignored, and 1 for any other."""
    if given is None or not given.HasField("ignore_label"):
        return labels.then("fill_any_like", value=1.0)
    return labels.to_index().to_float().test("not_equal", given.ignore_label)


def _normalized(layer: LayerEmitter, terms: Tensor, weights: Tensor, batch: Tensor, default: str = "VALID") -> Tensor:
    given, total = layer.spec.loss_param, (terms * weights).sum()
    mode = ("VALID" if given.normalize else "BATCH_SIZE") if given.HasField("normalize") else default
    mode = enum_name(given, "normalization") if given.HasField("normalization") else mode
    if mode != "NONE":
        total /= (weights.count() if mode == "FULL" else weights.sum() if mode == "VALID" else batch).at_least(1)
    return total.reshape()


def _for_each_item(terms: Tensor, x: Tensor) -> Tensor:
    return (terms.sum() / x.count(0, 1)).reshape()


def _like(target: Tensor, x: Tensor) -> Tensor:
    fits = target.shape[:1] == x.shape[:1] and math.prod(target.shape) == math.prod(x.shape)
    require(fits, f"{x.name} {list(x.shape)} and {target.name} {list(target.shape)} must have items of one size")
    return target.reshape_to(*x.sizes())


def _with_probabilities(layer: LayerEmitter, loss: Tensor, x: Tensor, axis: int) -> list[Tensor]:
    return [loss] if len(layer.spec.top) < 2 else [loss, x.then("softmax", axis=axis).with_gradient_of(None)]


@layer_type("SoftmaxWithLoss", bottoms=2, tops=(1, 2), is_loss=True)
def softmax_loss(layer: LayerEmitter, x: Tensor, labels: Tensor) -> list[Tensor]:
    found = Predictions(x, labels, layer.spec.softmax_param.axis, layer.spec.loss_param)
    # Caffe caps the loss, at another value than Fluid's operator does, and does not cap its gradient.
    _, fluids = layer.outputs("softmax_with_cross_entropy", found.rows, found.classes, ignore_index=_NO_LABEL)
    terms = (0 - found.of_label(found.log_probabilities())).at_most(_WORST_SOFTMAX_LOSS).with_gradient_of(fluids)
    return _with_probabilities(layer, _normalized(layer, terms, found.weights, x.count(0, found.axis)), x, found.axis)


@layer_type("InfogainLoss", bottoms=(2, 3), tops=(1, 2), is_loss=True)
def infogain_loss(layer: LayerEmitter, x: Tensor, labels: Tensor, gains: Tensor | None = None) -> list[Tensor]:
    given = layer.spec.infogain_loss_param
    found = Predictions(x, labels, given.axis, layer.spec.loss_param)
    require(gains is not None or given.HasField("source"), "needs a third bottom, or a source for its matrix")
    gains, classes = gains or layer.constant(read_blob(given.source)), layer.fixed(x)[found.axis]
    require(math.prod(gains.shape) == classes**2, f"needs a {classes} by {classes} matrix, got {list(gains.shape)}")
    logs = found.log_probabilities()
    logs = logs.at_least(math.log(_LEAST_PROBABILITY)).with_gradient_of(logs)
    terms = gains.reshape(classes, classes).with_gradient_of(None).then("gather", found.classes) * logs
    loss = _normalized(layer, 0 - terms.sum([1], keep=True), found.weights, x.count(0, found.axis))
    return _with_probabilities(layer, loss, x, found.axis)


@layer_type("MultinomialLogisticLoss", bottoms=2, is_loss=True)
def multinomial_loss(layer: LayerEmitter, x: Tensor, labels: Tensor) -> Tensor:
    found = Predictions(x.reshape(0, -1), labels, 1)
    chances = found.of_label(found.rows)
    return _for_each_item(0 - chances.at_least(_LEAST_PROBABILITY).with_gradient_of(chances).then("log"), x)


@layer_type("SigmoidCrossEntropyLoss", bottoms=2, is_loss=True)
def sigmoid_loss(layer: LayerEmitter, x: Tensor, targets: Tensor) -> Tensor:
    targets = _like(targets, x).with_gradient_of(None)
    terms = x.then("sigmoid_cross_entropy_with_logits", targets, ignore_index=_NO_LABEL)
    return _normalized(layer, terms, counted(targets, layer.spec.loss_param), x.count(0, 1), "BATCH_SIZE")


@layer_type("EuclideanLoss", bottoms=2, is_loss=True)
def euclidean_loss(layer: LayerEmitter, x: Tensor, y: Tensor) -> Tensor:
    return _for_each_item((x - _like(y, x)).then("square") * 0.5, x)


@layer_type("SmoothL1Loss", bottoms=(2, 4), is_loss=True)
def smooth_l1_loss(layer: LayerEmitter, x: Tensor, y: Tensor, *weights: Tensor) -> Tensor:
    """The R-CNNs'. A third bottom weighs the differences, and a fourth their losses."""
    steepness = layer.spec.smooth_l1_loss_param.sigma**2
    require(0 < steepness < math.inf, f"sigma must be finite and not 0, got {layer.spec.smooth_l1_loss_param.sigma:g}")
    given: list[Tensor | float] = [_like(each, x).with_gradient_of(None) for each in weights]
    inside, outside, *_ = [*given, 1.0, 1.0]
    distance = ((x - _like(y, x)) * inside).then("abs")
    near = distance.at_most(1 / steepness)
    return _for_each_item(near * steepness * (distance - near * 0.5) * outside, x)


@layer_type("HingeLoss", bottoms=2, is_loss=True)
def hinge_loss(layer: LayerEmitter, x: Tensor, labels: Tensor) -> Tensor:
    found = Predictions(x.reshape(0, -1), labels, 1)
    signs = found.classes.reshape(-1).then("one_hot_v2", *found.rows.sizes(1)).affine(-2, 1)
    margins = (found.rows * signs + 1).then("relu")
    return _for_each_item(margins if enum_name(layer.spec.hinge_loss_param, "norm") == "L1" else margins * margins, x)


@layer_type("ContrastiveLoss", bottoms=3, is_loss=True)
def contrastive_loss(layer: LayerEmitter, x: Tensor, y: Tensor, labels: Tensor) -> Tensor:
    given = layer.spec.contrastive_loss_param
    squared = (x - _like(y, x)).then("square").reshape(0, -1).sum([1], keep=True)
    is_similar = _like(labels, squared).to_index().to_float().test("not_equal", 0)
    shortfall = (given.margin - (squared if given.legacy_version else softened_root(squared, 1e-4))).then("relu")
    apart = shortfall if given.legacy_version else shortfall.then("square")
    return _for_each_item((is_similar * squared + (1 - is_similar) * apart) * 0.5, x)
