"""Cases that run on Theano 1.0.5 and on headrace alike. Record with
`$THEANO_PYTHON tests/theano_api/recording.py [FAMILY...]`.

Each file in `cases/` is a family, and each of its public functions a case, which returns a list of arrays.
"""

import importlib.util
import inspect
import sys
import warnings
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).absolute().parent
FAMILIES = sorted(path.stem for path in (FOLDER / "cases").glob("*.py") if not path.stem.startswith("_"))


def _module(name):
    spec = importlib.util.spec_from_file_location(f"theano_cases.{name}", str(FOLDER / "cases" / f"{name}.py"))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def cases_of(family):
    """`theano` must be importable by now."""
    if "_kit" not in sys.modules:
        sys.modules["_kit"] = _module("_kit")
    module = _module(family)
    own = ((name, each) for name, each in vars(module).items() if inspect.isfunction(each))
    return {name: each for name, each in own if each.__module__ == module.__name__ and not name.startswith("_")}


def recorded(family):
    found = {}
    with np.load(FOLDER / "recorded" / f"{family}.npz") as arrays:
        for key in arrays:
            found.setdefault(key.partition("/")[0], []).append(arrays[key])
    return found


def main():
    warnings.simplefilter("ignore")
    for family in sys.argv[1:] or FAMILIES:
        arrays = {}
        for name, case in cases_of(family).items():
            try:
                arrays.update({f"{name}/{at}": np.asarray(each) for at, each in enumerate(case())})
            except Exception as error:  # Theano has faults of its own, and its tracebacks run for pages
                print(f"{family}.{name} is not recorded: {type(error).__name__}: {str(error)[:200]}")
        np.savez_compressed(str(FOLDER / "recorded" / f"{family}.npz"), **arrays)
        print(family, len(arrays))


if __name__ == "__main__":
    main()
