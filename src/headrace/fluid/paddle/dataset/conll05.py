"""Semantic roles: the test set of CoNLL 2005, which is the part that is free."""

import gzip
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.dataset import archives, common
from headrace.fluid.paddle.dataset.words import numbered
from headrace.fluid.paddle.reader.decorator import Reader

__all__ = [
    "corpus_reader",
    "fetch",
    "get_dict",
    "get_embedding",
    "load_dict",
    "load_label_dict",
    "reader_creator",
    "test",
]

_PREFIX = "http://paddlemodels.bj.bcebos.com/conll05st"
DATA_URL, DATA_MD5 = f"{_PREFIX}/conll05st-tests.tar.gz", "387719152ae52d60422c016e92a742fc"
WORDDICT_URL, WORDDICT_MD5 = f"{_PREFIX}%2FwordDict.txt", "ea7fb7d4c75cc6254716f0177a506baa"
VERBDICT_URL, VERBDICT_MD5 = f"{_PREFIX}%2FverbDict.txt", "0d2977293bbb6cbefab5b0f97db1e77c"
TRGDICT_URL, TRGDICT_MD5 = f"{_PREFIX}%2FtargetDict.txt", "d8c7f03ceb5fc2e5a0fa7503a4353751"
EMB_URL, EMB_MD5 = f"{_PREFIX}%2Femb", "bf436eb0faa1f6f9103017f8be57cdb7"

UNK_IDX = 0

Ids = Mapping[str, int]


def load_dict(filename: str) -> dict[str, int]:
    """The number of each word's line."""
    with archives.reading(filename):
        return numbered(line.decode().strip() for line in archives.all_lines(Path(filename).read_bytes()))


def load_label_dict(filename: str) -> dict[str, int]:
    """Ids for B- and I- of each role that the file names, and last for O."""
    roles = sorted({label[2:] for label in load_dict(filename) if label.startswith(("B-", "I-"))})
    return numbered([*(f"{place}-{role}" for role in roles for place in "BI"), "O"])


def _labels(brackets: Sequence[str]) -> Iterator[str]:
    """From a column such as `(A0*  *)  *  (V*)` to B-A0, I-A0, O, B-V."""
    open_role = None
    for cell in brackets:
        opening, star, closing = cell.partition("*")
        if not star or opening[:1] not in ("", "(") or (closing and not (opening or open_role)):
            raise ValueError(f"{cell!r} is not a mark of a role")
        open_role = opening[1:] or open_role
        yield "O" if open_role is None else f"{'B' if opening else 'I'}-{open_role}"
        if closing:
            open_role = None


def corpus_reader(data_path: str, words_name: str, props_name: str) -> Reader:
    """For each verb of each sentence: the words, the verb, and each word's label."""

    def read() -> Iterator[tuple[list[str], str, list[str]]]:
        with archives.reading(data_path):
            words, props = (
                [line.decode() for line in archives.all_lines(gzip.decompress(archives.tar_file(data_path, name)))]
                for name in (words_name, props_name)
            )
            for is_sentence, rows in groupby(zip(words, props), key=lambda row: bool(row[1])):
                if is_sentence:
                    sentence, lemmas, *columns = zip(*([word, *marks.split()] for word, marks in rows), strict=True)
                    for verb, column in zip((lemma for lemma in lemmas if lemma != "-"), columns):
                        yield list(sentence), verb, list(_labels(column))

    return read


def reader_creator(corpus_reader: Reader, word_dict: Ids, predicate_dict: Ids, label_dict: Ids) -> Reader:
    """Nine lists of ids, as long as the sentence.

    They are the words; each of the five words around the verb, repeated; the verb's own id, repeated; ones at those
    five words and zeros elsewhere; and the labels.
    """

    def read() -> Iterator[tuple[list[int | None], ...]]:
        for sentence, verb, labels in corpus_reader():
            at, length = labels.index("B-V"), len(sentence)
            ids: list[int | None] = [word_dict.get(word, UNK_IDX) for word in ["bos", "bos", *sentence, "eos", "eos"]]
            repeated = [[each] * length for each in [*ids[at : at + 5], predicate_dict.get(verb)]]
            near = [int(abs(position - at) <= 2) for position in range(length)]
            yield ids[2:-2], *repeated, list(near), [label_dict.get(label) for label in labels]

    return read


def get_dict() -> tuple[dict[str, int], dict[str, int], dict[str, int]]:
    """The ids of words, of verbs and of labels.

    Unlike Fluid, the roles are numbered in sorted order. Fluid's order changes with each process, which spoils a
    saved model.
    """
    return (
        load_dict(common.download(WORDDICT_URL, "conll05st", WORDDICT_MD5)),
        load_dict(common.download(VERBDICT_URL, "conll05st", VERBDICT_MD5)),
        load_label_dict(common.download(TRGDICT_URL, "conll05st", TRGDICT_MD5)),
    )


def get_embedding() -> str:
    """The path of a file of trained word vectors."""
    return common.download(EMB_URL, "conll05st", EMB_MD5)


def test() -> Reader:
    words, props = (f"conll05st-release/test.wsj/{kind}/test.wsj.{kind}.gz" for kind in ("words", "props"))
    return reader_creator(corpus_reader(common.download(DATA_URL, "conll05st", DATA_MD5), words, props), *get_dict())


def fetch() -> None:
    test()
    get_embedding()


__getattr__ = missing_names("paddle.dataset.conll05")
