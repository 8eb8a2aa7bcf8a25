"""Baselines for finding objects and faces. Boxes are fractions of the image's sides."""

import json
from itertools import product
from xml.etree import ElementTree

import hog
import numpy as np
import skimage.data
from parts import HELD_OUT, PARTS, result
from PIL import Image
from scene_sets import SCENE_CLASSES, SIDE
from skimage.feature import Cascade
from sklearn.linear_model import LogisticRegression

from headrace.models.metrics import mean_average_precision

MINED_SCENES = 2500
NEGATIVE_OVERLAP = 0.35
STRENGTHS = (0.001, 0.003, 0.01, 0.1)
SUPPRESSION_OVERLAPS = (0.2, 0.3, 0.45)


def read_voc(folder):
    images, truth = [], []
    for path in sorted(folder.glob("Annotations/*.xml")):
        images.append(np.asarray(Image.open(folder / "JPEGImages" / f"{path.stem}.jpg")))
        rows = []
        for element in ElementTree.parse(path).iter("object"):
            corners = np.array([int(element.findtext(f"bndbox/{key}")) for key in ("xmin", "ymin", "xmax", "ymax")])
            rows.append([SCENE_CLASSES.index(element.findtext("name")), 0, *(corners - [1, 1, 0, 0]) / SIDE])
        truth.append(np.array(rows))
    return images, truth


def read_coco(folder):
    index = json.loads((folder / "annotations.json").read_text())
    rows = {image["id"]: [] for image in index["images"]}
    for annotation in index["annotations"]:
        left, top, width, height = np.array(annotation["bbox"]) / SIDE
        rows[annotation["image_id"]].append([0, 0, left, top, left + width, top + height])
    images = [np.asarray(Image.open(folder / "images" / image["file_name"])) for image in index["images"]]
    return images, [np.reshape(objects, (-1, 6)) for objects in rows.values()]


def overlaps(boxes, others):
    """Intersection over union of each box with each of the others."""
    left, top, right, bottom = boxes.T[:, :, None]
    other_left, other_top, other_right, other_bottom = others.T
    width = (np.minimum(right, other_right) - np.maximum(left, other_left)).clip(0)
    common = width * (np.minimum(bottom, other_bottom) - np.maximum(top, other_top)).clip(0)
    return common / ((right - left) * (bottom - top) + (other_right - other_left) * (other_bottom - other_top) - common)


def suppress(found, limit, across_classes=False):
    """Keep, best first, the detections that overlap no better one by more than `limit`."""
    remaining, kept = found[np.argsort(-found[:, 1], kind="stable")], []
    clashes = overlaps(remaining[:, 2:], remaining[:, 2:]) > limit
    if not across_classes:
        clashes &= remaining[:, :1] == remaining[:, 0]
    is_suppressed = np.zeros(len(remaining), bool)
    for index, clash in enumerate(clashes):
        if not is_suppressed[index]:
            kept.append(index)
            is_suppressed |= clash
    return remaining[kept]


class ClassDetector:
    """The windows, training examples and linear classifier of one class."""

    def __init__(self, label, truth):
        self.label = label
        left, top, right, bottom = self.own_boxes(np.concatenate(truth)).T
        self.windows = hog.Windows(np.median((right - left) / (bottom - top)))
        self.positives, self.negatives = [], []

    def own_boxes(self, objects):
        return objects[objects[:, 0] == self.label, 2:]

    def add_positives(self, pyramid, objects):
        closest = overlaps(self.windows.boxes, self.own_boxes(objects)).argmax(axis=0)
        self.positives.extend(self.windows.features(pyramid, closest))

    def add_negatives(self, pyramid, objects, priorities):
        overlap = overlaps(self.windows.boxes, self.own_boxes(objects)).max(axis=1, initial=0)
        chosen = np.argsort(np.where(overlap < NEGATIVE_OVERLAP, -priorities, np.inf))[:3]
        self.negatives.extend(self.windows.features(pyramid, chosen))

    def fit(self, strength):
        features = np.array(self.positives + self.negatives)
        mean = features.mean(axis=0)
        features -= mean  # converges several times sooner
        is_positive = np.arange(len(features)) < len(self.positives)
        model = LogisticRegression(C=strength, max_iter=300).fit(features, is_positive)
        model.intercept_ -= model.coef_ @ mean
        return model

    def candidates(self, pyramid, model):
        scores = self.windows.scores(pyramid, model)
        best = np.argsort(-scores)[:30]
        return np.column_stack([np.full(len(best), self.label), scores[best], self.windows.boxes[best]])


def gather_examples(images, truth, classes):
    """Detectors that hold every positive, random negatives and one round of hard negatives."""
    rng = np.random.default_rng(0)
    detectors = [ClassDetector(label, truth) for label in range(classes)]
    for index, (pyramid, objects) in enumerate(zip(map(hog.describe, images), truth)):
        for detector in detectors:
            detector.add_positives(pyramid, objects)
            if index < MINED_SCENES:
                detector.add_negatives(pyramid, objects, rng.random(len(detector.windows.boxes)))
    models = [detector.fit(0.01) for detector in detectors]
    for pyramid, objects in zip(map(hog.describe, images[-MINED_SCENES:]), truth[-MINED_SCENES:]):
        for detector, model in zip(detectors, models):
            detector.add_negatives(pyramid, objects, detector.windows.scores(pyramid, model))
    return detectors


def score_hog(images, truth, classes):
    detectors = gather_examples(images["train"], truth["train"], classes)
    pyramids = {part: list(map(hog.describe, images[part])) for part in HELD_OUT}
    models = {strength: [detector.fit(strength) for detector in detectors] for strength in STRENGTHS}

    def candidates(part, strength):
        pairs = list(zip(detectors, models[strength]))
        return [
            np.concatenate([detector.candidates(pyramid, model) for detector, model in pairs])
            for pyramid in pyramids[part]
        ]

    def precision(part, found, *suppression):
        return mean_average_precision([suppress(boxes, *suppression) for boxes in found], truth[part], classes)

    on_dev = {strength: candidates("dev", strength) for strength in STRENGTHS}
    grid = product(STRENGTHS, SUPPRESSION_OVERLAPS, (False, True))
    strength, limit, across_classes = max(grid, key=lambda trial: precision("dev", on_dev[trial[0]], *trial[1:]))
    values = {part: precision(part, candidates(part, strength), limit, across_classes) for part in HELD_OUT}
    settings = f"C={strength}, NMS at {limit}" + " across classes" * across_classes
    return result(f"HOG and logistic regression on sliding windows ({settings})", "mAP", values)


def cascade_hits(cascade, image):
    """The boxes that the cascade accepts, each scored by how many others agree: it gives no score of its own."""
    zoom = 2  # its window of 24 pixels is no smaller than the smallest faces
    enlarged = np.asarray(Image.fromarray(image).convert("L").resize((SIDE * zoom, SIDE * zoom)))
    hits = cascade.detect_multi_scale(
        enlarged,
        scale_factor=1.1,
        step_ratio=1,
        min_size=(20 * zoom, 20 * zoom),
        max_size=(72 * zoom, 72 * zoom),
        min_neighbor_number=0,
        intersection_score_threshold=2,  # more than any two boxes reach, so none are merged
    )
    corners = [(hit["c"], hit["r"], hit["c"] + hit["width"], hit["r"] + hit["height"]) for hit in hits]
    boxes = np.reshape(corners, (-1, 4)) / (SIDE * zoom)
    agrees = overlaps(boxes, boxes) > 0.5
    votes = agrees.sum(axis=1)
    return suppress(np.column_stack([np.zeros(len(boxes)), votes, agrees @ boxes / votes[:, None]]), 0.3)


def calibrated(found, scale, drop):
    centres, sides = (found[:, 2:4] + found[:, 4:]) / 2, found[:, 4:] - found[:, 2:4]
    centres += sides * [0, drop]
    return np.column_stack([found[:, :2], centres - scale * sides / 2, centres + scale * sides / 2])


def score_cascade(images, truth):
    cascade = Cascade(skimage.data.lbp_frontal_face_cascade_filename())
    found = {part: [cascade_hits(cascade, image) for image in images[part]] for part in HELD_OUT}

    def precision(part, scale, drop):
        return mean_average_precision([calibrated(boxes, scale, drop) for boxes in found[part]], truth[part], 1)

    best = max(product((1.0, 0.9, 1.1, 0.8, 1.2), (0, -0.05, 0.05)), key=lambda trial: precision("dev", *trial))
    description = "scikit-image's LBP cascade (boxes scaled by {} and lowered by {})".format(*best)
    return result(description, "mAP", {part: precision(part, *best) for part in HELD_OUT})


def read_parts(folder, read):
    images, truth = zip(*(read(folder / part) for part in PARTS))
    return dict(zip(PARTS, images)), dict(zip(PARTS, truth))


def score_scenes(folder):
    yield score_hog(*read_parts(folder, read_voc), len(SCENE_CLASSES))


def score_faces(folder):
    images, truth = read_parts(folder, read_coco)
    yield score_hog(images, truth, 1)
    yield score_cascade(images, truth)
