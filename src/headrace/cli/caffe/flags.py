"""Command lines in the style of gflags: `-name x`, `--name=x`, and for a switch `-name`, `-noname` or `-name=false`."""

import argparse
from collections.abc import Callable
from typing import Any

AddParser = Callable[..., argparse.ArgumentParser]

_TRUE, _FALSE = ("1", "t", "true", "y", "yes"), ("0", "f", "false", "n", "no")


def add_tool(
    add_parser: AddParser, name: str, run: Callable[[argparse.Namespace], None], summary: str, example: str
) -> argparse.ArgumentParser:
    """A command that takes glog's flags too. What `run` raises is logged as fatal."""
    parser = add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"example:\n  headrace caffe {name} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add_flag(parser, "log_dir", metavar="DIR", help="log to a file in this folder too")
    add_flag(parser, "minloglevel", type=int, metavar="N", help="1 logs only warnings, and 2 only errors")
    for idle in ("logtostderr", "alsologtostderr", "colorlogtostderr"):  # the log always goes there, in one colour
        add_switch(parser, idle, argparse.SUPPRESS)
    parser.set_defaults(tool=run, is_parallel=False)
    return parser


def add_flag(parser: argparse.ArgumentParser, name: str, **options: Any) -> None:
    parser.add_argument(f"--{name}", f"-{name}", **options)


def add_switch(parser: argparse.ArgumentParser, name: str, help: str) -> None:
    add_flag(parser, name, action="store_true", help=help)
    add_flag(parser, f"no{name}", dest=name, action="store_false", default=False, help=argparse.SUPPRESS)


def without_switch_values(parser: argparse.ArgumentParser, words: list[str]) -> list[str]:
    """`-name=true` as `-name`, and `-name=false` as `-noname`, since argparse's switches take no value."""

    def plain(word: str) -> str:
        name, _, value = word.lstrip("-").partition("=")
        if word.startswith("-") and isinstance(parser.get_default(name), bool) and value.lower() in _TRUE + _FALSE:
            return f"--{name}" if value.lower() in _TRUE else f"--no{name}"
        return word

    return list(map(plain, words))
