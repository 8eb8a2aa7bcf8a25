"""Names that libraries have removed, and what each one meant."""

import math
from collections import abc
from collections.abc import Mapping

from headrace.legacy import stand_ins
from headrace.legacy.restoring import From, RemovedModule, restore

__all__ = ["REMOVED_NAMES", "restore"]

_CONTAINER_KINDS = (
    "Callable",
    "Container",
    "Generator",
    "Hashable",
    "Iterable",
    "Iterator",
    "Mapping",
    "MutableMapping",
    "MutableSequence",
    "MutableSet",
    "Sequence",
    "Set",
    "Sized",
)
_IMAGES, _SEARCHING, _SPLITTING = (f"headrace.legacy.{name}" for name in ("images", "searching", "splitting"))
# The constants that OpenCV 3 kept, without their `CV_`.
_OPENCV_CONSTANTS = {
    "CAP_PROP_": ("FOURCC", "FPS", "FRAME_COUNT", "FRAME_HEIGHT", "FRAME_WIDTH", "POS_FRAMES", "POS_MSEC"),
    "FONT_HERSHEY_": ("COMPLEX", "DUPLEX", "PLAIN", "SIMPLEX"),
    "INTER_": ("AREA", "CUBIC", "LANCZOS4", "LINEAR"),
    "IMWRITE_": ("JPEG_QUALITY", "PNG_COMPRESSION"),
    "WINDOW_": ("AUTOSIZE", "FULLSCREEN", "NORMAL"),
    "": ("FILLED",),
}
_OPENCV_2 = {
    "CV_AA": From("cv2", "LINE_AA"),
    **{f"CV_LOAD_IMAGE_{kind}": From("cv2", f"IMREAD_{kind}") for kind in ("COLOR", "GRAYSCALE", "UNCHANGED")},
}


def _all_from(module: str, *names: str) -> dict[str, object]:
    return dict.fromkeys(names, From(module))


# Library, then removed name, then its value. A string is the name that the library has for it today.
REMOVED_NAMES: dict[str, Mapping[str, object] | RemovedModule] = {
    "numpy": {
        "bool": bool,
        "complex": complex,
        "float": float,
        "int": int,
        "long": int,
        "object": object,
        "str": str,
        "unicode": str,
        "bool8": "bool_",
        "cfloat": "complex128",
        "complex_": "complex128",
        "float_": "float64",
        "int0": "intp",
        "longfloat": "longdouble",
        "string_": "bytes_",
        "uint0": "uintp",
        "unicode_": "str_",
        "Inf": "inf",
        "Infinity": "inf",
        "infty": "inf",
        "PINF": "inf",
        "NINF": -math.inf,
        "NAN": "nan",
        "NaN": "nan",
        "NZERO": -0.0,
        "PZERO": 0.0,
        "alen": stand_ins.alen,
        "alltrue": "all",
        "asfarray": stand_ins.asfarray,
        "asscalar": stand_ins.asscalar,
        "cast": stand_ins.Casts(),
        "cumproduct": "cumprod",
        "in1d": stand_ins.in1d,
        "mat": "asmatrix",
        "math": math,
        "product": "prod",
        "rank": "ndim",
        "round_": "round",
        "row_stack": "vstack",
        "sometrue": "any",
        "trapz": "trapezoid",
        "AxisError": "exceptions.AxisError",
        "ComplexWarning": "exceptions.ComplexWarning",
        "RankWarning": "exceptions.RankWarning",
        "VisibleDeprecationWarning": "exceptions.VisibleDeprecationWarning",
    },
    "scipy": {
        # Before `*`: SciPy's gave complex results where NumPy's give NaN.
        **_all_from("numpy.lib.scimath", "arccos", "arcsin", "arctanh", "log", "log10", "log2", "power", "sqrt"),
        **_all_from("numpy.random", "rand", "randn"),
        **_all_from("numpy", "*", "random"),
    },
    "scipy.misc": RemovedModule(
        {
            **_all_from(_IMAGES, "bytescale", "fromimage", "imread", "imresize", "imrotate", "imsave", "toimage"),
            **_all_from("scipy.special", "comb", "factorial", "logsumexp"),
        }
    ),
    "scipy.ndimage": {"imread": From(_IMAGES, "ndimage_imread")},
    "sklearn.cross_validation": RemovedModule(
        {
            **_all_from(_SPLITTING, "KFold", "LeaveOneLabelOut", "LeaveOneOut", "ShuffleSplit", "StratifiedKFold"),
            **_all_from(_SPLITTING, "StratifiedShuffleSplit", "cross_val_predict", "cross_val_score"),
            **_all_from("sklearn.model_selection", "train_test_split"),
        }
    ),
    "sklearn.grid_search": RemovedModule(
        {
            **_all_from(_SEARCHING, "GridSearchCV", "ParameterSampler", "RandomizedSearchCV"),
            **_all_from("sklearn.model_selection", "ParameterGrid"),
        }
    ),
    "sklearn.externals.joblib": RemovedModule("joblib"),
    "sklearn.externals.six": RemovedModule("six"),
    "sklearn.externals.six.moves": RemovedModule("six.moves"),
    "cv2": _OPENCV_2,
    "cv2.cv": RemovedModule(
        {
            **_OPENCV_2,
            **{f"CV_{kind}{end}": From("cv2", kind + end) for kind, ends in _OPENCV_CONSTANTS.items() for end in ends},
            "CV_FOURCC": From("cv2", "VideoWriter_fourcc"),
            "CV_INTER_NN": From("cv2", "INTER_NEAREST"),
            "BoxPoints": stand_ins.box_points,
        }
    ),
    "h5py": {"Dataset.value": property(stand_ins.dataset_value)},
    "matplotlib.pyplot": {"hold": stand_ins.hold},
    "PIL.Image": {"ANTIALIAS": "LANCZOS", "CUBIC": "BICUBIC", "LINEAR": "BILINEAR"},
    "collections": {name: getattr(abc, name) for name in _CONTAINER_KINDS},
    "fractions": {"gcd": stand_ins.gcd},
    "imp": RemovedModule(
        {"load_source": stand_ins.load_source, "new_module": From("types", "ModuleType"), "reload": From("importlib")}
    ),
    "inspect": {"ArgSpec": stand_ins.ArgSpec, "getargspec": stand_ins.getargspec},
    "time": {"clock": "process_time"},
}
