"""The logger `caffe`, whose lines have glog's form, since people's scripts parse them."""

import logging
import os
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LEVELS = (logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)

logger = logging.getLogger("caffe")


class GlogFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        letter = "F" if record.levelno >= logging.CRITICAL else record.levelname[0]
        clock = time.strftime("%m%d %H:%M:%S", time.localtime(record.created))
        place = getattr(record, "place", f"{record.filename}:{record.lineno}")
        return f"{letter}{clock}.{int(record.created % 1 * 1e6):06} {record.process:5} {place}] {record.message}"


class _ToStandardError(logging.Handler):
    """Whatever that is by now."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


_standard_error = _ToStandardError()


def report(place: str, message: str) -> None:
    """A line that scripts find by the place in Caffe's source that logged it."""
    logger.info(message, extra={"place": place})


def init_log(level: int | None = None, stderr: bool = True) -> None:
    """`level` is glog's: 0 logs everything, 1 warnings, 2 errors and 3 only what is fatal."""
    if level is not None:
        logger.setLevel(_LEVELS[min(max(level, 0), 3)])
    (logger.addHandler if stderr else logger.removeHandler)(_standard_error)


def _is_serious(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING


def keep_quiet(is_quiet: bool) -> None:
    """Of several solvers, all but one log only warnings and errors."""
    (logger.addFilter if is_quiet else logger.removeFilter)(_is_serious)


def log(message: str) -> None:
    logger.info(message, stacklevel=2)


@contextmanager
def logging_warnings() -> Iterator[None]:
    """Python's warnings go to the log."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: logger.warning("%s", message)
        yield


def log_to_folder(folder: str) -> None:
    """Also log to a new file there. `caffe.INFO` is a link to it, unless this process keeps quiet."""
    path = Path(folder, f"caffe.log.INFO.{time.strftime('%Y%m%d-%H%M%S')}.{os.getpid()}")
    path.write_text(f"Log file created at: {time.strftime('%Y/%m/%d %H:%M:%S')}\n")
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(GlogFormatter())
    logger.addHandler(handler)
    link = path.with_name("caffe.INFO")
    if _is_serious not in logger.filters and (link.is_symlink() or not link.exists()):
        link.unlink(missing_ok=True)
        link.symlink_to(path.name)


_standard_error.setFormatter(GlogFormatter())
logger.propagate = False  # or a script that sets up logging for itself would print each line twice
_level = os.environ.get("GLOG_minloglevel", "").strip()  # noqa: SIM112
init_log(int(_level) if _level.isdecimal() else 0)
