"""Labels that may be one class spelt in two ways."""

import re
import unicodedata
from collections.abc import Iterable

from headrace.errors import Origin
from headrace.models.progress import say

_MOST_NOTED = 5


def note_lookalikes(labels: Iterable[tuple[Origin, str]]) -> None:
    """They stay apart, since `a` and `A` may well be two classes."""
    places: dict[str, Origin] = {}
    for origin, label in labels:
        places.setdefault(label, origin)
    firsts: dict[str, str] = {}
    pairs = [(label, first) for label in places if (first := firsts.setdefault(_plain(label), label)) != label]
    for label, first in pairs[:_MOST_NOTED]:
        advice = "spell them alike if they are one"
        say(f"{places[label]}: {label!r} and {first!r}, of {places[first]}, are read as two classes: {advice}")


def _plain(label: str) -> str:
    """Whatever its case, width and form of accents, and without the end of `good.` or `1.0`."""
    return re.sub(r"\.0*$", "", " ".join(unicodedata.normalize("NFKC", label).casefold().split()))
