"""The manual's links lead somewhere, and its examples are ones that headrace takes."""

import re
import shlex
from importlib import import_module
from importlib.metadata import metadata
from operator import attrgetter

import pytest
from examples.pages import PAGES, ROOT, blocks, prose

from headrace.cli import parsed
from headrace.cli.checking import reports

README, TWIN, API = ROOT / "README.md", ROOT / "README.zh.md", ROOT / "docs/api.md"
each_page = pytest.mark.parametrize("page", PAGES, ids=[str(page.relative_to(ROOT)) for page in PAGES])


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
            assert callable(parsed(shlex.split(line.removesuffix("&"), comments=True)[1:]).command), line


@each_page
def test_python_uses_only_what_is_there(page, tmp_path):
    for number, block in enumerate(blocks(page, "python")):
        (tmp_path / f"block{number}.py").write_text(f"import paddle.fluid as fluid\n{block}", "utf-8")
    assert [problem for report in reports([tmp_path]).values() for problem in report.problems] == []


def test_the_extras_that_it_names_are_there():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    named = re.findall(r"""(?:headrace|"\.)\[(\w+)\]|[Tt]he extra `(\w+)`""", text)
    extras = set(metadata("headrace").get_all("Provides-Extra"))
    assert {"serve"} < set(map("".join, named)) <= extras
    assert extras - set(re.findall(r"`(\w+)`", prose(README))) == {"dev"}


def test_every_page_is_in_the_readme():
    listed = {ROOT / link for link in re.findall(r"\((docs/[\w/-]+\.md)", prose(README))}
    assert listed == set(ROOT.glob("docs/**/*.md"))


def test_the_readmes_are_twins():
    def outline(page):
        text = prose(page).replace("README.zh.md", "README.md")
        commands = [shlex.split(block, comments=True) for block in blocks(page, "sh")]
        links = {link.partition("#")[0] for link in re.findall(r"\]\((.*?)\)", text)}
        return text.count("\n## "), links, set(re.findall(r"`(.*?)`", text)), commands, blocks(page, "python")

    assert outline(TWIN) == outline(README)


def public_names():
    """By module, those that are not the originals'."""
    found = {}
    for module, names in re.findall(r"^\| `(\S+)` \| (`.*?`) \|", prose(API).partition("headrace's own")[2], re.M):
        found.setdefault(module, set()).update(names.replace("`", "").split())
    return found


def test_the_public_api_is_there():
    for module, names in public_names().items():
        attrgetter(*names)(import_module(module))
    for module in ("headrace", "headrace.custom", "headrace.models", "headrace.fluid.tables"):
        assert public_names()[module] == set(import_module(module).__all__)


@each_page
def test_examples_import_only_the_public_api(page):
    public = {f"{module}.{name}" for module, names in public_names().items() for name in names}
    public |= set(re.findall(r"^\| `(\S+)` \|", prose(API), re.MULTILINE))
    imports = re.findall(r"^from (headrace\S*) import (.*)", "".join(blocks(page, "python")), re.MULTILINE)
    used = {f"{module}.{name.split()[0]}" for module, names in imports for name in names.split(",")}
    originals = ("headrace.fluid.", "headrace.caffe.", "headrace.theano.", "headrace.visualdl.")
    assert [name for name in used - public if not name.startswith(originals)] == []
