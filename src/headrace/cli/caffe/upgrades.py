"""`headrace caffe upgrade_net_proto_text` and its two siblings, which write a file again in the form of Caffe 1.0."""

import argparse
from collections.abc import Callable
from functools import partial

from headrace.cli.caffe.flags import AddParser, add_tool
from headrace.errors import Origin, blame
from headrace.files import as_path, atomic_write


def add_commands(add_parser: AddParser) -> None:
    for name, upgraded, kind, ending in (
        ("upgrade_net_proto_text", _net_text, "a net's prototxt", "prototxt"),
        ("upgrade_net_proto_binary", _net_binary, "a caffemodel", "caffemodel"),
        ("upgrade_solver_proto_text", _solver_text, "a solver's prototxt", "prototxt"),
    ):
        summary, example = f"write {kind} in the form of Caffe 1.0", f"old.{ending} new.{ending}"
        parser = add_tool(add_parser, name, partial(_upgrade, upgraded), summary, example)
        parser.add_argument("old", metavar="INPUT_FILE")
        parser.add_argument("new", metavar="OUTPUT_FILE")


def _upgrade(upgraded: Callable[[str], bytes], options: argparse.Namespace) -> None:
    from headrace.caffe import log

    data = upgraded(options.old)
    try:
        with atomic_write(as_path(options.new)) as file:
            file.write(data)
    except OSError as error:
        raise Origin(options.new).error(f"cannot be written: {error.strerror}") from None
    log(f"Wrote the upgraded {options.old} to {options.new}")


def _net_text(path: str) -> bytes:
    from headrace.caffe.definitions import LAYER_TYPES
    from headrace.program.caffe.prototxt import read_net

    return str(read_net(path, LAYER_TYPES).net).encode()


def _net_binary(path: str) -> bytes:
    from headrace.program.caffe.blobs import MOST_BINARY_BYTES, parse_binary
    from headrace.program.caffe.prototxt import described, read_bytes
    from headrace.program.caffe.schema import pb

    net = parse_binary(read_bytes(path, "caffemodel", MOST_BINARY_BYTES), pb.NetParameter(), path, "caffemodel")
    if not (net.layer or net.layers):
        raise Origin(path).error("holds no layers: it is empty, cut off, or not a caffemodel")
    return bytes(described(net, path).net.SerializeToString())


def _solver_text(path: str) -> bytes:
    from headrace.caffe.solver_settings import solver_type
    from headrace.program.caffe.prototxt import read_solver

    solver = read_solver(path)
    if solver.HasField("solver_type"):
        with blame(Origin(path), "the solver"):
            solver.type = solver_type(solver)
        solver.ClearField("solver_type")
    return str(solver).encode()
