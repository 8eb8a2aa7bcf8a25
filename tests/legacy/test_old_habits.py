import types

from legacy.launching import HEADRACE_RUN, PYTHON, printed, run_script, write

from headrace.legacy import removed_names

REPORTS_REWRITING = "int(__name__ == ''); print(__name__, '__headrace__' in globals())"


def test_only_the_users_modules_are_rewritten(tmp_path):
    write(tmp_path, dict.fromkeys(["mine/__init__.py", "mine/util.py", "site-packages/theirs.py"], REPORTS_REWRITING))
    source = """
        import sys
        sys.path.append("site-packages")
        import mine.util, theirs, colorsys, headrace.errors
        print([name for name, module in sys.modules.items() if "__headrace__" in vars(module)])
    """
    assert run_script(tmp_path, source) == ["mine True", "mine.util True", "theirs False", "['mine', 'mine.util']"]


def test_bytecode_is_not_shared_with_plain_python(tmp_path):
    write(tmp_path, {"util.py": REPORTS_REWRITING})
    assert run_script(tmp_path, "import util", PYTHONDONTWRITEBYTECODE="") == ["util True"]
    assert not list(tmp_path.rglob("*.pyc"))
    assert printed(tmp_path, *PYTHON, "script.py", PYTHONDONTWRITEBYTECODE="") == ["util False"]
    assert list(tmp_path.rglob("*.pyc"))
    assert printed(tmp_path, *HEADRACE_RUN, "script.py") == ["util True"]


def test_numpy_is_amended_only_when_imported(tmp_path):
    source = """
        import importlib.util, logging, sys, warnings
        warnings.filterwarnings("ignore", "`in1d` is deprecated")  # NumPy 2.0 to 2.3 still have their own
        print(float(len(sys.argv)), importlib.util.find_spec("numpy").name, "numpy" in sys.modules)

        import numpy as np
        from numpy import *
        from headrace.legacy.removed_names import REMOVED_NAMES
        print([name for name in REMOVED_NAMES["numpy"] if not hasattr(np, name)], type(np.__loader__).__name__)

        loss = np.array([0.5])
        print(np.zeros(1, np.float).dtype, np.int is int, np.float(loss), np.asscalar(loss), np.product([2, 3]))
        print(NaN, -Inf, float(mat([[2]]) * mat([[3]])), np.asfarray([1], int), np.in1d([[1, 2]], [2]))
        logging.basicConfig(stream=sys.stdout, format="%(filename)s %(message)s")
        logging.warning("%.2f %s", loss, loss)
    """
    assert run_script(tmp_path, source) == [
        "1.0 numpy False",
        "[] SourceFileLoader",
        "float64 True 0.5 0.5 6",
        "nan -inf 6.0 [1.] [False  True]",
        "script.py 0.50 [0.5]",
    ]


def test_pillow_and_the_standard_library_have_their_old_names(tmp_path):
    source = """
        import time
        from collections import Iterable, Mapping
        from PIL import Image
        picture = Image.effect_noise((9, 9), 50)
        for old, new in (Image.ANTIALIAS, "LANCZOS"), (Image.CUBIC, "BICUBIC"), (Image.LINEAR, "BILINEAR"):
            assert picture.resize((4, 4), old) == picture.resize((4, 4), Image.Resampling[new])
        print(isinstance([], Iterable), isinstance([], Mapping), time.clock() > 0)
    """
    assert run_script(tmp_path, source) == ["True False True"]


def test_restoring_keeps_what_a_library_has():
    library = types.ModuleType("library")
    vars(library).update(kept="own", new="value", __all__=["new"])
    removed_names.restore({"kept": "new", "old": "new", "int": int, "older": "also_absent"}, library)
    assert (library.kept, library.old, library.int) == ("own", "value", int)
    assert library.__all__ == ["new", "kept", "old"]
    assert not hasattr(library, "older")


def test_nothing_is_patched_until_asked_for(tmp_path):
    source = """
        import os, sys
        before = list(sys.meta_path), dict(os.environ)
        import headrace
        print(before == (sys.meta_path, os.environ), "headrace.legacy" in sys.modules)

        import numpy
        headrace.install_aliases()
        print("int" in vars(numpy))
        headrace.install_aliases(old_habits=True)
        print("int" in vars(numpy))
        import util
    """
    write(tmp_path, {"script.py": source, "util.py": REPORTS_REWRITING})
    assert printed(tmp_path, *PYTHON, "script.py") == ["True False", "False", "True", "util True"]


def test_an_installed_module_is_rewritten_only_if_it_imports_an_old_framework(tmp_path):
    old = "def build():\n    from paddle import fluid\n"
    write(tmp_path, {"site-packages/old.py": old, "site-packages/new.py": "# no need to import caffe\n"})
    for name in ("old", "new"):
        with (tmp_path / "site-packages" / f"{name}.py").open("a") as file:
            file.write("def show(loss):\n    return float(loss)\n")
    source = """
        import sys
        sys.path.append("site-packages")
        import new, old
        print(hasattr(old, "__headrace__"), hasattr(new, "__headrace__"))
    """
    assert run_script(tmp_path, source) == ["True False"]
