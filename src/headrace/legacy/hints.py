"""What to try, when a program that is running as Python 3 stops for want of Python 2."""

import re
import traceback
from types import TracebackType

from headrace.legacy import old_uses, versions
from headrace.legacy.ownership import is_local
from headrace.legacy.renamed_modules import RENAMED_MODULES

_ONCE_A_LIST = re.compile(r"'(dict_keys|dict_values|dict_items|filter|map|range|zip)'")


def python2_hint(error: BaseException, frames: TracebackType | None) -> str | None:
    """None, unless `--python2` would change the user's line that it stopped at."""
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(frames)]
    last = next(filter(is_local, reversed(files)), None)
    if last is None or not (habit := _habit(error)) or not versions.could_be_translated(last):
        return None
    return f"hint: {habit}. If this program is that old, start it with `headrace run --python2 SCRIPT`"


def _habit(error: BaseException) -> str | None:
    name = getattr(error, "name", None)
    match error:
        case ModuleNotFoundError():
            is_old = name in RENAMED_MODULES
        case ImportError():
            member = re.match(r"cannot import name '(\w+)'", str(error))
            is_old = (name := f"{name}.{member and member[1]}") in old_uses.MEMBERS
        case NameError():
            is_old = name in old_uses.BUILTINS
        case AttributeError() if name in old_uses.METHODS:
            is_old = True
        case AttributeError() | TypeError() if kind := _ONCE_A_LIST.search(str(error)):
            return f"in Python 2 that {kind[1]} was a list"
        case AttributeError():
            is_old = (name := f"{getattr(error.obj, '__name__', '')}.{name}") in old_uses.MEMBERS
        case _:
            is_old = False
    return f"Python 2 had {name}" if is_old else None
