"""Writing a new LMDB or LevelDB, which appears whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

from headrace.caffe.data.databases import Record, require_local
from headrace.caffe.logs import logger
from headrace.errors import OperandError
from headrace.extras import library
from headrace.graph import require

Transactions = Iterable[Sequence[Record]]


def write_database(path: str, backend: str, transactions: Transactions) -> None:
    """`backend` is "lmdb" or "leveldb"."""
    require_local(path, backend)
    target = Path(path)
    write = _write_lmdb if backend == "lmdb" else _write_leveldb
    failure = (library("lmdb", "caffe") if backend == "lmdb" else library("plyvel", "leveldb")).Error
    _require_new(target)
    try:
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=target.parent) as folder:
            draft = os.path.join(folder, "database")  # the folder itself is for its owner's eyes only
            logger.info("Opened %s %s", backend, path)
            write(draft, transactions)
            _require_new(target)
            os.rename(draft, target)
    except (OSError, failure) as error:
        raise OperandError(f"cannot write the database {path}: {getattr(error, 'strerror', None) or error}") from None


def _require_new(target: Path) -> None:
    require(not os.path.lexists(target), f"{target} already exists", "remove it, or name another database")


def _write_lmdb(path: str, transactions: Transactions) -> None:
    lmdb = library("lmdb", "caffe")
    with lmdb.open(path, sync=False) as environment:
        longest = environment.max_key_size()
        for records in transactions:
            while True:
                try:
                    with environment.begin(write=True) as transaction:
                        for key, value in records:
                            transaction.put(key[:longest], value)
                    break
                except lmdb.MapFullError:
                    environment.set_mapsize(2 * environment.info()["map_size"])
        environment.sync(True)


def _write_leveldb(path: str, transactions: Transactions) -> None:
    """Without compression, since not every build of Caffe has Snappy."""
    with closing(library("plyvel", "leveldb").DB(path, create_if_missing=True, compression=None)) as store:
        for records in transactions:
            with store.write_batch(sync=True) as batch:
                for key, value in records:
                    batch.put(key, value)
