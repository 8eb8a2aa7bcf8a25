"""What the models that learn from a folder for each class share: their data, their backbone and its first weights."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from headrace import fluid
from headrace.errors import Origin, user_line
from headrace.fluid import Variable, layers
from headrace.models.data.images import Picture, image_files, is_hidden, kept_side, read_pictures, usual_side
from headrace.models.recipe import Feed, Random, Recipe
from headrace.models.settings import About, flag_of
from headrace.models.vision import backbones
from headrace.models.vision.pretrained import Pretrained, find_pretrained
from headrace.runtime.scope import Array

Depth = Annotated[
    Literal[0, 8, 14, 18, 20, 32, 34, 50, 56, 101, 152], About("of a ResNet. 0 means 14 for small images, and else 18")
]

_LARGEST_DEFAULT_SIDE = 224


class Labelled(NamedTuple):
    picture: Picture
    label: str = ""


@dataclass
class ImageModel(Recipe[Labelled]):
    reads = "a folder of images for each class"

    epochs: Annotated[int, About("passes over the training data. 0 keeps pretrained weights as they are", 0)] = 10
    learning_rate: float = 0.005
    size: Annotated[int, About("the side to which images are scaled. 0 means their own, up to 224", 0, 4097)] = 0
    width: Annotated[int, About("channels of the first layer. 0 means the usual, or 16 for small images", 0)] = 0
    pretrained: Annotated[str, About("a name such as timm/resnet50.a1_in1k, a folder with its files, or a run")] = ""
    freeze: Annotated[bool, About("train only the last layer")] = False
    crop: Annotated[float, About("the most of an image's area that training cuts off", below=1)] = 0.2
    flip: Annotated[bool, About("mirror half of the training images")] = True

    classes: list[str] = field(init=False)
    network: dict[str, Any] = field(init=False)
    side: int = field(init=False)
    middle: float = field(init=False)
    """The share of an image's shorter side that is looked at."""
    mean: list[float] = field(init=False)
    deviation: list[float] = field(init=False)

    @classmethod
    def defaults_for(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        is_fine_tuning = given.get("pretrained") and not given.get("freeze")
        return {"learning_rate": 0.002, "batch_size": 16} if is_fine_tuning else {}

    @abstractmethod
    def backbone_settings(self) -> dict[str, Any]:
        """Its `kind`, and for a ResNet its `depth`."""

    def read(self, path: Path) -> list[Labelled]:
        folders = (
            sorted(each for each in path.iterdir() if each.is_dir() and not is_hidden(each)) if path.is_dir() else []
        )
        if not folders:
            raise Origin(str(path)).error(f"{self.name} reads {self.reads}, and here there is none")
        labels = {file: folder.name for folder in folders for file in image_files(folder)}
        return [Labelled(each, labels[each.path]) for each in read_pictures(list(labels), kept_side(self.size))]

    def inputs(self, given: Path | str) -> list[Labelled]:
        return [Labelled(each) for each in read_pictures(image_files(given), kept_side(self.size))]

    def fit(self, examples: Sequence[Labelled]) -> None:
        asked = self.backbone_settings() | {"width": self.width}
        if self.pretrained:
            vars(self).update(self._start.learned)
            for name, value in asked.items():
                if value and value != self.network.get(name):
                    flag = "the network" if name == "kind" else flag_of(name)
                    raise user_line().error(f"{flag} is {value}, but {self.pretrained} has {self.network.get(name)}")
            self.side = self.size or self.side
        elif self.freeze or not self.epochs:
            raise user_line().error(f"{'--freeze' if self.freeze else '--epochs 0'} needs --pretrained")
        else:
            self.side = self.size or usual_side([each.picture for each in examples], _LARGEST_DEFAULT_SIDE)
            self.middle, self.mean, self.deviation = 1.0, [0.5], [0.25]
            is_small, is_resnet = self.side <= backbones.SMALL_SIDE, asked["kind"] == "resnet"
            usual = {"depth": 14, "width": 16} if is_small else {"depth": 18, "width": 64 if is_resnet else 32}
            self.network = {name: value or usual[name] for name, value in asked.items()} | {"is_small": is_small}
        if self.epochs:
            self.classes = sorted({example.label for example in examples})
            if len(self.classes) < 2:
                raise user_line().error(f"training needs two classes or more, but has only {self.classes}")

    def first_weights(self) -> Mapping[str, Array]:
        """The last layer starts afresh, unless the classes are the same."""
        if not self.pretrained:
            return {}
        found, has_same_classes = self._start.weights(), self.classes == self._start.learned["classes"]
        weights = {}
        for name, var in fluid.default_main_program().global_block().vars.items():
            is_backbone = name.startswith(("conv1.", "bn1.", "layer")) and name.endswith(_PARAMETER_ENDS)
            if is_backbone or (name in ("fc.weight", "fc.bias") and has_same_classes and name in found):
                if name not in found or found[name].shape != tuple(var.shape):
                    raise Origin(self.pretrained).error(f"there is no weight {name} of the shape {list(var.shape)}")
                weights[name] = found[name]
        return weights

    def features(self) -> Variable:
        x = backbones.normalized(
            fluid.data("image", [None, self.side, self.side, 3], "uint8"), self.mean, self.deviation
        )
        shape = dict(self.network)
        x = (backbones.resnet if shape.pop("kind") == "resnet" else backbones.mobilenet)(x, **shape)
        features = layers.reduce_mean(x, [2, 3])
        if self.freeze:
            features.stop_gradient = True
            for op in (op for op in features.block.ops if op.type == "batch_norm"):
                op._set_attr("use_global_stats", True)
        return features

    def feed(self, examples: Sequence[Labelled]) -> Feed:
        return {"image": np.stack([self._cut(example.picture, self.middle, 0.5, 0.5) for example in examples])}

    def training_feed(self, examples: Sequence[Labelled], random: Random) -> Feed:
        images = []
        for example, (lost, across, down, toss) in zip(examples, random.random((len(examples), 4))):
            image = self._cut(example.picture, (1 - lost * self.crop) ** 0.5, across, down)
            images.append(image[:, ::-1] if self.flip and toss < 0.5 else image)
        labels = [[self._numbers[example.label]] for example in examples]
        return {"image": np.stack(images), "label": np.array(labels, "int64")}

    def _cut(self, picture: Picture, share: float, across: float, down: float) -> Array:
        image = picture.image()
        side = min(image.size) * share
        left, top = (image.width - side) * across, (image.height - side) * down
        box = (left, top, min(left + side, image.width), min(top + side, image.height))
        return np.asarray(image.resize((self.side, self.side), box=box))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {label: number for number, label in enumerate(self.classes)}

    @cached_property
    def _start(self) -> Pretrained:
        return find_pretrained(self.pretrained)


_PARAMETER_ENDS = (".weight", ".bias", ".running_mean", ".running_var")
