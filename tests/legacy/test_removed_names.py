import sys
from pathlib import Path

import pytest
from legacy.launching import HEADRACE_RUN, printed, run_script, write

from headrace.legacy import stand_ins

ORIGINALS = Path(__file__).parent / "originals"


@pytest.mark.parametrize(("name", "needs"), [("images", ["scipy", "PIL"]), ("splits", ["sklearn"])])
def test_a_program_prints_what_it_did_on_the_original(tmp_path, name, needs):
    for library in needs:
        pytest.importorskip(library)
    recorded = (ORIGINALS / f"{name}.txt").read_text().splitlines()
    assert printed(tmp_path, *HEADRACE_RUN, ORIGINALS / f"{name}.py") == recorded


def test_every_row_is_restored(tmp_path):
    for library in "cv2", "h5py", "matplotlib", "sklearn":
        pytest.importorskip(library)
    source = """
        from importlib import import_module
        from operator import attrgetter
        from headrace.legacy.removed_names import REMOVED_NAMES
        for library, entry in REMOVED_NAMES.items():
            module, names = import_module(library), getattr(entry, "contents", entry)
            if isinstance(names, str):
                assert module is import_module(names), library
            else:
                attrgetter(*names.keys() - {"*"})(module)
    """
    assert run_script(tmp_path, source) == []


@pytest.mark.parametrize("remains", [None, "import warnings; warnings.warn('gone', DeprecationWarning, 2); face = 1"])
@pytest.mark.parametrize(
    "source",
    [
        "import scipy.misc; misc = scipy.misc",
        "from scipy.misc import imread; import scipy.misc as misc",
        "from scipy import misc",
        "import scipy; misc = scipy.misc",
    ],
)
def test_a_removed_module_is_reached_in_every_way(tmp_path, source, remains):
    files = {"__init__.py": "", "special.py": "comb = 'comb'", **({"misc.py": remains} if remains else {})}
    write(tmp_path / "scipy", files)
    source += "; print(misc.imread.__name__, misc.comb, hasattr(misc, 'face'))"
    assert run_script(tmp_path, source, PYTHONWARNINGS="error") == [f"imread comb {remains is not None}"]


def test_scipy_has_numpys_names_and_loads_no_more(tmp_path):
    pytest.importorskip("scipy")
    source = """
        import sys
        import scipy
        print([name for name in sys.modules if name.endswith(("scipy.misc", "legacy.images", "scipy.special"))])
        print(scipy.zeros(2), scipy.sqrt(-4), scipy.rand(2).shape, scipy.random.seed(0), hasattr(scipy, "nothing"))
        print(scipy.linalg.__name__, scipy.fft.__name__, {"array", "max", "bool", "int"} & {*scipy.__all__})
        print(scipy.misc.comb(4, 2, exact=True), "PIL" in sys.modules)
    """
    while_scipy_has_them = "ignore:scipy.zeros,ignore:scipy.sqrt,ignore:scipy.rand"
    assert run_script(tmp_path, source, PYTHONWARNINGS=f"error,{while_scipy_has_them}") == [
        "[]",
        "[0. 0.] 2j (2,) None False",
        "scipy.linalg scipy.fft {'array'}",
        "6 False",
    ]


def test_a_module_that_moved_has_no_second_copy(tmp_path):
    pytest.importorskip("sklearn")
    source = """
        from sklearn.externals.joblib.numpy_pickle import NumpyArrayWrapper
        from sklearn.externals import joblib, six
        from sklearn.externals.six.moves import xrange
        import joblib as today
        print(joblib is today, NumpyArrayWrapper is today.numpy_pickle.NumpyArrayWrapper, six.PY3, xrange(2))
    """
    assert run_script(tmp_path, source) == ["True True True range(0, 2)"]


def test_numpy_casts_and_counts(tmp_path):
    source = """
        from numpy import *
        print(repr(cast["float32"](3)), cast[int]([1.9]), cast[dtype("uint8")](ones(1)).dtype)
        print(alen(3), alen(ones((4, 2))), rank([[1]]))
    """
    assert run_script(tmp_path, source) == ["array(3., dtype=float32) [1] uint8", "1 4 2"]


def test_the_standard_library_has_its_old_functions(tmp_path):
    source = """
        import fractions, imp, inspect
        print(fractions.gcd(12, -8), fractions.gcd(1.5, 1), inspect.getargspec(lambda a, b=1, *c, **d: 0))
    """
    described = "ArgSpec(args=['a', 'b'], varargs='c', keywords='d', defaults=(1,))"
    assert run_script(tmp_path, source, PYTHONWARNINGS="ignore:inspect") == [f"-4 0.5 {described}"]


def test_load_source_runs_a_file_in_one_module(tmp_path):
    write(tmp_path, {"first.cfg": "a = 1", "second.py": "b = a + 1", "broken.py": "1 / 0"})
    with pytest.raises(ZeroDivisionError):
        stand_ins.load_source("old_settings", str(tmp_path / "broken.py"))
    assert "old_settings" not in sys.modules
    module = stand_ins.load_source("old_settings", str(tmp_path / "first.cfg"))
    assert stand_ins.load_source("old_settings", str(tmp_path / "second.py")) is sys.modules.pop("old_settings")
    assert module.b == 2


def test_opencv_has_the_names_of_version_2(tmp_path):
    pytest.importorskip("cv2")
    source = """
        import cv2
        print(cv2.CV_AA, cv2.CV_LOAD_IMAGE_UNCHANGED, cv2.CV_LOAD_IMAGE_GRAYSCALE, cv2.cv.CV_CAP_PROP_FPS)
        import cv2.cv as cv
        print(hex(cv.CV_FOURCC(*"MJPG")), sorted(cv.BoxPoints(((1, 1), (2, 2), 0)))[-1])
    """
    assert run_script(tmp_path, source) == ["16 -1 0 5", "0x47504a4d (2.0, 2.0)"]


def test_h5py_creates_a_file_and_reads_values(tmp_path):
    pytest.importorskip("h5py")
    source = """
        import h5py
        with h5py.File("data.h5") as file:
            file.update(numbers=[1, 2], text="a", raw=b"b")
        with h5py.File("data.h5") as file:
            print(file.mode, [file[name].value for name in ("numbers", "text", "raw")])
    """
    assert run_script(tmp_path, source) == ["r [array([1, 2]), 'a', b'b']"]


def test_hold_cannot_be_turned_off():
    stand_ins.hold(True)
    with pytest.raises(ValueError, match=r"plt\.cla"):
        stand_ins.hold(False)
