"""The data sets for detection: objects pasted on crops of photographs.

Boxes are (left, top, right, bottom) in pixels from 0, with right and bottom just outside the object.
"""

import json
from collections import defaultdict
from functools import cache
from importlib.resources import files
from xml.etree import ElementTree

import cv2
import numpy as np
import skimage.data
from image_sets import fashion_parts
from parts import shuffled, split
from PIL import Image

SIDE = 96
SCENE_CLASSES = ("bag", "dress", "pullover", "sneaker", "trouser")
SCENE_COUNTS = {"train": 8000, "dev": 300, "test": 500}
FACE_SCENE_COUNTS = {"train": 4000, "dev": 200, "test": 300}
SHORTEST_ITEM, SMALLEST_FACE, LONGEST_SIDE = 20, 24, 56
# None of these shows a face, not even a cat's.
PHOTOGRAPHS = {
    "skimage.data": (
        "brick.png",
        "coffee.png",
        "grass.png",
        "gravel.png",
        "hubble_deep_field.jpg",
        "ihc.png",
        "motorcycle_left.png",
        "rocket.jpg",
    ),
    "sklearn.datasets.images": ("china.jpg", "flower.jpg"),
}


@cache
def photographs():
    paths = [files(package) / name for package, names in PHOTOGRAPHS.items() for name in names]
    return [np.asarray(Image.open(path).convert("RGB")) for path in paths]


def pick(choices, rng):
    return choices[rng.integers(len(choices))]


def maybe_mirror(image, rng):
    return image[:, ::-1] if rng.random() < 0.5 else image


def draw_background(rng):
    photograph = pick(photographs(), rng)
    side = rng.integers(SIDE, 3 * SIDE)
    top, left = (rng.integers(extent - side + 1) for extent in photograph.shape[:2])
    crop = cv2.resize(photograph[top : top + side, left : left + side], (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return maybe_mirror(crop, rng) * rng.uniform(0.7, 1.1)


def area(box):
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def barely_overlap(box, other):
    common = (*map(max, box[:2], other[:2]), *map(min, box[2:], other[2:]))
    return area(common) <= 0.1 * min(area(box), area(other))


def paste(scene, colours, opacity, taken, rng):
    """Blend an object in clear of the boxes `taken`. Returns its box, or None if no room was found."""
    height, width = opacity.shape
    for _ in range(30):
        left, top = int(rng.integers(SIDE - width + 1)), int(rng.integers(SIDE - height + 1))
        box = (left, top, left + width, top + height)
        if all(barely_overlap(box, other) for other in taken):
            region = scene[top : top + height, left : left + width]
            region += opacity[..., None] * (colours - region)
            return box
    return None


def save_scene(scene, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(scene.clip(0, 255).astype(np.uint8)).save(path, quality=92)


def tight_items(examples):
    """By class, the items cut to their outline, less those too thin to keep both sides within the limits."""
    items = defaultdict(list)
    for image, name in examples:
        left, top, width, height = cv2.boundingRect((image > 24).astype(np.uint8))
        if name in SCENE_CLASSES and max(width, height) * SHORTEST_ITEM <= min(width, height) * LONGEST_SIDE:
            items[name].append(image[top : top + height, left : left + width])
    return items


def draw_item(item, rng):
    shortest, longest = sorted(item.shape)
    scale = SHORTEST_ITEM / shortest + rng.random() * (LONGEST_SIDE / longest - SHORTEST_ITEM / shortest)
    size = [round(extent * scale) for extent in item.shape[::-1]]
    grey = cv2.resize(maybe_mirror(item, rng).astype(np.float32), size)
    tint = rng.uniform(0.2, 1, 3)
    return (50 + 0.8 * grey[..., None]) * tint / tint.max(), (grey / 48).clip(0, 1)


def add_elements(parent, tag, **fields):
    element = ElementTree.SubElement(parent, tag)
    for name, value in fields.items():
        ElementTree.SubElement(element, name).text = str(value)
    return element


def save_voc_annotation(names_by_box, path):
    root = ElementTree.Element("annotation")
    ElementTree.SubElement(root, "filename").text = f"{path.stem}.jpg"
    add_elements(root, "size", width=SIDE, height=SIDE, depth=3)
    for (left, top, right, bottom), name in names_by_box.items():
        element = add_elements(root, "object", name=name, difficult=0)
        add_elements(element, "bndbox", xmin=left + 1, ymin=top + 1, xmax=right, ymax=bottom)  # VOC counts from 1
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path)


def write_scenes(folder, rng):
    official = fashion_parts(rng)
    examples = {"train": official["train"], "dev": official["test"][:4000], "test": official["test"][4000:]}
    for part, count in SCENE_COUNTS.items():
        items = tight_items(examples[part])
        for index in range(count):
            scene, names_by_box = draw_background(rng), {}
            for _ in range(rng.integers(1, 4)):
                name = pick(SCENE_CLASSES, rng)
                if box := paste(scene, *draw_item(pick(items[name], rng), rng), names_by_box, rng):
                    names_by_box[box] = name
            save_scene(scene, folder / part / "JPEGImages" / f"{index:05}.jpg")
            save_voc_annotation(names_by_box, folder / part / "Annotations" / f"{index:05}.xml")
    return SCENE_COUNTS


def draw_patch(patch, rng):
    side = int(rng.integers(SMALLEST_FACE, LONGEST_SIDE + 1))
    grey = cv2.resize(maybe_mirror(patch, rng), (side, side), interpolation=cv2.INTER_CUBIC)
    # The non-faces are much darker than the faces, which would give them away.
    grey = (grey - grey.mean()) / max(grey.std(), 0.02) * rng.uniform(30, 55) + rng.uniform(90, 160)
    from_edge = np.minimum(np.arange(side), np.arange(side)[::-1]) + 0.5
    feather = (from_edge / (0.12 * side)).clip(0, 1)
    return grey[..., None].clip(0, 255) * rng.uniform(0.85, 1.15, 3), np.outer(feather, feather)


def draw_face_scene(faces, distractors, rng):
    scene, taken, face_boxes = draw_background(rng), [], []
    for is_face in shuffled([True] * rng.integers(4) + [False] * rng.integers(3), rng):
        if box := paste(scene, *draw_patch(pick(faces if is_face else distractors, rng), rng), taken, rng):
            taken.append(box)
            if is_face:
                face_boxes.append(box)
    return scene, face_boxes


def write_faces(folder, rng):
    faces, distractors = (
        split(shuffled(list({patch.tobytes(): patch for patch in patches}.values()), rng), 10, 20)
        for patches in np.split(skimage.data.lfw_subset(), 2)
    )
    for part, count in FACE_SCENE_COUNTS.items():
        images, annotations = [], []
        for image_id in range(1, count + 1):
            scene, boxes = draw_face_scene(faces[part], distractors[part], rng)
            file_name = f"{image_id:05}.jpg"
            save_scene(scene, folder / part / "images" / file_name)
            images.append(dict(id=image_id, file_name=file_name, width=SIDE, height=SIDE))
            for left, top, right, bottom in boxes:
                width, height = right - left, bottom - top
                shape = dict(bbox=[left, top, width, height], area=width * height, iscrowd=0)
                annotations.append(dict(id=len(annotations) + 1, image_id=image_id, category_id=1, **shape))
        index = dict(images=images, annotations=annotations, categories=[dict(id=1, name="face")])
        (folder / part / "annotations.json").write_text(json.dumps(index))
    return FACE_SCENE_COUNTS
