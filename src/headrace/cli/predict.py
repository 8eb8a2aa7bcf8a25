"""`headrace predict` and `headrace index`."""

import argparse
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from headrace.cli import flags
from headrace.cli.commands import new_command
from headrace.cli.parsing import AddParser
from headrace.cli.printing import as_text, print_json
from headrace.errors import user_line
from headrace.files import as_path

_DATA_SUFFIXES = (".txt", ".csv", ".tsv", ".tab", ".json", ".jsonl", ".xlsx")


def add_command(add_parser: AddParser) -> None:
    examples = ("predict runs/reviews 'Well worth the money'", "predict runs/ssd photos --draw drawn")
    parser = new_command(add_parser, "predict", _predict, "answer with a run's model", *examples)
    parser.add_argument("run", metavar="RUN", help="a folder that `headrace train` wrote")
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="a file, a folder of images, a text, or - for lines")
    parser.add_argument(
        "--top", type=int, metavar="K", help="the most classes, boxes, translations or matches for each"
    )
    parser.add_argument("--draw", metavar="FOLDER", help="write the images there, with their boxes")
    flags.add_reading(parser)
    flags.add_machine(parser)

    summary = "compute the vectors of the corpus that a run searches"
    parser = new_command(add_parser, "index", _index, summary, "index runs/search documents.txt")
    parser.add_argument("run", metavar="RUN", help="of two-tower or image-search")
    parser.add_argument("corpus", metavar="CORPUS", help="a file of texts, or a folder of images")
    flags.add_reading(parser)
    flags.add_machine(parser)


def _predict(options: argparse.Namespace) -> None:
    flags.use_settings(options)
    from headrace.models import Run
    from headrace.models.catalogue import MODELS
    from headrace.models.data.images import image_files
    from headrace.models.vision.detection import SSD
    from headrace.models.vision.drawing import draw_all

    run = Run(options.run, **flags.reading(options))
    if options.draw and not issubclass(MODELS[run.model], SSD):
        raise user_line().error(f"--draw needs boxes, which {run.model} does not give")
    encoding = options.encoding or run.settings.get("encoding", "utf-8")
    inputs = [each for word in options.inputs for each in _inputs(word, encoding)]
    answers: Iterable[dict[str, Any]] = run.predict(inputs, options.top)
    if options.draw:
        answers = list(answers)
        draw_all((file for each in inputs for file in image_files(each)), answers, as_path(options.draw))
    if options.json:
        return print_json(answers)
    for answer in answers:
        print(*map(as_text, answer.values()), sep="\t")


def _inputs(word: str, encoding: str) -> list[Path | str]:
    """A word that only looks like a file's name is a mistake, and not a text to answer."""
    from headrace.models.data.text import decoded_text

    if word == "-":
        lines = decoded_text(sys.stdin.buffer.read(), Path("standard input"), encoding).split("\n")
        return [line for line in lines if line.strip()]
    if os.path.exists(word) or word.lower().endswith(_DATA_SUFFIXES):
        return [as_path(word)]
    return [os.fsencode(word).decode(errors="replace")]


def _index(options: argparse.Namespace) -> None:
    flags.use_settings(options)
    from headrace.models import Run

    count = Run(options.run, **flags.reading(options)).index(options.corpus)
    print_json([{"documents": count}]) if options.json else print(f"indexed {count} documents")
