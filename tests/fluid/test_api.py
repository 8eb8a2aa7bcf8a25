"""The API as a whole: its page, its table of refusals, and the original's table where that is at hand."""

import ast
import csv
import inspect
import re
import runpy
from pathlib import Path

import pytest

from headrace.cli.checking.meanings import Known, Unsupported, of_import
from headrace.fluid.refusals import REFUSALS

ROOT = Path(__file__).parents[2]
TABLE = ROOT.parent / "shared" / "fluid" / "api.tsv"

needs_table = pytest.mark.skipif(not TABLE.exists(), reason="needs ../shared/fluid/api.tsv")


def test_the_page_is_current():
    tool = runpy.run_path(str(ROOT / "tools" / "compatibility.py"))
    page = tool["page"]()
    host_calls = re.findall(r"`(\w+)`", page.partition("### Host calls")[2].partition("## ")[0])
    assert {"print", "py_func", "load", "save"} <= set(host_calls) and {"conv2d", "while"}.isdisjoint(host_calls)
    assert page == tool["PAGE"].read_text(encoding="utf-8"), "run `make docs`"


def test_no_difference_is_left_off_the_page():
    page = " ".join(runpy.run_path(str(ROOT / "tools" / "compatibility.py"))["page"]().split())
    sources = {path: path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.py")}
    openings = [
        (path.name, line) for path, text in sources.items() for line in re.findall(r"Unlike Fluid[^\n\"\\]*", text)
    ]
    assert openings and [(name, line) for name, line in openings if line not in page] == []


def test_each_refused_name_gives_its_own_advice():
    for refusal in REFUSALS:
        assert [of_import(name) for name in refusal.names] == [
            Unsupported(refusal.message(name)) for name in refusal.names
        ]


@pytest.fixture(scope="module")
def provided():
    with TABLE.open() as lines:
        rows = list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))
    return [(row, found.value) for row in rows if isinstance(found := meaning(row["name"]), Known)]


def meaning(name):
    return of_import(re.sub(r"^fluid", "paddle.fluid", name))


@needs_table
def test_other_spellings_resolve(provided):
    others = [name for row, _ in provided for name in row["other_spellings"].split()]
    assert [name for name in others if not isinstance(meaning(name), Known)] == []


@needs_table
def test_signatures_are_the_originals(provided):
    wrong = {}
    for row, value in provided:
        # Overloads and numbered arguments are those of C++, which scripts pass by position.
        if not row["signature"].startswith("(") or re.search(
            r"\) \| \(|\barg0\b|^\(\*args, \*\*kwargs\)", row["signature"]
        ):
            continue
        if hasattr(value, "_fields") or value is int:  # the table does not show those of a named tuple or a builtin
            continue
        ours = list(inspect.signature(value).parameters.values())
        ours = ours[1:] if ours and ours[0].name == "self" else ours
        if not agrees(ours, row["signature"].partition(" <")[0]):
            wrong[row["name"]] = f"{inspect.Signature(ours)} is not {row['signature']}"
    assert not wrong, "\n".join(map(str, wrong.items()))


def agrees(ours, text):
    """The same names, order and literal defaults. Ours may add optional ones, and have None for an empty list."""
    theirs = ast.parse(f"def f{text}: pass").body[0].args
    positional = [each for each in ours if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    shared, added = positional[: len(theirs.args)], positional[len(theirs.args) :]
    kinds = {each.kind.name for each in ours}
    defaults = [None] * (len(theirs.args) - len(theirs.defaults)) + theirs.defaults
    return (
        [each.name for each in shared] == [each.arg for each in theirs.args]
        and all(map(has_default, shared, defaults))
        and all(each.default is not each.empty for each in added)
        and (not theirs.vararg or "VAR_POSITIONAL" in kinds)
        and (not theirs.kwarg or not kinds.isdisjoint({"VAR_KEYWORD", "KEYWORD_ONLY"}))
    )


def has_default(parameter, default):
    if default is None or parameter.default is parameter.empty:
        return default is None and parameter.default is parameter.empty
    try:
        value = ast.literal_eval(default)
    except ValueError:
        return True
    ours = list(parameter.default) if isinstance(value, list) and parameter.default is not None else parameter.default
    return ours == value or (ours is None and value in ([], {}))
