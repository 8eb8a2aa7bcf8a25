"""jieba and LAC, unchanged, give what they gave on the original."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest
from legacy.launching import HEADRACE_RUN, PYTHON, launch, run_script, write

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


@pytest.mark.parametrize(("mode", "threads"), [("seg", 2), ("lac", 1)])
def test_lac_learns_to_cut_a_name_and_keeps_that_when_reloaded(mode, threads, tmp_path):
    words, tags = ["百度", "是", "一家", "水车沟", "高科技", "公司"], ["ORG", "v", "m", "LOC", "n", "n"]
    items = words if mode == "seg" else [f"{word}/{tag}" for word, tag in zip(words, tags)]
    lines = [" ".join(items[start:]) for start in range(4)] * 8
    source = f"""
        from LAC import LAC
        text, lac = {"".join(words)!r}, LAC(mode={mode!r})
        print(ascii(lac.run(text)))
        lac.train("tuned", "corpus.tsv", "corpus.tsv", iter_num=20, thread_num={threads})
        print(ascii(lac.run(text)))
        print(ascii(LAC("tuned", mode={mode!r}).run(text)))
    """
    write(tmp_path, {"corpus.tsv": "\n".join(lines)})
    before, *_, scores, after, reloaded = run_script(tmp_path, source)
    assert before != after == reloaded == ascii(words if mode == "seg" else [words, tags])
    assert scores.endswith("F1: 1.00000")


def test_the_benchmark_prints_a_rate_for_each_job(tmp_path):
    command = [*PYTHON, ROOT / "benchmarks" / "clients.py", "--seconds=0", "--rounds=1"]
    status, output, errors = launch(tmp_path, *command, FLUID_PYTHON="")
    assert status == 0, output + errors
    assert [line.endswith("/s") for line in output.splitlines()[1:]] == [True] * 8
