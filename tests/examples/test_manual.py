"""The manual's links lead somewhere, and its examples are ones that headrace takes."""

import re
import shlex
import textwrap
from pathlib import Path

import pytest

from headrace.cli import parsed
from headrace.cli.checking import reports

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])


def blocks(page, language):
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [*map(textwrap.dedent, found)]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@each_page
def test_links(page):
    def is_broken(file, anchor):
        target = page.parent / file if file else page
        return not target.exists() or (anchor and anchor not in anchors(target))

    links = re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    assert [link for link in links if is_broken(*link)] == []


@each_page
def test_command_lines(page):
    for line in "\n".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if line.startswith("headrace "):
            assert callable(parsed(shlex.split(line, comments=True)[1:]).command), line


@each_page
def test_python_uses_only_what_is_there(page, tmp_path):
    for number, block in enumerate(blocks(page, "python")):
        (tmp_path / f"block{number}.py").write_text(f"import paddle.fluid as fluid\n{block}", "utf-8")
    assert [problem for report in reports([tmp_path]).values() for problem in report.problems] == []


def test_every_page_is_in_the_readme_and_both_readmes_have_one_example():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", prose(ROOT / "README.md")))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}
    assert blocks(ROOT / "README.zh.md", "python") == blocks(ROOT / "README.md", "python")
