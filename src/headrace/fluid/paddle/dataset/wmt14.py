"""French and English sentences. A sample is the source's ids, the target's, and the id that follows each of those."""

from collections.abc import Iterator
from typing import Any

from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.dataset import archives, common
from headrace.fluid.paddle.dataset.words import inverted, numbered, sentence_pairs
from headrace.fluid.paddle.reader.decorator import Reader

__all__ = ["fetch", "gen", "get_dict", "reader_creator", "test", "train"]

URL_TRAIN, MD5_TRAIN = "http://paddlemodels.bj.bcebos.com/wmt/wmt14.tgz", "0791583d57d5beb693b9414c5b36798c"

START, END, UNK = "<s>", "<e>", "<unk>"
UNK_IDX = 2

_MAX_LENGTH = 80


def _dictionaries(path: str, size: int) -> list[dict[str, int]]:
    with archives.reading(path):
        words = (archives.all_lines(archives.tar_file(path, f"{side}.dict")) for side in ("src", "trg"))
        return [numbered(word.decode() for word in side[: max(size, 0)]) for side in words]


def reader_creator(tar_file: str, file_name: str, dict_size: int) -> Reader:
    """The pairs in the archive's files whose names end in `file_name`, less those with over 80 ids on a side."""

    def read() -> Iterator[tuple[list[int], ...]]:
        source_ids, target_ids = _dictionaries(tar_file, dict_size)
        with archives.reading(tar_file):
            for _, content in archives.tar_files(tar_file, lambda name: name.endswith(file_name)):
                for french, english in sentence_pairs(content):
                    source = [source_ids.get(word, UNK_IDX) for word in (START, *french, END)]
                    target = [target_ids.get(word, UNK_IDX) for word in english]
                    if max(len(source), len(target)) <= _MAX_LENGTH:
                        yield source, [target_ids[START], *target], [*target, target_ids[END]]

    return read


def train(dict_size: int) -> Reader:
    return reader_creator(fetch(), "train/train", dict_size)


def test(dict_size: int) -> Reader:
    return reader_creator(fetch(), "test/test", dict_size)


def gen(dict_size: int) -> Reader:
    return reader_creator(fetch(), "gen/gen", dict_size)


def get_dict(dict_size: int, reverse: bool = True) -> tuple[dict[Any, Any], ...]:
    """The source's and the target's dictionaries: from ids to words, or without `reverse` from words to ids."""
    return tuple(inverted(ids) if reverse else ids for ids in _dictionaries(fetch(), dict_size))


def fetch() -> str:
    return common.download(URL_TRAIN, "wmt14", MD5_TRAIN)


__getattr__ = missing_names("paddle.dataset.wmt14")
