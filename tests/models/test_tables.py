"""CSV, TSV and JSON Lines as they are really saved."""

import json

import numpy as np
import pytest

from headrace.errors import ProgramError
from headrace.models.catalogue import MODELS
from headrace.models.data import parts
from headrace.models.data.queries import texts_in

CLEAN = 'text,label\n"Good, très bon",pos\n"It said ""no""",neg\n好,pos\nmeh; so-so,neg\n'
ROWS = [("Good, très bon", "pos"), ('It said "no"', "neg"), ("好", "pos"), ("meh; so-so", "neg")]
TABS = "text\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in ROWS)
SEMICOLONS = 'text;label\nGood, très bon;pos\n"It said ""no""";neg\n好;pos\n"meh; so-so";neg\n'


@pytest.fixture
def read(tmp_path):
    def read(contents, model="sentiment", suffix=".csv", **settings):
        path = tmp_path / f"données 1{suffix}"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return parts.read_part(MODELS[model](**settings).read, path)

    return read


@pytest.mark.parametrize(
    "contents",
    [
        CLEAN,
        TABS,
        SEMICOLONS,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "".join(f"\ufeff{line}\r\r\n" for line in CLEAN.splitlines()),
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\n\n") + " \n,\n",
        CLEAN.replace("\n", ",,\n"),
        "".join(f",{line}\n" for line in CLEAN.splitlines()),
        CLEAN.replace(",pos", ", pos ").replace("text,label", " Text , LABEL"),
        "Reviews of May,\n,\n" + CLEAN,
        "Reviews\n\n" + SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        TABS.replace('It said "no"', '"It said ""no"""').replace("\n", "\r\n").encode("utf-16"),
        CLEAN.removeprefix("text,label\n"),
        CLEAN.replace("text,label", "Kommentar,Bewertung"),
        "".join(f"{label}\t{text}\n" for text, label in ROWS),
        "id\tlabel\ttext_a\n" + "".join(f"{at}\t{label}\t{text}\n" for at, (text, label) in enumerate(ROWS)),
    ],
)
def test_every_form_reads_like_the_clean_file(contents, read):
    assert read(contents) == ROWS


def test_json_lines(read):
    lines = [json.dumps({"label": label, "user": {"id": 1}, "text": text}) for text, label in ROWS]
    assert read("\ufeff" + "\r\n\r\n".join(lines), suffix=".JSONL") == ROWS
    assert read('{"text": "cut \\ud83d", "label": 1}', suffix=".json") == [("cut ?", "1")]
    clicks = read('{"click": true, "tags": ["a", 7]}\n{"click": 0, "tags": null, "age": 2.5}', "deepfm", ".jsonl")
    assert [each[:2] for each in clicks] == [({"tags": "a|7", "age": ""}, True), ({"tags": "", "age": "2.5"}, False)]
    assert read("\n".join(lines), "ngram-lm", ".jsonl") == [text for text, _ in ROWS]


def test_unknown_keys_are_never_data(read, tmp_path):
    assert read('{"stars": 5, "words": "good"}', suffix=".jsonl", columns="2,1") == [("good", "5")]
    with pytest.raises(ProgramError, match=r"cannot find the keys text and label in \['stars', 'words'\]"):
        read('{"stars": 5, "words": "good"}', suffix=".jsonl")
    assert read('{"words": "good"}', "ngram-lm", ".jsonl") == ["good"]
    with pytest.raises(ProgramError, match="the objects have 1001 different keys"):
        read("".join(f'{{"{number}": 1}}\n' for number in range(1001)), suffix=".jsonl")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"text": "no label"}', "the label is empty"),
        ('{"text": ', "the line is not a JSON object: Expecting value"),
        ('["good", 1]', "the line is not a JSON object: it holds another kind"),
        pytest.param("[" * 100_000, "the line is not a JSON object", id="nested"),
    ],
)
def test_a_bad_line_of_json_is_named(line, message, read):
    with pytest.raises(ProgramError, match=f"1.jsonl:3: {message}"):
        read(f'{{"text": "good", "label": 1}}\n\n{line}', suffix=".jsonl")


@pytest.mark.parametrize(("first", "other"), [("pos", "POS"), ("pos", "pos."), ("1", "1.0"), ("é", "e\u0301")])
def test_a_label_that_is_spelt_in_two_ways_is_noted(first, other, read, capsys):
    assert read(f"text,label\na,{first}\nb,10\nc,{other}\n") == [("a", first), ("b", "10"), ("c", other)]
    [note] = capsys.readouterr().err.splitlines()
    assert f"1.csv:4: {other!r} and {first!r}, of " in note


def test_a_heading_that_is_read_as_data_is_noted(read, capsys):
    assert read("Reviews\n\ntext\ngood\n", "ngram-lm") == ["Reviews", "text", "good"]
    assert "1.csv:3 is like a header, but is read as data" in capsys.readouterr().err


@pytest.mark.parametrize("model", ["sentiment", "two-tower", "ngram-lm"])
def test_accents_match_however_they_are_saved(model, read):
    trained, loaded = MODELS[model](), MODELS[model]()
    trained.fit(read(CLEAN, model))
    vars(loaded).update(trained.learned)
    assert loaded.words("E\u0301te\u0301 か\u3099") == ["été", "が"]


def test_an_encoding_can_be_named(read):
    with pytest.raises(ProgramError, match=r"données 1.csv:2: the text is not utf-8\nhint: .* --encoding"):
        read(CLEAN.encode("gb18030"))
    assert read(CLEAN.encode("gb18030"), encoding="gb18030") == ROWS
    with pytest.raises(ProgramError, match="there is no encoding 'klingon'"):
        read(CLEAN, encoding="klingon")


@pytest.mark.parametrize("columns", ["words,stars", "Words , STARS", "3,2"])
def test_columns_can_be_chosen(columns, read):
    assert read("id,stars,words\n1,5,fine\n2,1,poor\n3,5,great\n", columns=columns) == [
        ("fine", "5"),
        ("poor", "1"),
        ("great", "5"),
    ]


def test_quotes_in_tsv(read):
    """A program's stray quotes are text, and a spreadsheet's hold a cell together."""
    assert read('text\tlabel\n"Great" it is\tpos\n"open\tneg\nshut"\tneg\n') == [
        ('"Great" it is', "pos"),
        ('"open', "neg"),
        ('shut"', "neg"),
    ]
    assert read('text\tlabel\r\n"two\nlines"\tpos\r\n"a\ttab"\tneg\r\n') == [("two\nlines", "pos"), ("a\ttab", "neg")]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (CLEAN + "good, I think,pos\n", r":6: the row has 3 cells, and should have 2\nhint: .*quotes"),
        (CLEAN + "\nno label\n", ":7: the row has 1 cells"),
        (CLEAN + '"two\nlines",pos\nfine,\n', ":8: the label is empty"),
        (CLEAN + " ,pos\n", ":6: the text is empty"),
        (CLEAN + '"never closed,pos\nmore,neg\n', ":6: the row cannot be read"),
        ("sep=,\n" + CLEAN + "a,b,c\n", ":7: the row has 3 cells"),
        ("a,b,c\n1,2,3\n", r":1: cannot find the columns text and label in \['a', 'b', 'c'\]\nhint: .*--columns"),
        ("good; really,pos\nbad; truly,neg\n", ": semicolons and commas cut the rows equally well"),
        ("text,label\n", ": there are no examples"),
        ("\n\n", ": the file has no rows"),
        (b"PK\x03\x04\x00\x00", ":1: there is a zero byte"),
        (b"PK\x03\x04\x00\xff", ":1: the text is not utf-8\nhint: save it as UTF-8 text \\(a workbook as CSV"),
    ],
)
def test_a_bad_row_is_named(contents, message, read):
    with pytest.raises(ProgramError, match="données 1.csv" + message):
        read(contents)


def test_clicks(read):
    clean = read("User ID,click,tags\n7,1,a|b\n8,0,\n", "deepfm")
    assert [(each.values, each.is_click) for each in clean] == [
        ({"user_id": "7", "tags": "a|b"}, True),
        ({"user_id": "8", "tags": ""}, False),
    ]
    saved = read("\ufeffClicks;;;\r\nUser ID;Click;tags;\r\n7;TRUE;a|b;\r\n8;FALSE;;\r\n;;;\r\n", "deepfm")
    assert parts.checksum(saved) == parts.checksum(clean)
    assert read("1\t\tx\n0\t5\ty\n", "deepfm", label="1")[1].values == {"2": "5", "3": "y"}


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("label,price\n1,2\n5,3\n", ":3: the label must be 0 or 1, but is '5'"),
        ("label;price\n1;2\n0;3,500\n", ":3: price must be a number, but is '3,500'"),
        ("label;price\n1;2,5\n0;1.200\n", ":3: price must be a number, but is '1.200'"),
        ("label,price\n1,inf\n", ":2: price must be a number"),
        ("bought,price\n1,2\n", ":1: there is no header with the column label or click"),
        ("label,a,A\n1,2,3\n", ": two columns are called a"),
    ],
)
def test_a_bad_click_is_named(contents, message, read):
    with pytest.raises(ProgramError, match=message):
        read(contents, "deepfm", numeric="price")


def test_parallel_text_in_two_files(tmp_path):
    (tmp_path / "train.en").write_text("\ufeffa cat\r\n\r\na dog\r\n", "utf-8")
    (tmp_path / "train.fr").write_text("un chat\n\nun chien\n\n")

    def read(columns):
        return parts.read_part(MODELS["transformer"](columns=columns).read, parts.training_part(tmp_path))

    assert read("fr,en") == [("un chat", "a cat"), ("un chien", "a dog")]
    with pytest.raises(ProgramError, match="as in --columns en,fr"):
        read("")
    (tmp_path / "train.fr").write_text("un chat\nun chien\n")
    with pytest.raises(ProgramError, match=r"train.en: it has 3 lines, but .*train.fr has 2"):
        read("en,fr")
    (tmp_path / "train.fr").write_text("un chat\noui\nun chien\n")
    with pytest.raises(ProgramError, match=r"train.en:2: the line is empty"):
        read("en,fr")


def test_one_known_title_places_both_columns(read):
    assert read("answer,prompt\nParis,capital?\n", "two-tower") == [("capital?", "Paris")]
    assert read("English,Translation\ncat,chat\n", "transformer") == [("cat", "chat")]


def test_a_row_like_a_header_amid_others_is_data(read, capsys):
    assert len(read("Go\tVa\nHi\tSalut\ntranslation\tsource\nBye\tAdieu\n", "transformer")) == 4
    assert "its first row is read as a pair" in capsys.readouterr().err


def test_decimal_commas_and_missing_numbers(read):
    def ids(text):
        (recipe := MODELS["deepfm"](numeric="price")).fit(examples := read(text, "deepfm", numeric="price"))
        return np.array(recipe.feed(examples)["ids"]).ravel().tolist()

    found = ids("label,price\n1,12.5\n0,\n0,1.2\n1,12.6\n")
    assert ids("label;price\n1;12,5\n0;#N/A\n0;1,200\n1;12,6\n") == found
    assert (len(set(found)), found[0]) == (3, found[3])


def test_clicks_to_predict_need_no_label(read, tmp_path):
    (recipe := MODELS["deepfm"](label="1")).fit(read("1\ta\tx\n0\tb\ty\n", "deepfm", label="1"))
    (path := tmp_path / "new.tsv").write_text("b\tx\n")
    assert recipe.inputs(path)[0].values == {"2": "b", "3": "x"}
    path.write_text("1\tb\tx\tz\n")
    with pytest.raises(ProgramError, match=r"new.tsv:1: the row has 4 cells, and should have 3"):
        recipe.inputs(path)


@pytest.mark.parametrize(
    ("contents", "trained_on", "asked", "expected"),
    [
        ("text,id\ngood,17\n", "2", "", ["good"]),
        ("17,good\n", "2", "", ["good"]),
        ("good\nbad\n", "2", "", ["good", "bad"]),
        ('text\n"two\nlines"\n5" disk\n', "", "", ["two\nlines", '5" disk']),
        ("text,note\na,good\n", "", "2", ["good"]),
        ("words,text\ngood,a\n", "words", "", ["good"]),
        ("text,id\ngood,17\n", "", "nope", "cannot find the column nope"),
        ("text\ngood, very\nbad, very\n", "", "", ":2: the row has 2 cells, and should have 1"),
    ],
)
def test_the_column_to_predict(contents, trained_on, asked, expected, tmp_path):
    (path := tmp_path / "new.csv").write_text(contents)
    if isinstance(expected, list):
        assert texts_in(path, ["text"], "utf-8", trained_on, asked) == expected
    else:
        with pytest.raises(ProgramError, match=expected):
            texts_in(path, ["text"], "utf-8", trained_on, asked)


@pytest.mark.parametrize(
    ("entries", "training", "held_out"),
    [
        ("Training/a Testing/a", "Training", "Testing"),
        ("car/1.png train/1.png", "", None),
        ("train.csv train.xlsx valid.csv test.csv", "train.csv", "valid.csv"),
        ("cat/1.png dog/1.png train.py train.log test.py", "", None),
        ("train/a train.py train.zip val.sh test/a", "train", "test"),
        ("train.en train.py", "train", None),
        ("train.en train.fr train.jsonl", "train", None),
        ("train.jsonl train.py", "train.jsonl", None),
        ("ImageSets/Main/train.txt ImageSets/Main/val.txt", "ImageSets/Main/train.txt", "ImageSets/Main/val.txt"),
    ],
)
def test_parts(entries, training, held_out, tmp_path):
    for path in map(tmp_path.joinpath, entries.split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert parts.training_part(tmp_path) == tmp_path / training
    assert parts.held_out_part(tmp_path) == (held_out and tmp_path / held_out)
