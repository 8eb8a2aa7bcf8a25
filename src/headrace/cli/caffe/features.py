"""`headrace caffe extract_features`."""

import argparse
import os
from collections.abc import Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING

from headrace.cli.caffe import nets
from headrace.cli.caffe.flags import AddParser, add_tool
from headrace.errors import OperandError, Origin, blame

if TYPE_CHECKING:
    from headrace.caffe import Net
    from headrace.caffe.data.databases import Record


def add_commands(add_parser: AddParser) -> None:
    example = "net.caffemodel net.prototxt fc7 features 10 lmdb"
    parser = add_tool(add_parser, "extract_features", _extract, "store a net's blobs in databases", example)
    parser.add_argument("weights", metavar="WEIGHTS")
    parser.add_argument("model", metavar="NET")
    parser.add_argument("blobs", metavar="BLOBS", help="separated by commas")
    parser.add_argument("databases", metavar="DB_NAMES", help="a new folder for each blob, separated by commas")
    parser.add_argument("iterations", metavar="BATCHES", type=int)
    parser.add_argument("backend", type=str.lower, choices=("lmdb", "leveldb"))
    nets.add_mode(parser)


def _extract(options: argparse.Namespace) -> None:
    from headrace.caffe import log
    from headrace.caffe.data.writing import write_database

    blobs, databases = options.blobs.split(","), options.databases.split(",")
    net = nets.net_of(nets.with_flags(options), "TEST", options.weights)
    with blame(Origin("extract_features"), "the features were not written"), ExitStack() as stack:
        _check(net, blobs, databases)
        # Databases are written one at a time, and features may not fit in memory, so they wait on the same disk.
        spools = [stack.enter_context(TemporaryFile(dir=_parent(name))) for name in databases]
        _spool(net, dict(zip(spools, blobs)), options.iterations)
        for blob, database, spool in zip(blobs, databases, spools):
            write_database(database, options.backend, _transactions(spool, options.iterations))
            spool.close()
            log(f"Extracted the features of blob {blob} to {database}")


def _parent(database: str) -> str:
    return os.path.dirname(os.path.abspath(database))


def _check(net: "Net", blobs: list[str], databases: list[str]) -> None:
    """Before the long part."""
    if not len(blobs) == len(databases) == len(set(databases)):
        raise OperandError(f"each of the blobs {blobs} needs a database of its own, got {databases}")
    for blob, database in zip(blobs, databases):
        if blob not in net.blobs:
            raise OperandError(f"the net has no blob {blob!r}", f"it has {', '.join(net.blobs)}")
        if len(shape := list(net.blobs[blob].shape)) > 4:
            raise OperandError(f"a Datum has three axes, and a row of {blob!r} has the shape {shape[1:]}")
        if os.path.lexists(database):
            raise OperandError(f"{database} already exists", "remove it, or name another database")
        if not os.path.isdir(_parent(database)):
            raise OperandError(f"the folder for {database} does not exist")


def _spool(net: "Net", blobs: dict[IO[bytes], str], batches: int) -> None:
    import numpy as np

    for _ in range(batches):
        net.forward()
        for spool, name in blobs.items():
            data = net.blobs[name].data
            np.save(spool, data.reshape((*data.shape, 1, 1, 1, 1)[:4]))


def _transactions(spool: IO[bytes], batches: int) -> Iterator[list["Record"]]:
    import numpy as np

    from headrace.caffe.io.messages import array_to_datum

    spool.seek(0)
    count = 0
    for _ in range(batches):
        rows = np.load(spool)
        yield [(b"%010d" % at, array_to_datum(row).SerializeToString()) for at, row in enumerate(rows, count)]
        count += len(rows)
