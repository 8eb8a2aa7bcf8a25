"""`headrace show`: a model as a page."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from headrace.cli import flags
from headrace.cli.commands import new_command, working
from headrace.cli.parsing import AddParser, named_sizes
from headrace.cli.printing import report
from headrace.errors import Origin
from headrace.files import as_path, write_bytes

_FORMATS = {"fluid": "Fluid", "caffe": "Caffe", "onnx": "ONNX"}


def add_command(add_parser: AddParser) -> None:
    parser = new_command(
        add_parser,
        "show",
        _show,
        "draw a model on a page, with its shapes, costs and kernels",
        "show model",
        "show resnet50.onnx -o resnet50.html --shape image=8,3,224,224",
        description="Write one HTML file with a model's graph, shapes, parameters, FLOPs and what the compiler fuses.",
    )
    flags.add_quiet(parser)
    flags.add_model(parser, "; or a run's folder")
    flags.add_output(parser, "PAGE.html", "default: the model's name with .html, in the current folder")
    parser.add_argument(
        "--shape",
        action="append",
        type=named_sizes(may_vary=False),
        default=[],
        metavar="NAME=SIZES",
        help="the shape of an input for which to count FLOPs; default: a batch of 1",
    )


def _show(options: argparse.Namespace) -> None:
    from headrace.conversion import destination, sources  # which import NumPy
    from headrace.showing import describe, render

    first, *rest = map(as_path, options.model)
    source = sources.find_source([_saved_model(first), *rest])
    title = _title(first)
    output = as_path(options.output or f"{title}.html")
    destination.require_apart(output, source)
    if output.is_dir():
        raise Origin(str(output)).error("is a folder, and a page is a file", f"name one, such as {output}/model.html")
    with working("tracing"):
        document = describe(sources.read(source), title, _FORMATS[source.format], dict(options.shape))
    with destination.writing_to(output):
        write_bytes(output, render(document))
    report(options, {"output": str(output)}, [f"wrote {output}"], document["notes"])


def _saved_model(path: Path) -> Path:
    """A run of `headrace train` keeps its model in a subfolder."""
    if not (path.is_dir() and (path / "run.json").is_file()):
        return path
    if not (path / "model").exists():
        raise Origin(str(path)).error("this run has saved no model yet")
    return path / "model"


def _title(path: Path) -> str:
    path = Path(os.path.abspath(path)) if isinstance(path, Path) else path  # "." has no name, and a URL is no Path
    name = path.name if path.is_dir() else path.parent.name if path.name == "__model__" else path.stem
    return name or "model"
