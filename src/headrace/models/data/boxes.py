"""Images with boxes round their objects, in the forms of Pascal VOC and COCO."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple
from xml.etree import ElementTree

from headrace.errors import Origin
from headrace.models.data.images import SUFFIXES, Picture, is_hidden, read_pictures
from headrace.models.data.labels import note_lookalikes
from headrace.models.data.text import place, read_lines
from headrace.models.progress import say


class Thing(NamedTuple):
    label: str
    box: tuple[float, ...]
    """Left, top, right and bottom, in pixels."""
    is_difficult: bool
    """Neither finding it nor missing it counts."""


class Scene(NamedTuple):
    picture: Picture
    things: tuple[Thing, ...] = ()


class _Entry(NamedTuple):
    origin: Origin
    image: Path
    things: list[Thing]
    size: tuple[Any, Any]
    """The width and height that the annotation states, if it does."""


def read_scenes(path: Path, shorter_side: int) -> list[Scene]:
    entries = list(_entries(path))
    note_lookalikes((entry.origin, thing.label) for entry in entries for thing in entry.things)
    pictures = read_pictures([each.image for each in entries], shorter_side, [each.origin for each in entries])
    for entry, (width, height) in zip(entries, (picture.size for picture in pictures)):
        if all(str(each).strip().isdecimal() and int(each) for each in entry.size) and (width, height) != tuple(
            map(int, entry.size)
        ):
            stated = "x".join(str(int(each)) for each in entry.size)
            raise entry.origin.error(
                f"its boxes are for an image of {stated}, but upright {entry.image} is {width}x{height}"
            )
        for label, (left, top, right, bottom), _ in entry.things:
            if not (max(left, 0) < min(right, width) and max(top, 0) < min(bottom, height)):
                box = f"from ({left:g}, {top:g}) to ({right:g}, {bottom:g})"
                raise entry.origin.error(f"the box of {label}, {box}, covers none of the {width}x{height} image")
    return [Scene(picture, tuple(entry.things)) for picture, entry in zip(pictures, entries)]


def _entries(path: Path) -> Iterable[_Entry]:
    if path.suffix.lower() == ".json":
        return _coco(path)
    if path.suffix.lower() == ".txt" and len(path.absolute().parents) > 2:  # ImageSets/Main/train.txt
        return map(_voc, _listed(path))
    if files := _files_in(path, ".xml"):
        if bare := {each.stem for each in path.iterdir() if each.suffix.lower() in SUFFIXES} - {x.stem for x in files}:
            say(f"{path}: {len(bare)} images have no XML file, and are passed over")
        return map(_voc, files)
    if len(files := _files_in(path, ".json")) == 1:
        return _coco(files[0])
    if files:
        names = ", ".join(file.name for file in files)
        raise Origin(str(path)).error(f"there are several JSON files: {names}", "name one of them")
    raise Origin(str(path)).error("there are neither VOC's XML files nor COCO's JSON file")


def _listed(path: Path) -> Iterator[Path]:
    """A name may hold spaces. In the list of one class, -1, 0 or 1 follows it."""
    folder = path.absolute().parents[2] / "Annotations"
    for number, line in enumerate(read_lines(path, "utf-8"), 1):
        if line:
            files = [folder / f"{name}.xml" for name in (line, line.rsplit(maxsplit=1)[0], line.split()[0])]
            if (file := next(filter(lambda each: each.is_file(), files), None)) is None:
                raise place(path, number).error(f"there is no {files[0]}")
            yield file


def _files_in(folder: Path, suffix: str) -> list[Path]:
    inner = [each for each in folder.iterdir() if each.name.lower() == "annotations"] if folder.is_dir() else []
    files = (file for each in (folder, *inner) if each.is_dir() for file in each.iterdir())
    return sorted(file for file in files if file.suffix.lower() == suffix and not is_hidden(file))


def _voc(path: Path) -> _Entry:
    origin = Origin(str(path))
    try:
        root = ElementTree.fromstring(path.read_bytes())
    except ElementTree.ParseError as error:
        raise place(path, error.position[0]).error(f"the XML cannot be read: {error.msg}") from None
    except (ValueError, LookupError) as error:
        raise origin.error(f"the XML cannot be read: {error}", "save it as UTF-8") from None
    things = []
    for number, each in enumerate(root.findall("object"), 1):
        corners = [each.findtext(f"bndbox/{name}") for name in ("xmin", "ymin", "xmax", "ymax")]
        if not (label := each.findtext("name", "").strip()):
            raise origin.error(f"object {number} has no name")
        is_difficult = _is_set(each.findtext("difficult"))
        left, top, right, bottom = _four_numbers(corners, origin, f"object {number}")
        things.append(Thing(label, (left - 1, top - 1, right, bottom), is_difficult))  # VOC counts pixels from 1
    # Tools leave a stale <filename> behind when files are renamed, so the annotation's own name goes first.
    names = [path.stem + each for suffix in SUFFIXES for each in (suffix, suffix.upper())]
    names.append(PureWindowsPath(root.findtext("filename", "").strip()).name or names[0])
    above = path.absolute().parent.parent
    folders = [above / "JPEGImages", path.parent, above / "images"]
    image = _first_file((folder / name for name in names for folder in folders), origin, names[-1])
    return _Entry(origin, image, things, (root.findtext("size/width"), root.findtext("size/height")))


def _coco(path: Path) -> Iterator[_Entry]:
    try:
        whole = json.loads(path.read_bytes())
        labels = _names_by_id(whole, "categories", "name", path)
        names = _names_by_id(whole, "images", "file_name", path)
        sizes = {each["id"]: (each.get("width"), each.get("height")) for each in whole["images"]}
        things: dict[Any, list[Thing]] = {number: [] for number in names}
        for at, each in enumerate(whole["annotations"]):
            origin = Origin(f"{path}: annotations[{at}]")
            for key, known in (("image_id", names), ("category_id", labels)):
                if each[key] not in known:
                    raise origin.error(f"there is no {key} {each[key]!r}")
            left, top, width, height = _four_numbers(each["bbox"], origin, "it")
            if width or height:
                box = (left, top, left + width, top + height)
                things[each["image_id"]].append(Thing(labels[each["category_id"]], box, _is_set(each.get("iscrowd"))))
    except json.JSONDecodeError as error:
        raise place(path, error.lineno).error(f"the JSON cannot be read: {error.msg}") from None
    except (KeyError, TypeError, UnicodeDecodeError, RecursionError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise Origin(str(path)).error(f"this is not in COCO's form: {reason}") from None
    part, above = path.stem.rpartition("_")[2], path.absolute().parent.parent  # instances_val2017.json
    folders = [root / name for root in (path.parent, above) for name in (part, f"images/{part}", "images", "")]
    for at, (number, name) in enumerate(names.items()):
        origin = Origin(f"{path}: images[{at}]")
        image = _first_file((folder / name.replace("\\", "/") for folder in folders), origin, name)
        yield _Entry(origin, image, things[number], sizes[number])


def _names_by_id(whole: Any, part: str, key: str, path: Path) -> dict[Any, str]:
    names: dict[Any, str] = {}
    for at, each in enumerate(whole[part]):
        if (first := names.setdefault(each["id"], name := str(each[key]))) != name:
            hint = "when files are merged, their ids must be numbered anew"
            raise Origin(f"{path}: {part}[{at}]").error(f"{name} has the id {each['id']!r}, and so has {first}", hint)
    return names


def _is_set(flag: Any) -> bool:
    return str(flag).strip().lower() in ("1", "1.0", "true")


def _four_numbers(given: Any, origin: Origin, owner: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, given))
    except (ValueError, TypeError, OverflowError):
        numbers = ()
    if len(numbers) != 4 or not all(map(math.isfinite, numbers)):
        raise origin.error(f"{owner} should have a box of four numbers, but has {given!r}")
    return numbers


def _first_file(candidates: Iterable[Path], origin: Origin, name: str) -> Path:
    if (found := next((each for each in candidates if each.is_file()), None)) is None:
        raise origin.error(f"cannot find the image {name}")
    return found
