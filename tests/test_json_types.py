import re
from dataclasses import dataclass, field
from typing import Any, TypedDict

import pytest

from headrace.json_types import require_type


class Inner(TypedDict):
    pair: tuple[str, float]


@dataclass
class Outer:
    count: int | None
    inner: dict[str, list[Inner]] = field(default_factory=dict)
    free: Any = 0


@pytest.mark.parametrize(
    "value", [{"count": None}, {"count": 1, "inner": {"a": [{"pair": ["b", 2]}]}, "free": [], "z": 0}]
)
def test_what_fits_passes(value):
    assert require_type(value, Outer, "it") is None


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([], "it cannot be []"),
        ({}, "it has no count"),
        ({"count": True}, "it['count'] cannot be True"),
        ({"count": 1, "inner": {"a": [{}]}}, "it['inner']['a'][0] has no pair"),
        ({"count": 1, "inner": {"a": [{"pair": ["b"]}]}}, "it['inner']['a'][0]['pair'] cannot be ['b']"),
        ({"count": 1, "inner": {"a": [{"pair": ["b", "c"]}]}}, "it['inner']['a'][0]['pair'][1] cannot be 'c'"),
    ],
)
def test_the_part_that_does_not_fit_is_named(value, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        require_type(value, Outer, "it")
