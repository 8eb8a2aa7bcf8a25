"""Score conventional methods on the data sets of prepare.py, with every setting chosen on dev.

    python benchmarks/library/baselines.py OUT [NAME...]

Prints a line of JSON for each baseline and metric, and keeps the lines in OUT/baselines.json, where they replace
those of the same data set. Where a set has several baselines for one metric, the one to beat is the best on dev.
"""

import json

import detection_baselines
import image_baselines
import tagging_baseline
import text_baselines
import translation_baselines
from parts import parse_arguments

BASELINES = {
    "fashion": image_baselines.score_fashion,
    "scenes": detection_baselines.score_scenes,
    "faces": detection_baselines.score_faces,
    "lines": image_baselines.score_lines,
    "reviews": text_baselines.score_reviews,
    "news": tagging_baseline.score_news,
    "bible": text_baselines.score_bible,
    "messages": translation_baselines.score_messages,
    "clicks": text_baselines.score_clicks,
}


def main():
    out, names = parse_arguments(__doc__, BASELINES)
    if missing := [name for name in names if not (out / name).is_dir()]:
        raise SystemExit(f"{out} lacks {', '.join(missing)}: run prepare.py first")
    saved = out / "baselines.json"
    for name in names:
        results = [{"name": name} | result for result in BASELINES[name](out / name)]
        print(*map(json.dumps, results), sep="\n", flush=True)
        earlier = json.loads(saved.read_text()) if saved.exists() else []
        saved.write_text(json.dumps([line for line in earlier if line["name"] != name] + results, indent=1) + "\n")


if __name__ == "__main__":
    main()
