"""Image files."""

from __future__ import annotations

import hashlib
import io
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from headrace.errors import Origin
from headrace.extras import library
from headrace.files import as_path, files_below
from headrace.models.data.batches import chunks
from headrace.models.progress import Bar

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm")

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM")
"""Some of Pillow's others start programs."""
_KEPT_PIXELS = 500_000_000
"""About 2 GB. Images beyond these are decoded again at each use."""
_CHUNK = 64


@dataclass(frozen=True)
class Picture:
    digest: str
    path: Path = field(repr=False)
    size: tuple[int, int] = field(repr=False)
    """The file's width and height, once it is upright."""
    shorter_side: int = field(repr=False)
    kept: Image | None = field(repr=False, compare=False)

    def image(self) -> Image:
        """In RGB, and shrunk if it is far larger than its model needs."""
        return self.kept or _read(self.path, None, self.shorter_side).image()


def is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name == "__MACOSX"


def image_files(path: Path | str) -> list[Path]:
    """That file, or all the images below a folder."""
    if not (path := as_path(path)).is_dir():
        return [path]
    files = (file for file in files_below(path) if file.suffix.lower() in SUFFIXES)
    return [file for file in files if not any(is_hidden(Path(part)) for part in file.relative_to(path).parts)]


def read_pictures(files: Sequence[Path], shorter_side: int, named_at: Sequence[Origin] = ()) -> list[Picture]:
    """Each is decoded now, so that a bad one is found before training. `named_at` has the lines that listed them."""

    def read(places: Sequence[int]) -> list[Picture]:
        return [_read(files[at], named_at[at] if named_at else None, shorter_side) for at in places]

    pictures, pixels = [], 0
    with ThreadPoolExecutor() as pool, Bar("reading images", len(files)) as bar, warnings.catch_warnings():
        warnings.simplefilter("error", library("PIL.Image", "models").DecompressionBombWarning)
        for wave in chunks(range(len(files)), 8 * _CHUNK):
            for picture in (each for chunk in pool.map(read, chunks(wave, _CHUNK)) for each in chunk):
                pixels += picture.image().width * picture.image().height
                pictures.append(picture if pixels <= _KEPT_PIXELS else replace(picture, kept=None))
            bar.show(len(pictures))
    return pictures


def _read(path: Path, named_at: Origin | None, shorter_side: int) -> Picture:
    try:
        image = decoded(data := path.read_bytes())
    except ModuleNotFoundError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds
        is_unknown = type(error).__name__ == "UnidentifiedImageError"
        reason = "it is not an image of a known kind" if is_unknown else getattr(error, "strerror", None) or error
        if named_at is None:
            raise Origin(str(path)).error(f"the image cannot be read: {reason}") from None
        raise named_at.error(f"the image {path} cannot be read: {reason}") from None
    size, scale = image.size, shorter_side / min(image.size)
    if scale < 1:
        image = image.resize((round(image.width * scale), round(image.height * scale)), reducing_gap=3)
    return Picture(hashlib.sha256(data).hexdigest(), path, size, shorter_side, image)


def decoded(data: bytes) -> Image:
    """As a viewer shows it: upright, in RGB, and with white behind what is transparent."""
    pillow = library("PIL.Image", "models")
    stored = pillow.open(io.BytesIO(data), formats=_FORMATS)
    if stored.mode in ("I", "F") and stored.format == "TIFF":
        raise ValueError("its 32-bit values have no known range. Save it with 8 or 16 bits")
    image: Image = library("PIL.ImageOps", "models").exif_transpose(stored)
    if image.mode.startswith("I"):  # 16 bits, which `convert` would clip
        image = pillow.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = pillow.alpha_composite(pillow.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def kept_side(size: int) -> int:
    """The shorter side to read images at, for a model that takes `size`: enough to crop and zoom from."""
    return 2 * max(size, 256)


def usual_side(pictures: Sequence[Picture], most: int) -> int:
    return int(min(np.median([max(picture.size) for picture in pictures]), most))
