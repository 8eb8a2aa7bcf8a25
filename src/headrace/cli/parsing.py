"""Reading a command line: the parser of every command, and the kinds of value that their flags take."""

import argparse
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

_LARGEST_SIZE = 2**31 - 1


class Parser(argparse.ArgumentParser):
    """Its help ends in examples, and it answers a mistyped flag with its own usage and the nearest flag."""

    def __init__(self, *, examples: Sequence[str] = (), **more: Any) -> None:
        epilog = "\n  headrace ".join(["examples:", *examples])
        super().__init__(epilog=epilog, formatter_class=argparse.RawDescriptionHelpFormatter, **more)
        self.passes_on = False
        """Whether the words after its first operand, such as a script, are for something else to read."""
        self.shared: list[argparse.Action] = []
        """Flags that other commands have too. One may be added to any command, so it takes over no abbreviation."""

    def add_shared(self, *flags: str, **more: Any) -> None:
        self.shared.append(self.add_argument(*flags, **more))

    def _get_option_tuples(self, option_string: str) -> Any:
        """What an abbreviation may stand for: the command's own flags, or else the first of the shared ones."""
        found = super()._get_option_tuples(option_string)
        return [each for each in found if each[0] not in self.shared] or found[:1]

    def split(self, words: list[str]) -> tuple[list[str], list[str]]:
        """A command's name with its own words, and the others. argparse would take `--` out of those."""
        at = 1 if self.passes_on else len(words)
        while at < len(words) and words[at].startswith("-") and not words[at].startswith("-m"):
            found = self._get_option_tuples(words[at]) if words[at] != "-" else []
            meant = [action for action, flag, *_ in found if flag.startswith(words[at])]
            at += 2 if meant and all(action.nargs != 0 for action in meant) else 1
        end = at + (2 if words[at : at + 1] == ["-m"] else 1)
        return words[:end], words[end:]

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        options, unknown = super().parse_known_args(args, namespace)
        if unknown:
            hint = suggestion(unknown[0].partition("=")[0], self._option_string_actions)
            self.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
        return options, unknown

    def add_program(self, kinds: str) -> None:
        program = self.add_mutually_exclusive_group(required=True)
        program.add_argument("script", nargs="?", metavar="SCRIPT", help=kinds)
        program.add_argument("-m", dest="module", metavar="MODULE", help="run a module, as `python -m` does")
        self.description = f"{self.description}\nEverything after SCRIPT or MODULE goes to the program."
        self.passes_on = True


AddParser = Callable[..., Parser]


def suggestion(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches  # which only a mistake should wait for

    return "".join(f"\nhint: did you mean {each}?" for each in get_close_matches(word, list(known), 1))


def between(least: float, most: float = math.inf, kind: type = int) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        try:
            if least <= (value := kind(text)) <= most:
                return value
        except ValueError:
            pass
        noun, end = "a whole number" if kind is int else "a number", f" to {most}" * (most < math.inf)
        raise argparse.ArgumentTypeError(f"must be {noun} from {least}{end}, got {text!r}")

    return number


def named_sizes(may_vary: bool) -> Callable[[str], tuple[str, tuple[int, ...]]]:
    def shape(text: str) -> tuple[str, tuple[int, ...]]:
        name, _, listed = text.rpartition("=")
        try:
            sizes = tuple(map(int, listed.split(",")))
            if name and (may_vary or all(0 < size <= _LARGEST_SIZE for size in sizes)):
                return name, sizes
        except ValueError:
            pass
        rule = "sizes, such as image=1,3,48,-1" if may_vary else "sizes from 1, such as image=1,3,224,224"
        raise argparse.ArgumentTypeError(f"must be a name and {rule}; got {text!r}")

    return shape
