"""`headrace models` and `headrace train`."""

import argparse
from typing import Any

from headrace.cli import flags
from headrace.cli.commands import new_command
from headrace.cli.parsing import AddParser, Parser
from headrace.cli.printing import print_json, print_table

_USAGE = "headrace train {} --data PATH -o RUN [--held-out PATH] [OPTIONS] [SETTINGS]"


def add_command(add_parser: AddParser) -> None:
    new_command(add_parser, "models", _list, "list the models that can be trained", "models")
    examples = (
        "train sentiment --data reviews.csv -o runs/reviews",
        "train resnet --data photos -o runs/first",
        "train resnet --help",
        "launch --nproc 2 -m headrace train tagger --data news.conll -o runs/news",
    )
    summary = "train a model of the library, or go on with a run"
    parser = new_command(add_parser, "train", _train, summary, *examples, usage=_USAGE.format("MODEL"))
    parser.add_argument("model", metavar="MODEL", help="one that `headrace models` lists")
    parser.passes_on = True  # to a parser of that model's settings, since loading those takes a while
    _add_options(parser)


def _add_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--data", metavar="PATH", help="the examples, or a folder with the parts train, and dev, val or test")
    add("--held-out", metavar="PATH", help="examples to evaluate on; by default that second part, or else a tenth")
    flags.add_output(parser, "RUN", "a new folder, or that of a run to go on with")
    flags.add_machine(parser)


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
    flags.use_settings(options)
    settings = {name: getattr(options, name) for name in settings_of(kind) if hasattr(options, name)}
    if metrics := train(options.model, options.data, options.output, options.held_out, **settings):
        print_json([metrics]) if options.json else print_table(list(metrics.items()))


def _parser_for(kind: Any) -> Parser:
    from headrace.models.settings import settings_of

    parser = Parser(
        prog=f"headrace train {kind.name}",
        usage=_USAGE.format(kind.name),
        description=f"{kind.summary}.\nIt reads {kind.reads}.",
        examples=[f"train {kind.name} --data PATH -o runs/{kind.name} --epochs 2"],
    )
    flags.add_json(parser)
    _add_options(parser)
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
