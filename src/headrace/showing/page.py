"""Joins the page's files and a model's data into one that needs no other, and may load none."""

import base64
import hashlib
import json
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any

_SCRIPTS = ("text.js", "model.js", "summary.js", "drawing.js", "viewport.js", "inspector.js", "main.js")


def render(document: Mapping[str, Any]) -> bytes:
    """`document` is from `describe`."""
    style, script = _asset("page.css"), "\n".join(['"use strict";', *map(_asset, _SCRIPTS)])
    allowed = f"style-src {_hash(style)}; script-src {_hash(script)}"
    policy = f"default-src 'none'; {allowed}; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    # Without "<", nothing in the data can end its element or begin a comment.
    data = json.dumps(document, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return Template(_asset("page.html")).substitute(policy=policy, style=style, script=script, data=data).encode()


def _asset(name: str) -> str:
    return (files("headrace.showing") / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
