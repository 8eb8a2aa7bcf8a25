"""Finding images that are like another."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from headrace.errors import user_line
from headrace.fluid import Variable, layers
from headrace.models.classes import class_loss
from headrace.models.recipe import Metrics, Models, Outputs
from headrace.models.search import Searches
from headrace.models.settings import About
from headrace.models.vision.image_models import Depth, ImageModel, Labelled
from headrace.runtime.scope import Array

_SHARPNESS = 16.0
_NEIGHBOURS = 10


@dataclass
class ImageSearch(ImageModel, Searches[Labelled]):
    name = "image-search"
    summary = "Finds images like a given one, by the features of a ResNet or MobileNet"

    backbone: Annotated[Literal["resnet", "mobilenet"], About("the network")] = "resnet"
    depth: Depth = 0

    def __post_init__(self) -> None:
        if self.freeze:
            raise user_line().error("--freeze would leave nothing to train", "use --epochs 0")
        if self.depth and self.backbone != "resnet":
            raise user_line().error("--depth is only for a ResNet")

    def backbone_settings(self) -> dict[str, Any]:
        return {"kind": self.backbone} | ({"depth": self.depth} if self.backbone == "resnet" else {})

    def outputs(self) -> Outputs:
        return {"vector": layers.l2_normalize(self.features(), 1)}

    def loss(self) -> Variable:
        """Each image should be nearest, by cosine, to a direction that stands for its class."""
        vector = self.outputs()["vector"]
        directions = layers.create_parameter([vector.shape[1], len(self.classes)], "float32", "directions")
        return class_loss(layers.matmul(vector, layers.l2_normalize(directions, 0), alpha=_SHARPNESS))

    def name_of(self, example: Labelled) -> str:
        return str(example.picture.path.absolute())

    def documents(self, examples: Sequence[Labelled]) -> list[Labelled]:
        return list(examples)

    def read_corpus(self, path: Path) -> list[Labelled]:
        return self.inputs(path)

    def rescored(self, models: Models, queries: Array, candidates: Array, cosines: Array) -> Array:
        """Query expansion: the query is joined by its nearest neighbours, the closer the more."""
        weights = np.maximum(cosines[:, :_NEIGHBOURS], 0) ** 3
        wider = queries + np.einsum("qn,qnw->qw", weights, candidates[:, :_NEIGHBOURS])
        wider /= np.maximum(np.linalg.norm(wider, axis=1, keepdims=True), 1e-12)
        return (cosines + np.einsum("qw,qnw->qn", wider, candidates)) / 2

    def evaluate(self, models: Models, examples: Sequence[Labelled]) -> Metrics:
        """Each image searches the others, for one of its class."""
        index, labels = self.index_of(models, examples), [example.label for example in examples]
        return self.recalls(models, index, index.vectors, labels, [{label} for label in labels])
