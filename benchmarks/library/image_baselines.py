"""Baselines for classifying and searching images, and for reading lines of text."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from parts import HELD_OUT, PARTS, read_tables, result
from PIL import Image
from rapidfuzz.distance import Levenshtein
from sklearn.neighbors import NearestNeighbors
from text_baselines import tuned_logistic_regression


def score_fashion(folder):
    pixels, labels = {}, {}
    for part in PARTS:
        paths = sorted((folder / part).glob("*/*.png"))
        pixels[part] = np.array([np.asarray(Image.open(path)).ravel() for path in paths], np.float32) / 255
        labels[part] = np.array([path.parent.name for path in paths])
    mean = pixels["train"].mean(axis=0)
    centred = {part: pixels[part] - mean for part in PARTS}  # converges several times sooner
    yield tuned_logistic_regression("pixels", centred, labels, "accuracy", (0.01, 0.03, 0.1, 0.3, 1))

    is_same_class = {}
    for part in HELD_OUT:
        index = NearestNeighbors(n_neighbors=10, metric="cosine").fit(pixels[part])
        neighbours = index.kneighbors(return_distance=False)  # leaves out the query itself
        is_same_class[part] = labels[part][neighbours] == labels[part][:, None]
    for depth in (1, 10):
        values = {part: is_same_class[part][:, :depth].any(axis=1).mean() for part in HELD_OUT}
        yield result("cosine on raw pixels", f"recall@{depth}", values)


def read_with_tesseract(paths, zoom):
    with tempfile.TemporaryDirectory() as scratch:
        copies = [str(Path(scratch) / path.name) for path in paths]
        for path, copy in zip(paths, copies):
            image = Image.open(path)
            image.resize((image.width * zoom, image.height * zoom)).save(copy, compress_level=1)
        listing = Path(scratch) / "images.txt"
        listing.write_text("\n".join(copies) + "\n")
        command = ["tesseract", listing, "stdout", "--psm", "7"]
        pages = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout.split("\f")
    return [" ".join(page.split()) for page in pages[: len(paths)]]


def score_lines(folder):
    tables = read_tables(folder, ".tsv")

    def error_rate(part, zoom):
        readings = read_with_tesseract([folder / image for image in tables[part]["image"]], zoom)
        texts = tables[part]["text"]
        return sum(Levenshtein.distance(*pair) for pair in zip(readings, texts, strict=True)) / sum(map(len, texts))

    dev, zoom = min((error_rate("dev", zoom), zoom) for zoom in (1, 2, 3))
    values = {"dev": dev, "test": error_rate("test", zoom)}
    yield result(f"Tesseract, --psm 7 (zoom {zoom})", "character error rate", values)
