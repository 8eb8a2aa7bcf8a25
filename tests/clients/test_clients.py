"""jieba and LAC, unchanged, give what they gave on the original."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest
from legacy.launching import HEADRACE_RUN, PYTHON, launch

ROOT = Path(__file__).parents[2]
RECORDINGS = ROOT.parent / "shared" / "fluid" / "clients"

pytestmark = [
    pytest.mark.clients,
    pytest.mark.skipif(not (find_spec("jieba") and find_spec("LAC")), reason="needs jieba and LAC"),
]


@pytest.mark.skipif(not RECORDINGS.exists(), reason="needs ../shared/fluid/clients")
@pytest.mark.parametrize(
    ("client", "mode"), [("jieba", "cut"), ("jieba", "posseg"), ("lac", "seg"), ("lac", "lac"), ("lac", "rank")]
)
def test_outputs_are_the_originals(client, mode, tmp_path):
    recording = RECORDINGS / f"{client}.json"
    sentences = json.loads(recording.read_bytes())["sentences"]
    status, output, errors = launch(tmp_path, *HEADRACE_RUN, Path(__file__).with_name("analyse.py"), recording, mode)
    assert status == 0, errors
    report, expected = json.loads(output), [sentence[mode] for sentence in sentences]
    assert report["singly"] == expected
    # jieba falls back to its dictionary without an error.
    assert report["decodings"] == sum(bool(sentence["text"]) for sentence in sentences)
    if client == "lac":
        assert report["together"] == expected


def test_the_benchmark_prints_a_rate_for_each_job(tmp_path):
    command = [*PYTHON, ROOT / "benchmarks" / "clients.py", "--seconds=0", "--rounds=1"]
    status, output, errors = launch(tmp_path, *command, FLUID_PYTHON="")
    assert status == 0, output + errors
    assert [line.endswith("/s") for line in output.splitlines()[1:]] == [True] * 8
