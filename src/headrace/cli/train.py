"""`headrace models` and `headrace train`."""

import argparse
from collections.abc import Callable
from typing import Any

from headrace.cli.commands import new_command, print_json, print_table

_USAGE = "headrace train {} --data PATH -o RUN [--held-out PATH] [--json] [SETTINGS]"


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    new_command(add_parser, "models", _list, "list the models that can be trained", "models")
    examples = (
        "train resnet --data photos -o runs/first",
        "train resnet --help",
        "launch --nproc 2 -m headrace train tagger --data news.conll -o runs/news",
    )
    summary = "train a model of the library, or go on with a run"
    parser = new_command(add_parser, "train", _train, summary, *examples, usage=_USAGE.format("MODEL"))
    parser.add_argument("model", metavar="MODEL", help="one that `headrace models` lists")
    _add_paths(parser)


def split_arguments(words: list[str]) -> tuple[list[str], list[str]]:
    """What follows the model is parsed once its settings are known, since loading those takes a while."""
    return (words[:2], words[2:]) if len(words) > 1 and not words[1].startswith("-") else (words, [])


def _add_paths(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", metavar="PATH", help="the examples, or a folder with the parts train, and dev, val or test")
    add("--held-out", metavar="PATH", help="examples to evaluate on; by default that second part, or else a tenth")
    add("-o", "--output", metavar="RUN", help="a new folder, or that of a run to go on with")


def _list(options: argparse.Namespace) -> None:
    from headrace.models.catalogue import MODELS
    from headrace.models.settings import settings_of

    if options.json:
        defaults = {
            name: {key: each.default for key, each in settings_of(kind).items()} for name, kind in MODELS.items()
        }
        print_json(
            {"name": x.name, "summary": x.summary, "reads": x.reads, "settings": defaults[x.name]}
            for x in MODELS.values()
        )
    else:
        print_table([row for x in MODELS.values() for row in ([x.name, x.summary], ["", f"  reads {x.reads}"])])
        print("\n`headrace train MODEL --help` lists a model's settings.")


def _train(options: argparse.Namespace) -> None:
    from headrace.models import train
    from headrace.models.catalogue import recipe_named
    from headrace.models.settings import settings_of

    parser = _parser_for(kind := recipe_named(options.model))
    parser.parse_args(options.arguments, options)
    if options.output is None:
        parser.error("the run needs a folder: give -o RUN")
    settings = {name: getattr(options, name) for name in settings_of(kind) if hasattr(options, name)}
    if metrics := train(options.model, options.data, options.output, options.held_out, **settings):
        print_json([metrics]) if options.json else print_table(list(metrics.items()))


def _parser_for(kind: Any) -> argparse.ArgumentParser:
    from headrace.models.settings import settings_of

    parser = argparse.ArgumentParser(
        prog=f"headrace train {kind.name}",
        usage=_USAGE.format(kind.name),
        description=f"{kind.summary}. It reads {kind.reads}.",
        epilog=f"example: headrace train {kind.name} --data PATH -o runs/{kind.name} --epochs 2",
    )
    _add_paths(parser)
    parser.add_argument("--json", action="store_true", help="print the metrics as JSON")
    group = parser.add_argument_group("settings")
    for setting in settings_of(kind).values():
        text = setting.about.text + (f" (default: {setting.default})" if setting.default != "" else "")
        if isinstance(setting.default, bool):
            how: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        else:
            metavar = None if setting.choices else {int: "N", float: "X", str: "TEXT"}[type(setting.default)]
            how = {"type": type(setting.default), "choices": setting.choices or None, "metavar": metavar}
        group.add_argument(setting.flag, default=argparse.SUPPRESS, help=text, **how)
    return parser
