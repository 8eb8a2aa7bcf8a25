"""What the data sets and their baselines share: the three parts, tables and the command line."""

import argparse
import csv
from pathlib import Path

PARTS = ("train", "dev", "test")
HELD_OUT = ("dev", "test")
DIALECTS = {".csv": "excel", ".tsv": "excel-tab"}


def parse_arguments(description, known_names):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="the folder of the data sets")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known_names)} (default: all)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in known_names]:
        parser.error(f"no data set is called {unknown[0]}; choose from {', '.join(known_names)}")
    return arguments.out, arguments.names or list(known_names)


def shuffled(examples, rng):
    return [examples[index] for index in rng.permutation(len(examples))]


def split(examples, dev, test):
    """Hold out the last `dev + test` examples."""
    return {"train": examples[: -dev - test], "dev": examples[-dev - test : -test], "test": examples[-test:]}


def sizes(parts):
    return {part: len(examples) for part, examples in parts.items()}


def write_tables(folder, suffix, header, parts):
    for part, rows in parts.items():
        with open(folder / f"{part}{suffix}", "w", encoding="utf-8", newline="") as file:
            csv.writer(file, DIALECTS[suffix], lineterminator="\n").writerows([header, *rows])
    return sizes(parts)


def read_columns(path):
    with open(path, encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file, DIALECTS[path.suffix])
    return dict(zip(header, map(list, zip(*rows))))


def read_tables(folder, suffix):
    return {part: read_columns(folder / f"{part}{suffix}") for part in PARTS}


def result(baseline, metric, values):
    """One line of the report, from the metric's value on each held-out part."""
    return {"baseline": baseline, "metric": metric} | {part: round(float(values[part]), 4) for part in HELD_OUT}
