"""Train the library's models on the data of prepare.py, and print the manual's table.

    python benchmarks/library/run.py OUT [MODEL...]

Each model trains into OUT/runs, from an empty code cache, and is then scored on the test part.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time

from parts import parse_arguments

RUNS = {
    "resnet": "--data fashion --epochs 4",
    "mobilenet": "--data fashion --epochs 4",
    "image-search": "--data fashion --epochs 3",
    "ssd": "--data scenes --epochs 6",
    "faces": "--data faces --epochs 24",
    "crnn": "--data lines --epochs 4",
    "sentiment": "--data reviews",
    "tagger": "--data news",
    "ngram-lm": "--data bible",
    "lstm-lm": "--data bible",
    "transformer": "--data messages --epochs 8",
    "two-tower": "--data messages",
    "deepfm": "--data clicks",
}
LOWER_IS_BETTER = ("perplexity", "character error rate")


def headrace(folder, *words):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"HEADRACE_CACHE_DIR": cache}
        return subprocess.check_output([sys.executable, "-m", "headrace", *words], cwd=folder, env=environment)


def main():
    out, models = parse_arguments(__doc__, RUNS)
    baselines = json.loads((out / "baselines.json").read_text())
    for model in models:
        flags, run = RUNS[model].split(), f"runs/{model}"
        shutil.rmtree(out / run, ignore_errors=True)
        began = time.monotonic()
        headrace(out, "train", model, *flags, "-o", run)
        seconds = time.monotonic() - began
        test = max((out / flags[1]).glob("test*"))  # a table, if there is one beside the folder of its images
        metrics = json.loads(headrace(out, "eval", run, "--data", test, "--json"))["metrics"]
        metric, value = next(iter(metrics.items()))
        rivals = [each for each in baselines if (each["name"], each["metric"]) == (flags[1], metric)]
        best = (min if metric in LOWER_IS_BETTER else max)(rivals, key=lambda each: each["dev"])
        cells = [f"`{model} {RUNS[model]}`", metric, f"{value:.4g}", best["test"], best["baseline"], f"{seconds:.0f} s"]
        print("", *cells, "", sep=" | ", flush=True)
        print(json.dumps(metrics), file=sys.stderr)


if __name__ == "__main__":
    main()
