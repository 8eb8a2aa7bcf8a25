"""English and German captions. A sample is the source's ids, the target's, and the id that follows each of those."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from headrace.errors import user_line
from headrace.files import atomic_write
from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.dataset import archives, common
from headrace.fluid.paddle.dataset.words import numbered, sentence_pairs
from headrace.fluid.paddle.reader.decorator import Reader

__all__ = ["fetch", "get_dict", "test", "train", "validation"]

DATA_URL, DATA_MD5 = "http://paddlemodels.bj.bcebos.com/wmt/wmt16.tar.gz", "0c38be43600334966403524a40dcd81e"

TOTAL_EN_WORDS, TOTAL_DE_WORDS = 11250, 19220
START_MARK, END_MARK, UNK_MARK = "<s>", "<e>", "<unk>"

_LANGUAGES = ("en", "de")


def _column(language: str) -> int:
    if language not in _LANGUAGES:
        raise user_line().error(f"the language must be 'en' or 'de', got {language!r}")
    return _LANGUAGES.index(language)


@cache
def _commonest_first(path: str, column: int) -> list[str]:
    with archives.reading(path):
        pairs = sentence_pairs(archives.tar_file(path, "wmt16/train"))
        return [word for word, _ in Counter(word for pair in pairs for word in pair[column]).most_common()]


def get_dict(lang: str, dict_size: int, reverse: bool = False) -> dict[Any, Any]:
    """Ids for the three marks and then the commonest words; with `reverse`, from ids to words.

    It is kept beside the archive, as `LANG_SIZE.dict`, and that file is used if it has the right length.

    Unlike Fluid, it may be called before any reader has run.
    """
    column = _column(lang)
    size = min(dict_size, (TOTAL_EN_WORDS, TOTAL_DE_WORDS)[column])
    if size < 3:
        raise user_line().error(f"a dictionary holds three marks, so its size cannot be {dict_size}")
    saved = Path(common.DATA_HOME, "wmt16", f"{lang}_{size}.dict")
    with archives.reading(str(saved)):
        words = [word.decode() for word in archives.lines(saved.read_bytes())] if saved.exists() else []
    if len(words) != size:
        words = [START_MARK, END_MARK, UNK_MARK, *_commonest_first(fetch(), column)][:size]
        with suppress(OSError), atomic_write(saved) as file:  # the folder may be read-only
            file.write("".join(f"{word}\n" for word in words).encode())
    return dict(enumerate(words)) if reverse else numbered(words)


def _reader(part: str, source_size: int, target_size: int, language: str) -> Reader:
    column, path = _column(language), fetch()

    def read() -> Iterator[tuple[list[int], ...]]:
        source_ids, target_ids = get_dict(language, source_size), get_dict(_LANGUAGES[1 - column], target_size)
        with archives.reading(path):
            start, end, unknown = (source_ids[mark] for mark in (START_MARK, END_MARK, UNK_MARK))
            for pair in sentence_pairs(archives.tar_file(path, f"wmt16/{part}")):
                source = [source_ids.get(word, unknown) for word in pair[column]]
                target = [target_ids.get(word, unknown) for word in pair[1 - column]]
                yield [start, *source, end], [start, *target], [*target, end]

    return read


def train(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    return _reader("train", src_dict_size, trg_dict_size, src_lang)


def test(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    return _reader("test", src_dict_size, trg_dict_size, src_lang)


def validation(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    return _reader("val", src_dict_size, trg_dict_size, src_lang)


def fetch() -> str:
    return common.download(DATA_URL, "wmt16", DATA_MD5, "wmt16.tar.gz")


__getattr__ = missing_names("paddle.dataset.wmt16")
