"""`headrace quantize`: a trained model in 8 bits."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterator
from contextvars import copy_context
from typing import TYPE_CHECKING

from headrace.errors import Origin, ProgramError, working_for
from headrace.extras import library
from headrace.files import as_path

if TYPE_CHECKING:
    from headrace.inference import Trained
    from headrace.inference.quantizing import Distance, Layer


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser(
        "quantize",
        help="turn a trained model into one that runs in 8 bits",
        description="Write a model whose convolutions and dense layers run in 8 bits, with scales from sample inputs.",
        epilog="example:\n  headrace quantize model --data images.npy -o model_int8",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("model", nargs="+", metavar="MODEL", help="a Fluid, Caffe or ONNX model, and its weights if they must be named")
    add("--data", nargs="+", action="extend", required=True, metavar="FILE", help=".npy or .npz files, or folders")
    add("-o", "--output", required=True, metavar="OUT", help="a new or empty folder, or a file that ends in .onnx")
    add("--method", metavar="NAME", help="how to choose scales: mse (the default), abs_max, kl or percentile")
    add("--skip", nargs="+", action="extend", default=[], metavar="PATTERN", help="layers to leave in float")
    add("--depthwise", action="store_true", help="quantize depthwise convolutions too")
    add("--batch-size", type=_count, metavar="N", help="default: the model's own, or 8; with 0, each file is a batch")
    parser.set_defaults(command=_command)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number from 0, got {text!r}")
    return int(text)


def _command(options: argparse.Namespace) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    try:
        report = "\n".join(copy_context().run(list, _quantize(options)))
    except (ProgramError, ImportError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    print(report.encode(encoding, "backslashreplace").decode(encoding))


def _quantize(options: argparse.Namespace) -> Iterator[str]:
    from headrace.conversion import destination, sources, writing  # which import NumPy
    from headrace.inference.quantizing import DEFAULT_METHOD, DataFiles, distances, find_layers, quantize

    working_for.set(Origin("headrace quantize"))
    output, method = as_path(options.output), options.method or DEFAULT_METHOD
    source = sources.find_source(list(map(as_path, options.model)))
    if is_onnx := output.suffix.lower() == ".onnx":
        library("onnx", "onnx")  # before the long wait for calibration
        destination.require_apart(output, source)
    else:
        destination.require_unused(output)
    trained = sources.read(source)
    if source.format == "onnx" and not is_onnx:
        trained = _for_fluid(trained)
    batches = DataFiles(list(map(as_path, options.data)), trained.inputs, options.batch_size)
    quantized = quantize(trained, batches, method, options.skip, options.depthwise)
    found = distances(trained, quantized, batches)
    if is_onnx:
        quantized.notes.extend(writing.write_onnx(quantized, output, writing.resizable_inputs(trained, source)))
    else:
        writing.write_fluid(quantized, output)
    for note in quantized.notes:
        print(f"warning: {note}", file=sys.stderr)

    yield from _layer_lines(find_layers(trained, options.skip, options.depthwise))
    yield "\nOn the calibration data, against float:"
    yield from (f"  {name}: {_described(distance)}" for name, distance in found.items())
    yield f"\nwrote {options.output}, with scales by {method}"


def _for_fluid(trained: Trained) -> Trained:
    """One that Fluid cannot run is still of use to headrace."""
    from headrace.conversion.from_onnx import as_fluid

    try:
        return as_fluid(trained)
    except ProgramError as error:
        trained.notes.append(f"only headrace can run the result. {error}")
        return trained


def _layer_lines(layers: list[Layer]) -> Iterator[str]:
    yield f"Quantized {sum(not layer.left_because for layer in layers)} of {len(layers)} layers:"
    width = max(len(layer.weights) for layer in layers)
    for layer in layers:
        state = f"left: {layer.left_because}" if layer.left_because else "int8"
        yield f"  {layer.weights:{width}}  {layer.op.type:16}  {state}"


def _described(distance: Distance) -> str:
    parts = []
    if distance.squared_value or distance.squared_error:
        parts.append(f"relative error {distance.relative_error:.2%}, largest error {distance.largest_error:.3g}")
    if distance.choices:
        parts.append(f"the same answer for {distance.same_choices} of {distance.choices}")
    if distance.reshaped_batches:
        parts.append(f"another shape in {distance.reshaped_batches} batches")
    return ", ".join(parts) or "the same"
