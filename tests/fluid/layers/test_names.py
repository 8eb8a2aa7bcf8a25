"""Every layer is documented, and has the original's signature."""

import csv
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

from headrace import fluid
from headrace.fluid import layers

ROOT = Path(__file__).parents[3]
TABLE = ROOT.parent / "shared" / "fluid" / "api.tsv"
LAYERS = {name: each for name, each in vars(layers).items() if inspect.isfunction(each)}
LAYERS = {name: each for name, each in LAYERS.items() if each.__module__.startswith(layers.__name__)}


def test_every_layer_is_in_the_docs():
    assert set(LAYERS) <= set(re.findall(r"`(\w+)`", (ROOT / "docs" / "layers.md").read_text()))


@pytest.mark.skipif(not TABLE.exists(), reason="needs ../shared/fluid/api.tsv")
def test_signatures_are_the_originals():
    with TABLE.open() as lines:
        theirs = {row[0]: row[1] for row in csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)}
    for name, layer in LAYERS.items():
        parameters = [each.replace(annotation=each.empty) for each in inspect.signature(layer).parameters.values()]
        ours = re.sub(r"<VarType\.(\w+): \d+>", r"VarType.\1", str(inspect.Signature(parameters)))
        assert ours == theirs[f"fluid.layers.{name}"], name


def test_every_exported_name_exists():
    for found in pkgutil.walk_packages(fluid.__path__, "headrace.fluid."):
        module = importlib.import_module(found.name)
        assert [name for name in getattr(module, "__all__", ()) if not hasattr(module, name)] == [], found.name
