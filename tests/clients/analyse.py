"""For `headrace run`: prints as JSON what a client makes of the recorded sentences, and how often its net ran."""

import json
import sys
from pathlib import Path

import paddle  # noqa: F401  (if jieba cannot import it, jieba runs pip)

from headrace.execution import Step


def watch_steps():
    """A list that gains the operator types of each step that runs."""
    seen, run = [], Step.run

    def watched(step, *arguments):
        seen.append({op.type for op in step._flow.ops})
        return run(step, *arguments)

    Step.run = watched
    return seen


def with_jieba(mode):
    import jieba.posseg

    jieba.enable_paddle()
    if mode == "cut":
        return lambda text: list(jieba.cut(text, use_paddle=True))
    return lambda text: [[pair.word, pair.flag] for pair in jieba.posseg.cut(text, use_paddle=True)]


def with_lac(mode):
    from LAC import LAC

    return LAC(mode=mode).run


if __name__ == "__main__":
    recording, mode = Path(sys.argv[1]), sys.argv[2]
    texts = [sentence["text"] for sentence in json.loads(recording.read_bytes())["sentences"]]
    analyse = with_lac(mode) if recording.stem == "lac" else with_jieba(mode)
    steps = watch_steps()
    report = {"singly": [analyse(text) for text in texts]}
    report["decodings"] = sum({"gru", "crf_decoding"} <= types for types in steps)
    if recording.stem == "lac":
        report["together"] = analyse(list(texts))
    print(json.dumps(report))
