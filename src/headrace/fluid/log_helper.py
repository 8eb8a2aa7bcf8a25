"""Loggers that leave the script's own `logging.basicConfig` alone."""

import logging

__all__ = ["get_logger"]


def get_logger(name: str, level: int | str, fmt: str | None = None) -> logging.Logger:
    """The logger of that name, writing to standard error and not to its parents' handlers."""
    to_stderr = logging.StreamHandler()
    to_stderr.formatter = logging.Formatter(fmt)
    logger = logging.getLogger(name)
    logger.propagate = False
    logger.addHandler(to_stderr)
    logger.setLevel(level)
    return logger
