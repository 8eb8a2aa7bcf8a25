"""Finding what headrace does not support, by reading alone. Each problem is a line that starts with its place."""

from headrace.cli.checking.projects import reports

__all__ = ["reports"]
