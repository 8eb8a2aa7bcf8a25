"""`headrace quantize`: a trained model in 8 bits."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

from headrace.cli import flags
from headrace.cli.commands import new_command, working
from headrace.cli.parsing import AddParser, between
from headrace.cli.printing import report
from headrace.errors import ProgramError
from headrace.extras import library
from headrace.files import as_path

if TYPE_CHECKING:
    from headrace.inference import Trained
    from headrace.inference.quantizing import Distance, Layer


def add_command(add_parser: AddParser) -> None:
    parser = new_command(
        add_parser,
        "quantize",
        _quantize,
        "turn a trained model into one that runs in 8 bits",
        "quantize model --data images.npy -o model_int8",
        description="Write a model whose convolutions and dense layers run in 8 bits, with scales from sample inputs.",
    )
    add = parser.add_argument
    flags.add_quiet(parser)
    flags.add_model(parser)
    add("--data", nargs="+", action="extend", required=True, metavar="FILE", help=".npy or .npz files, or folders")
    flags.add_output(parser, "OUT", "a new or empty folder, or a file that ends in .onnx", required=True)
    add("--method", metavar="NAME", help="how to choose scales: mse (the default), abs_max, kl or percentile")
    add("--skip", nargs="+", action="extend", default=[], metavar="PATTERN", help="layers to leave in float")
    add("--depthwise", action="store_true", help="quantize depthwise convolutions too")
    about = "default: the model's own, or 8; with 0, each file is a batch"
    add("--batch-size", type=between(0), metavar="N", help=about)
    flags.add_threads(parser)


def _quantize(options: argparse.Namespace) -> None:
    from headrace.conversion import destination, sources, writing  # which import NumPy
    from headrace.inference.quantizing import DEFAULT_METHOD, DataFiles, distances, find_layers, quantize

    flags.use_settings(options)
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
    with working("calibrating"):
        quantized = quantize(trained, batches, method, options.skip, options.depthwise)
        found = distances(trained, quantized, batches)
    if is_onnx:
        quantized.notes.extend(writing.write_onnx(quantized, output, writing.resizable_inputs(trained, source)))
    else:
        writing.write_fluid(quantized, output)

    layers = find_layers(trained, options.skip, options.depthwise)
    result = {
        "output": options.output,
        "method": method,
        "layers": [{"weights": x.weights, "type": x.op.type, "left_because": x.left_because or None} for x in layers],
        "relative_errors": {name: distance.relative_error for name, distance in found.items()},
    }
    lines = [*_layer_lines(layers), "\nOn the calibration data, against float:"]
    lines += [f"  {name}: {_described(distance)}" for name, distance in found.items()]
    report(options, result, [*lines, f"\nwrote {options.output}, with scales by {method}"], quantized.notes)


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
