"""Finding what headrace does not support, by reading alone. Each problem is a line that starts with its place."""

from headrace.cli.checking.projects import check

__all__ = ["check"]
