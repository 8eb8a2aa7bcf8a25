"""What all commands have in common."""

import json
import re
from unittest.mock import patch

import numpy as np
import pytest
from deploying import nets
from deploying.running import HOST

from headrace.cli import main


def headrace(*words):
    with patch("sys.argv", ["headrace", *map(str, words)]):
        main()


def help_of(capsys, *words):
    with pytest.raises(SystemExit) as ended:
        headrace(*words, "--help")
    assert ended.value.code == 0
    return capsys.readouterr().out


def test_every_help_has_an_example_of_that_command(capsys):
    commands = re.findall(r"^    (\w+) ", help_of(capsys), re.MULTILINE)
    assert {"run", "check", "export"} < set(commands)
    assert [
        each for each in commands if not re.search(rf"examples?:\n  headrace {each}\b", help_of(capsys, each))
    ] == []


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["convert", "--to", "onnx", "-o", "out.onnx"], {"output": "out.onnx", "format": "onnx", "warnings": []}),
        (["quantize", "--data", "x.npy", "-o", "out"], {"output": "out", "method": "mse"}),
        (["export", "--target", HOST, "-o", "out"], {"inputs": [{"name": "x", "dtype": "float32", "shape": [-1, 4]}]}),
        (["show", "-o", "out.html"], {"output": "out.html"}),
    ],
)
def test_a_result_as_json_and_a_failure_as_a_message(tmp_path, monkeypatch, capsys, words, expected):
    monkeypatch.chdir(tmp_path)
    nets.saved(tmp_path / "model", nets.dense)
    np.save("x.npy", nets.normal(8, 4))
    with pytest.raises(SystemExit, match="absent"):
        headrace(words[0], "absent", *words[1:], "--json")
    headrace(words[0], "model", *words[1:], "--json")
    result = json.loads(capsys.readouterr().out)
    assert {key: result[key] for key in expected} == expected and (tmp_path / result["output"]).exists()


def test_check_gives_a_line_for_each_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.py").write_text("import paddle.v2\nprint 1")
    (tmp_path / "b.py").touch()
    with pytest.raises(SystemExit, match="1"):
        headrace("check", ".", "--json")
    found = map(json.loads, capsys.readouterr().out.splitlines())
    assert [(x["file"], len(x["problems"]), len(x["notes"])) for x in found] == [("a.py", 1, 1), ("b.py", 0, 0)]
