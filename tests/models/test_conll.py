import pytest

from headrace.errors import ProgramError
from headrace.models.data.conll import read_conll

WORDS = [("张三", "nr"), ("爱", "v"), ("北京", "ns")]


@pytest.fixture
def words(tmp_path):
    def read(text):
        (path := tmp_path / "tagged.conll").write_bytes(text.encode())
        return [[(text[start:end], tag) for start, end, tag in spans] for text, spans in read_conll(path, "utf-8")]

    return read


@pytest.mark.parametrize(
    "sentence",
    [
        "张三\tnr\n爱\tv\n北京\tns\n",
        "张三  nr \r\n爱 v\r\n北京 ns\r\n",
        "张三 nr\r\r\n爱 v\r\r\n北京 ns\r\r\n",
        "张 B-nr\n三 I-nr\n爱 B-v\n北 B-ns\n京 I-ns\n",
        "张 B-nr\n三 E-nr\n爱 S-v\n北 B-ns\n京 E-ns\n",
        "张 nr-B\n三 nr-I\n爱 v-B\n北 ns-B\n京 ns-I\n",
        "张 x B-nr\n三 x I-nr\n爱 v O\n北京 x B-ns\n",
        "# sent_id = 1\n" + "".join(f"{at}\t{x}\t_\t{tag}" + "\t_" * 6 + "\n" for at, (x, tag) in enumerate(WORDS, 1)),
    ],
)
def test_every_scheme_gives_the_same_words(sentence, words):
    assert words(f"\ufeff{sentence}\n \n{sentence}") == [WORDS, WORDS]


def test_english_keeps_its_spaces(words):
    text = "-DOCSTART- -X- -X- O\n\nNew NNP I-NP I-LOC\nYork NNP I-NP I-LOC\n# SYM O O\nwins VBZ I-VP O\n"
    assert words(text) == [[("New York", "LOC"), ("#", "SYM"), ("wins", "VBZ")]]


def test_a_tag_that_is_spelt_in_two_ways_is_noted(words, capsys):
    assert words("New B-LOC\nYork I-loc\n") == [[("New", "LOC"), ("York", "loc")]]
    assert "tagged.conll:2: 'loc' and 'LOC', of " in capsys.readouterr().err


def test_a_bad_line_is_named(words):
    with pytest.raises(ProgramError, match=r"tagged.conll:4: a token's line should have 2 columns, but this has 1"):
        words("张三 nr\n爱 v\n\n北京\n")


def test_one_odd_line_does_not_change_the_others(words):
    text = "New B-LOC\nYork I-LOC\nsays O\n\nツ O\n"
    assert words(text)[0] == [("New York", "LOC"), ("says", "O")]
    with pytest.raises(ProgramError, match=r"conll:3: most tags are like B-PER, I-PER and O, but this is '0'"):
        words(text.replace("says O", "says 0"))
