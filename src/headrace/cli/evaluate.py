"""`headrace eval`: one run's metrics, or several runs side by side."""

import argparse
from typing import Any

from headrace.cli import flags
from headrace.cli.commands import new_command
from headrace.cli.parsing import AddParser
from headrace.cli.printing import print_json, print_table


def add_command(add_parser: AddParser) -> None:
    examples = ("eval runs/reviews", "eval runs/first runs/second --data photos/test")
    parser = new_command(add_parser, "eval", _evaluate, "evaluate runs, and compare them", *examples)
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a folder that `headrace train` wrote")
    parser.add_argument("--data", metavar="PATH", help="labelled examples; by default those that training held out")
    flags.add_reading(parser)
    flags.add_machine(parser)


def _evaluate(options: argparse.Namespace) -> None:
    flags.use_settings(options)
    from headrace.models import Run
    from headrace.models.records import read_record
    from headrace.models.settings import flag_of

    runs = [Run(folder, **flags.reading(options)) for folder in options.runs]
    records = [read_record(run.folder) for run in runs]
    metrics = [run.evaluate(options.data) for run in runs]
    data = [options.data or record.data["held_out"]["sha256"][:8] for record in records]
    facts: list[dict[str, Any]] = [
        {"run": name, "model": x.model, "data": checksum, "epochs done": x.epochs_done, "seconds": x.seconds}
        for name, x, checksum in zip(options.runs, records, data)
    ]
    if options.json:
        return print_json(each | {"settings": x.settings, "metrics": y} for each, x, y in zip(facts, records, metrics))
    settings = [{flag_of(name): value for name, value in record.settings.items()} for record in records]
    differing = [row for row in _rows(settings) if len(set(row[1:])) > 1]
    print_table(_rows(facts) + differing + _rows(metrics))
    if len(set(data)) > 1:
        print("\nThese runs held out different data. To compare them, give --data that none of them trained on.")


def _rows(columns: list[dict[str, Any]]) -> list[list[Any]]:
    names = dict.fromkeys(name for column in columns for name in column)
    return [[name, *(column.get(name) for column in columns)] for name in names]
