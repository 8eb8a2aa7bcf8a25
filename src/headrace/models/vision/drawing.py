"""Boxes drawn on images."""

import colorsys
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from headrace.errors import Origin
from headrace.extras import library
from headrace.files import atomic_write
from headrace.models.data.images import decoded
from headrace.models.recipe import Answer


def draw_all(images: Iterable[Path], answers: Sequence[Answer], folder: Path) -> None:
    """A copy of each image goes in the folder, as NAME.boxes.png. Images that share a name are numbered."""
    found: dict[str, list[Answer]] = {}
    for answer in answers:
        found.setdefault(answer["input"], []).append(answer)
    if folder.is_file():
        raise Origin(str(folder)).error("this is a file, and --draw takes a folder")
    folder.mkdir(parents=True, exist_ok=True)
    taken = set[str]()
    for path in dict.fromkeys(images):
        name, number = path.stem, 1
        while name.casefold() in taken:
            name, number = f"{path.stem}-{number + 1}", number + 1
        taken.add(name.casefold())
        _draw(path, found.get(str(path), []), folder / f"{name}.boxes.png")


def _draw(source: Path, answers: Sequence[Answer], target: Path) -> None:
    image = decoded(source.read_bytes())
    pen, line = library("PIL.ImageDraw", "models").Draw(image), max(min(image.size) // 200, 1)
    font = library("PIL.ImageFont", "models").load_default(max(7 * line, 9))
    for answer in reversed(answers):  # the surest on top
        hue, (left, top, *_) = zlib.crc32(ascii(answer["label"]).encode()) / 2**32, answer["box"]
        colour = tuple(round(255 * each) for each in colorsys.hsv_to_rgb(hue, 0.7, 1))
        caption = f"{answer['label']} {answer['score']:.2f}"
        corner = (max(min(left, image.width - pen.textlength(caption, font)), 0), max(top - font.size - line, 0))
        pen.rectangle(answer["box"], outline=colour, width=line)
        pen.rectangle(pen.textbbox(corner, caption, font), fill=colour)
        pen.text(corner, caption, "black", font)
    with atomic_write(target) as file:
        image.save(file, "PNG")
