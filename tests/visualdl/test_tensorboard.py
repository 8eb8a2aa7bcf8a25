"""Real TensorBoard, on loopback, and its pages in a browser."""

import json
import re
import subprocess
import sys
import time
import urllib.parse
import urllib.request

import numpy as np
import pytest
from browser import browser  # noqa: F401 (fixture)
from visualdl.logs import classifier, loop

from headrace.visualdl import LogWriter

pytestmark = pytest.mark.slow

TEXT = "<unk> *not bold* # 你好"
PAGE_TEXT = """
const text = node => node.nodeType == Node.TEXT_NODE ? node.data : ["STYLE", "SCRIPT"].includes(node.tagName) ? "" :
    [...node.childNodes, node.shadowRoot, node.contentDocument].filter(Boolean).map(text).join(" ");
return text(document.body);
"""


def write_logs(folder):
    random, writer = np.random.default_rng(0), LogWriter(folder)
    writer.as_mode("with loop").add_graph(loop())
    train = writer.as_mode("train")
    for step in range(40):
        train.add_scalar("loss", 9 if step >= 30 else 1 / (1 + step), step)
        train.add_histogram("weights", random.normal(step / 10, size=500), step)
    train = LogWriter(folder / "train")  # resumed
    for step in range(30, 50):
        train.add_scalar("loss", 1 / (1 + step), step)
    train.add_graph(classifier())
    train.add_text("sample", TEXT, 0)
    train.add_image("noise", random.random((32, 32, 3)), 0)
    train.add_audio("tone", np.sin(np.arange(800)), 0)
    train.add_hparams({"rate": 0.125, "optimizer": "adam"}, ["loss"])
    labels = random.integers(2, size=200)
    train.add_pr_curve("pr", labels, 0.3 * labels + 0.7 * random.random(200), 0)
    train.add_roc_curve("roc", labels, 0.3 * labels + 0.7 * random.random(200), 0)
    points = random.normal(size=(200, 8)) + 4 * labels[:, None]
    writer.as_mode("words").add_embeddings("词/vectors", points, [" ", "a\nb", *(f"w{row}" for row in range(198))])


def eventually(attempt):
    deadline = time.monotonic() + 120
    while not (result := attempt()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return result


@pytest.fixture
def address(tmp_path):
    write_logs(tmp_path / "log")
    command = [sys.executable, "-m", "tensorboard.main", "--logdir", "log", "--host", "127.0.0.1", "--port", "0"]
    output = tmp_path / "output"
    with output.open("w") as file, subprocess.Popen(command, cwd=tmp_path, stdout=file, stderr=file) as server:
        try:
            eventually(lambda: server.poll() is not None or "CTRL+C" in output.read_text())
            assert server.poll() is None, output.read_text()
            yield re.search(r"http://127\.0\.0\.1:\d+", output.read_text())[0]
        finally:
            server.terminate()


def test_every_tab_shows_the_run(address, browser, tmp_path):  # noqa: F811
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(route, **query):
        with opener.open(f"{address}/data/{route}?{urllib.parse.urlencode(query)}", timeout=60) as reply:
            return reply.read()

    tabs = {
        "scalars": r"loss.*\b30\s+(35\s+)?40\b",  # the ticks of a drawn chart
        "histograms": "weights",
        "distributions": "weights",
        "images": "noise",
        "audio": "tone",
        "text": re.escape(TEXT),
        "pr_curves": "step 0",
        "hparams": r"0\.125",
        "graphs": "features.*fc_0|fc_0.*features",
        "projector": r"Points:\s+200",
    }
    eventually(lambda: len(json.loads(get("runs"))) == 3)
    eventually(lambda: all(json.loads(get("plugins_listing"))[tab]["enabled"] for tab in tabs))

    losses = json.loads(get("plugin/scalars/scalars", run="train", tag="loss"))
    assert {step: value for _, step, value in losses} == {step: pytest.approx(1 / (1 + step)) for step in range(50)}
    for plugin, route, tag in [
        ("histograms", "histograms", "weights"),
        ("images", "images", "roc"),
        ("audio", "audio", "tone"),
        ("text", "text", "sample"),
        ("pr_curves", "pr_curves", "pr"),
    ]:
        assert json.loads(get(f"plugin/{plugin}/{route}", run="train", tag=tag))
    assert b"while_0/conditional_block_0" in get("plugin/graphs/graph", run="with loop")
    assert len(get("plugin/projector/tensor", run="words", name="词/vectors")) == 200 * 8 * 4
    assert len(get("plugin/projector/metadata", run="words", name="词/vectors").splitlines()) == 200

    for tab, wanted in tabs.items():
        browser.get("about:blank")
        browser.get(f"{address}/#{tab}")
        try:
            eventually(lambda wanted=wanted: re.search(wanted, browser.execute_script(PAGE_TEXT), re.DOTALL))
        finally:
            browser.save_screenshot(tmp_path / f"{tab}.png")
