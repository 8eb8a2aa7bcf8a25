"""The data sets with one answer to an image: Fashion-MNIST and lines of text."""

import gzip
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from parts import shuffled, sizes, write_tables
from PIL import Image, ImageDraw, ImageFont
from text_sets import read_verses

FASHION_FOLDER = Path("/usr/share/datasets/fashion-mnist")
FASHION_CLASSES = ("tshirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot")
FONT_FOLDER = Path("/usr/share/fonts/truetype")
FONTS = (
    "dejavu/DejaVuSans",
    "dejavu/DejaVuSans-Bold",
    "dejavu/DejaVuSansMono",
    "dejavu/DejaVuSerif",
    "liberation/LiberationMono-Regular",
    "liberation/LiberationSans-Regular",
    "liberation/LiberationSans-Italic",
    "liberation/LiberationSerif-Regular",
    "liberation/LiberationSerif-Bold",
    "liberation/LiberationSerif-Italic",
)
LINE_HEIGHT = 32
LINE_COUNTS = {"train": 20_000, "dev": 500, "test": 1000}
PART_OF_BOOK = dict.fromkeys(("Jdgs", "Dan", "Rom"), "dev") | dict.fromkeys(("2Sm", "Job", "Acts"), "test")


def read_fashion(prefix):
    """Distinct (image, class name) pairs, keyed by their pixels."""
    pixels = gzip.decompress((FASHION_FOLDER / f"{prefix}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((FASHION_FOLDER / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())[8:]
    images = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28)
    return {image.tobytes(): (image, FASHION_CLASSES[label]) for image, label in zip(images, labels)}


def fashion_parts(rng):
    test = read_fashion("t10k")
    rest = shuffled([example for pixels, example in read_fashion("train").items() if pixels not in test], rng)
    return {"train": rest[2000:], "dev": rest[:2000], "test": list(test.values())}


def write_fashion(folder, rng):
    parts = fashion_parts(rng)
    for part, examples in parts.items():
        for name in FASHION_CLASSES:
            (folder / part / name).mkdir(parents=True)
        for index, (image, name) in enumerate(examples):
            Image.fromarray(image).save(folder / part / name / f"{index:05}.png")
    return sizes(parts)


@cache
def load_font(name, size):
    # The basic layout is in every build of Pillow, so the pixels do not depend on which is installed.
    return ImageFont.truetype(FONT_FOLDER / f"{name}.ttf", size, layout_engine=ImageFont.Layout.BASIC)


def draw_line(text, rng):
    font = load_font(str(rng.choice(FONTS)), int(rng.integers(19, 26)))
    left, right = rng.integers(6, 12, 2)
    width = int(left + font.getlength(text) + right)
    canvas = Image.new("L", (width, LINE_HEIGHT))
    ImageDraw.Draw(canvas).text((left, rng.integers(22, 26)), text, 255, font, anchor="ls")
    slant = rng.uniform(-0.15, 0.15)
    shear = np.array([[1, slant, -slant * LINE_HEIGHT / 2], [0, 1, 0]])
    ink = cv2.warpAffine(np.asarray(canvas, np.float32) / 255, shear, canvas.size)
    ink = cv2.GaussianBlur(ink, (5, 5), rng.uniform(0.3, 0.9))
    stains = cv2.resize(rng.normal(0, 12, (2, 2 + width // 40)), canvas.size, interpolation=cv2.INTER_CUBIC)
    paper = rng.uniform(165, 235) + stains
    grey = paper * (1 - ink) + rng.uniform(0, 80) * ink + rng.normal(0, rng.uniform(2, 9), ink.shape)
    return Image.fromarray(grey.clip(0, 255).astype(np.uint8))


def write_lines(folder, rng):
    verses = read_verses()
    seen, parts = set(), {}
    for part, count in LINE_COUNTS.items():
        own_verses = [text.split() for book, _, text in verses if PART_OF_BOOK.get(book, "train") == part]
        (folder / part).mkdir()
        rows = parts[part] = []
        while len(rows) < count:
            words = own_verses[rng.integers(len(own_verses))]
            start = rng.integers(len(words))
            text = " ".join(words[start : start + rng.integers(1, 4)])
            if len(text) <= 20 and text not in seen:
                seen.add(text)
                path = f"{part}/{len(rows):05}.png"
                draw_line(text, rng).save(folder / path, compress_level=1)
                rows.append((path, text))
    return write_tables(folder, ".tsv", ("image", "text"), parts)
