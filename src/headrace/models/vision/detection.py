"""Single-shot detectors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np

from headrace import fluid
from headrace.errors import Origin, user_line
from headrace.fluid import Variable, layers
from headrace.models.classes import check_labels
from headrace.models.data.batches import sequences
from headrace.models.data.boxes import Scene, read_scenes
from headrace.models.data.images import image_files, kept_side, read_pictures, usual_side
from headrace.models.metrics import mean_average_precision
from headrace.models.recipe import Answer, Feed, Metrics, Models, Outputs, Random, Recipe
from headrace.models.settings import About
from headrace.models.vision.backbones import conv_bn, normalized, residual_block
from headrace.runtime.scope import Array

_LARGEST_DEFAULT_SIDE, _SMALLEST_SIDE = 320, 32
_MOST_BOXES = 100
_ZOOM = 1.3


@dataclass
class SSD(Recipe[Scene]):
    name = "ssd"
    summary = "Finds objects and their boxes, with a single-shot detector"
    reads = "Pascal VOC's folders, or COCO's JSON file and its images"
    default_top = _MOST_BOXES
    aspect_ratios: ClassVar[list[float]] = [2.0]
    finest_stride: ClassVar[int] = 8

    batch_size: int = 32
    learning_rate: float = 0.005
    size: Annotated[int, About("the side to which images are scaled. 0 means their own, up to 320", 0, 4097)] = 0
    width: Annotated[int, About("channels of the first layer")] = 16
    flip: Annotated[bool, About("mirror half of the training images")] = True
    threshold: Annotated[float, About("the least score of a box that `predict` gives", below=1)] = 0.5

    classes: list[str] = field(init=False)
    side: int = field(init=False)

    def read(self, path: Path) -> list[Scene]:
        return read_scenes(path, kept_side(self.size))

    def inputs(self, given: Path | str) -> list[Scene]:
        return [Scene(picture) for picture in read_pictures(image_files(given), kept_side(self.size))]

    def fit(self, examples: Sequence[Scene]) -> None:
        self.classes = sorted({thing.label for scene in examples for thing in scene.things})
        if not self.classes:
            raise user_line().error("no training image has a box")
        if 0 < self.size < _SMALLEST_SIDE:
            raise user_line().error(f"--size must be 0 or at least {_SMALLEST_SIDE}, got {self.size}")
        usual = usual_side([scene.picture for scene in examples], _LARGEST_DEFAULT_SIDE)
        self.side = self.size or max(usual, _SMALLEST_SIDE)

    def check(self, examples: Sequence[Scene], origin: Origin) -> None:
        check_labels((thing.label for scene in examples for thing in scene.things), self.classes, origin)

    def heads(self) -> Sequence[Variable]:
        """The priors' deltas and logits, the priors, and their variances. Class 0 is the background."""
        image = normalized(fluid.data("image", [None, self.side, self.side, 3], "uint8"))
        x, maps = conv_bn(image, "{}1", self.width, stride=2), {}
        for level in range(2, max(self.side // 3, 16).bit_length()):
            x = residual_block(x, f"layer{level}.0", self.width << min(level - 1, 3), stride=2)
            if 8 <= (stride := 2**level) <= 16:
                x = residual_block(x, f"layer{level}.1", x.shape[1])
            if stride >= self.finest_stride:
                maps[stride] = x
        return layers.multi_box_head(
            list(maps.values()),
            image,
            self.side,
            len(self.classes) + 1,
            [self.aspect_ratios] * len(maps),
            min_sizes=[2.0 * stride for stride in maps],
            max_sizes=[4.0 * stride for stride in maps],
            kernel_size=3,
            pad=1,
        )

    def loss(self) -> Variable:
        deltas, logits, priors, variances = self.heads()
        boxes, labels = fluid.data("boxes", [None, 4], lod_level=1), fluid.data("labels", [None, 1], "int32", 1)
        losses = layers.ssd_loss(deltas, logits, boxes, labels, priors, variances, normalize=False)
        return layers.mean(losses) / 10  # by images, since a batch may have no objects to divide by

    def outputs(self) -> Outputs:
        found, _ = layers.detection_output(*self.heads(), nms_threshold=0.45, keep_top_k=_MOST_BOXES, return_index=True)  # type: ignore[arg-type, misc]
        return {"detections": found}

    def feed(self, examples: Sequence[Scene]) -> Feed:
        images = (scene.picture.image().resize((self.side, self.side)) for scene in examples)
        return {"image": np.stack(list(map(np.asarray, images)))}

    def training_feed(self, examples: Sequence[Scene], random: Random) -> Feed:
        images, truths = zip(*(self._varied(scene, random) for scene in examples))
        boxes, labels = [truth[:, 2:] for truth in truths], [truth[:, :1] + 1 for truth in truths]
        return {
            "image": np.stack(images),
            "boxes": sequences(boxes, "float32", 4),
            "labels": sequences(labels, "int32"),
        }

    def evaluate(self, models: Models, examples: Sequence[Scene]) -> Metrics:
        truths = [self._truth(scene) for scene in examples]
        if not any(map(len, truths)):
            return {"mAP": None}
        return {"mAP": mean_average_precision(self._found(models, examples), truths, len(self.classes) + 1)}

    def predict(self, models: Models, examples: Sequence[Scene], top: int) -> Iterable[Answer]:
        if top > _MOST_BOXES:
            raise user_line().error(f"--top is {top}, but the model keeps {_MOST_BOXES} boxes")
        for scene, found in zip(examples, self._found(models, examples)):
            for label, score, *box in found[found[:, 1] >= self.threshold][:top].tolist():
                pixels = [round(share * side, 1) for share, side in zip(box, scene.picture.size * 2)]
                yield {
                    "input": str(scene.picture.path),
                    "label": self.classes[int(label)],
                    "score": score,
                    "box": pixels,
                }

    def _found(self, models: Models, examples: Sequence[Scene]) -> list[Array]:
        """Rows of (class, score, box), the best first."""
        found = (rows[np.argsort(-rows[:, 1], kind="stable")] for rows in self.results(models, examples, "detections"))
        return [np.column_stack([rows[:, 0] - 1, rows[:, 1], rows[:, 2:].clip(0, 1)]) for rows in found]

    def _truth(self, scene: Scene) -> Array:
        """Rows of (class, is difficult, box). Classes that training never saw share one more number."""
        numbers = [self.classes.index(x.label) if x.label in self.classes else len(self.classes) for x in scene.things]
        rows = np.array([(n, x.is_difficult, *x.box) for n, x in zip(numbers, scene.things)], "float32").reshape(-1, 6)
        rows[:, 2:] = (rows[:, 2:] / (scene.picture.size * 2)).clip(0, 1)
        return rows

    def _varied(self, scene: Scene, random: Random) -> tuple[Array, Array]:
        """Zoomed in or out, moved, perhaps mirrored, and in another light. Objects whose middles are lost go."""
        extent = _ZOOM ** random.uniform(-1, 1) * random.uniform(0.9, 1.1, 2)
        corner = (1 - extent) * random.random(2)
        image, truth = scene.picture.image(), self._truth(scene)
        window = np.round(np.concatenate([corner, corner + extent]) * (image.size * 2))
        pixels = np.asarray(image.crop(tuple(window.tolist())).resize((self.side, self.side)))
        window /= image.size * 2
        boxes = (truth[:, 2:] - np.tile(window[:2], 2)) / np.tile(window[2:] - window[:2], 2)
        if self.flip and random.random() < 0.5:
            pixels, boxes[:, ::2] = pixels[:, ::-1], 1 - boxes[:, 2::-2]
        truth[:, 2:] = boxes.clip(0, 1)
        is_kept = (abs(boxes[:, :2] + boxes[:, 2:] - 1) < 1).all(1)
        light = (np.arange(256) * random.uniform(0.7, 1.3) + random.uniform(-25, 25)).clip(0, 255).astype(np.uint8)
        return light[pixels], truth[is_kept]


@dataclass
class FaceDetector(SSD):
    name = "faces"
    summary = "Finds faces, with a single-shot detector whose priors are square and begin smaller"
    aspect_ratios: ClassVar[list[float]] = [1.0]
    finest_stride = 4

    def read(self, path: Path) -> list[Scene]:
        """Every box is a face, whatever it is called."""
        scenes = super().read(path)
        return [Scene(picture, tuple(thing._replace(label="face") for thing in things)) for picture, things in scenes]
