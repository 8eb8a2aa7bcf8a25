"""Back ends print kernels for a device, and load and run the result.

A folder here that has a `driver.py` is a kind of device, which users choose by the folder's name. Its `__init__.py`
has the `TITLE` for messages, and its `driver.py` has three functions:

- `devices()` lists those that are present, or raises `Missing`.
- `describe(device)` gives a `Description`.
- `open_driver(device, cache)` gives a `Driver`, which also has a `dialect` of C and a `gpu` for the schedules.

Those classes are in `runtime/accelerator.py`.
"""

from importlib import import_module
from pathlib import Path

KINDS = sorted(driver.parent.name for folder in __path__ for driver in Path(folder).glob("*/driver.py"))
DEVICE_NAMES = ", ".join(["cpu", *(f"{kind}[:NUMBER]" for kind in KINDS)])


def title_of(kind: str) -> str:
    return str(import_module(f"{__name__}.{kind}").TITLE)
