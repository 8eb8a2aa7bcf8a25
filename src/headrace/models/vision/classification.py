"""Image classifiers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from headrace.errors import Origin
from headrace.fluid import ParamAttr, Variable, layers
from headrace.models.classes import check_labels, class_loss, class_metrics, likeliest
from headrace.models.recipe import Answer, Metrics, Models, Outputs
from headrace.models.vision.image_models import Depth, ImageModel, Labelled

_NEW_LAYERS_HASTE = 20
"""In fine-tuning, the last layer has all to learn, and the others little."""


@dataclass
class _Classifier(ImageModel):
    default_top = 1

    def check(self, examples: Sequence[Labelled], origin: Origin) -> None:
        check_labels((example.label for example in examples), self.classes, origin)

    def logits(self, features: Variable) -> Variable:
        haste = _NEW_LAYERS_HASTE if self.pretrained and not self.freeze else 1
        weight, bias = (ParamAttr(name, learning_rate=haste) for name in ("fc.weight", "fc.bias"))
        return layers.fc(features, len(self.classes), param_attr=weight, bias_attr=bias)

    def loss(self) -> Variable:
        return class_loss(self.logits(self.features()))

    def outputs(self) -> Outputs:
        logits = self.logits(features := self.features())
        return {"probabilities": layers.softmax(logits), "logits": logits, "features": features}

    def evaluate(self, models: Models, examples: Sequence[Labelled]) -> Metrics:
        labels = [example.label for example in examples]
        return class_metrics(self.results(models, examples, "probabilities"), self.classes, labels)

    def predict(self, models: Models, examples: Sequence[Labelled], top: int) -> Iterable[Answer]:
        names = (str(example.picture.path) for example in examples)
        return likeliest(names, self.results(models, examples, "probabilities"), self.classes, top)


@dataclass
class ResNet(_Classifier):
    name = "resnet"
    summary = "Classifies images with a residual network, from scratch or from pretrained weights"

    depth: Depth = 0

    def backbone_settings(self) -> dict[str, Any]:
        return {"kind": "resnet", "depth": self.depth}


@dataclass
class MobileNet(_Classifier):
    name = "mobilenet"
    summary = "Classifies images with depthwise convolutions, for small devices"

    def backbone_settings(self) -> dict[str, Any]:
        return {"kind": "mobilenet"}
