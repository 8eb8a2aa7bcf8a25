"""`theano.config`, from `.theanorc` and THEANO_FLAGS."""

import os
import re
import shlex
from collections.abc import Iterator
from configparser import ConfigParser, Error, InterpolationError
from contextlib import ContextDecorator, contextmanager
from contextvars import ContextVar
from functools import reduce
from typing import Any

from headrace.errors import Origin, user_line
from headrace.execution.devices import gpu_for_script, prefer
from headrace.notices import warn

_REACTIONS = ("ignore", "warn", "raise")

HONOURED: dict[str, tuple[Any, ...]] = {
    "floatX": ("float64", "float32"),
    "on_unused_input": ("raise", "warn", "ignore"),
    "compute_test_value": ("off", *_REACTIONS),
    "warn_float64": _REACTIONS,
    "mode": ("Mode", "FAST_RUN", "FAST_COMPILE", "NanGuardMode", "DebugMode", "DEBUG_MODE", "ProfileMode"),
    "NanGuardMode.nan_is_error": (True, False),
    "NanGuardMode.inf_is_error": (True, False),
    "NanGuardMode.big_is_error": (True, False),
    "NanGuardMode.action": ("raise",),
    "DebugMode.check_finite": (True, False),
    "cast_policy": ("custom",),
    "int_division": ("int",),
}
"""The values that each may take, with its default first. Any other would change results, and is refused."""

WITHOUT_EFFECT: dict[str, Any] = {
    name: default
    for default, names in (
        (
            True,
            """allow_gc check_input pickle_test_value print_active_device unpickle_function blas.check_openmp
            scan.allow_output_prealloc tensor.local_elemwise_fusion gpu.local_elemwise_fusion gpuarray.single_stream
            gpuelemwise.sync profiling.time_thunks experimental.local_alloc_elemwise
            experimental.local_alloc_elemwise_assert DebugMode.check_py DebugMode.warn_input_not_reused""",
        ),
        (
            False,
            """force_device openmp nocleanup profile profile_memory profile_optimizer optimizer_verbose
            print_global_stats print_test_value cache_optimizations reoptimize_unpickled_function
            conv.assert_shape scan.allow_gc scan.debug lib.amdlibm nvcc.fastmath gpuarray.sync magma.enabled pycuda.init
            experimental.unpickle_gpu_on_cpu DebugMode.check_c profiling.debugprint profiling.min_peak_memory
            profiling.ignore_first_call cmodule.warn_no_version cmodule.remove_gxx_opt cmodule.compilation_warning
            cmodule.preload_cache cmodule.debug cmodule.mac_framework_link warn.argmax_pushdown_bug warn.sum_sum_bug
            warn.gpusum_01_011_0111_bug warn.sum_div_dimshuffle_bug warn.subtensor_merge_bug warn.gpu_set_subtensor1
            warn.vm_gc_bug warn.signal_conv2d_interface warn.reduce_join warn.inc_set_subtensor1 warn.round
            warn.inc_subtensor1_opt warn.identify_1pexp_bug enable_initial_driver_test""",
        ),
        (
            "",
            """cxx contexts init_gpu_device optimizer_excluding optimizer_including optimizer_requiring
            blas.ldflags gcc.cxxflags nvcc.flags nvcc.compiler_bindir cuda.root cuda.include_path ctc.root dnn.base_path
            dnn.include_path dnn.library_path dnn.bin_path dnn.conv.workmem dnn.conv.workmem_bwd dnn.conv.algo_bwd
            magma.include_path magma.library_path gpuarray.cache_path metaopt.optimizer_excluding
            metaopt.optimizer_including compiledir_format DebugMode.check_preallocated_output""",
        ),
        (0, "tensor.cmp_sloppy traceback.compile_limit metaopt.verbose DebugMode.check_strides"),
        (0.0, "lib.cnmem gpuarray.preallocate"),
        (None, "vm.lazy"),
        ("None", "numpy.seterr_divide numpy.seterr_over numpy.seterr_under numpy.seterr_invalid"),
        ("none", "dnn.conv.algo_bwd_data dnn.conv.algo_bwd_filter"),
        ("off", "compute_test_value_opt check_stack_trace"),
        ("warn", "on_opt_error on_shape_error"),
        ("ignore", "assert_no_cpu_op numpy.seterr_all"),
        ("default", "deterministic gpuarray.sched"),
        (os.path.expanduser("~/.theano"), "base_compiledir compiledir"),
    )
    for name in names.split()
} | {
    "device": "cpu",
    "linker": "cvm",
    "optimizer": "o4",
    "exception_verbosity": "low",
    "cycle_detection": "regular",
    "openmp_elemwise_minsize": 200000,
    "dnn.enabled": "auto",
    "dnn.conv.algo_fwd": "small",
    "dnn.conv.precision": "as_input_f32",
    "traceback.limit": 8,
    "unittests.rseed": "666",
    "warn.ignore_bug_before": "0.9",
    "compile.wait": 5,
    "compile.timeout": 120,
    "cmodule.age_thresh_use": 2073600,
    "optdb.position_cutoff": float("inf"),
    "optdb.max_use_ratio": 8.0,
    "tensor.insert_inplace_optimizer_validate_nb": -1,
    "DebugMode.patience": 10,
    "DebugMode.check_preallocated_output_ndim": 4,
    "profiling.n_apply": 20,
    "profiling.n_ops": 20,
    "profiling.output_line_width": 512,
    "profiling.min_memory_size": 1024,
    "profiling.destination": "stderr",
}
"""With their defaults. They keep what they are given, for scripts to read."""

_DEFAULTS = WITHOUT_EFFECT | {name: choices[0] for name, choices in HONOURED.items()}
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def _checked(name: str, given: Any, origin: Origin) -> Any:
    if name == "device":
        if not str(given).startswith(("cpu", "gpu", "cuda", "opencl")):
            raise origin.error(f"device must be cpu, or start with gpu, cuda or opencl, got {given!r}")
        number = re.fullmatch("(?:gpu|cuda)([0-9]+)", given)
        prefer(None if given == "cpu" else gpu_for_script(int(number[1]) if number else 0))
        return given
    value, kind = given, type(_DEFAULTS[name])
    if isinstance(given, str) and kind in (bool, int, float):
        try:
            value = _TRUTHS[given.lower()] if kind is bool else kind(given)
        except (KeyError, ValueError):
            raise origin.error(f"{name} must be of type {kind.__name__}, got {given!r}") from None
    if name in HONOURED and value not in HONOURED[name] and (name != "mode" or isinstance(value, str)):
        raise origin.error(f"{name}={given} is not supported", f"use {' or '.join(map(str, HONOURED[name]))}")
    return value


class Section:
    """The settings whose names start with a prefix."""

    def __init__(self, prefix: str = "") -> None:
        vars(self)["_prefix"] = prefix
        for name in (name for name in _DEFAULTS if name.startswith(prefix)):
            first, dot, _ = name.removeprefix(prefix).partition(".")
            if first not in vars(self):
                vars(self)[first] = Section(f"{prefix}{first}.") if dot else _DEFAULTS[name]

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"theano.config has no setting {vars(self).get('_prefix', '')}{name}")

    def __setattr__(self, name: str, value: Any) -> None:
        if (full_name := self._prefix + name) in _DEFAULTS:
            value = _checked(full_name, value, user_line())
        elif name not in vars(self):
            warn(f"Theano has no setting {full_name}, so it has no effect")
        vars(self)[name] = value

    def __str__(self) -> str:
        shown = ((name, each) for name, each in sorted(vars(self).items()) if name != "_prefix")
        return "\n".join(str(x) if isinstance(x, Section) else f"{self._prefix}{name} = {x!r}" for name, x in shown)


def _place(root: Section, name: str) -> tuple[Section, str]:
    *sections, last = name.split(".")
    return reduce(getattr, sections, root), last


def _from_files() -> dict[str, tuple[str, Origin]]:
    spellings, found = {name.lower(): name for name in _DEFAULTS}, {}
    places = {name: os.environ.get(name, "") for name in ("USER", "HOME", "TMPDIR", "TEMP", "TMP", "LSCRATCH")}
    places["PID"] = str(os.getpid())
    for path in map(os.path.expanduser, os.environ.get("THEANORC", "~/.theanorc").split(os.pathsep)):
        parser = ConfigParser(strict=False, inline_comment_prefixes=(";", "#"))
        try:
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                parser.read_file(file)
        except OSError:
            continue
        except Error as error:
            raise Origin(path).error(f"cannot be read as Theano's settings: {error}") from None
        for section in parser.sections():
            for option in parser.options(section):
                try:
                    value = parser.get(section, option, vars=places)
                except InterpolationError:
                    value = parser.get(section, option, raw=True)
                name = option if section == "global" else f"{section}.{option}"
                found[spellings.get(name.lower(), name)] = value, Origin(path)
    return found


def _from_flags() -> dict[str, tuple[str, Origin]]:
    words, origin, found = shlex.shlex(os.environ.get("THEANO_FLAGS", ""), posix=True), Origin("THEANO_FLAGS"), {}
    words.whitespace, words.whitespace_split = ",", True
    try:
        pairs = [word.partition("=") for word in words if word.strip()]
    except ValueError as error:
        raise origin.error(f"cannot be read: {error}") from None
    for name, equals, value in pairs:
        if equals:
            found[name.strip()] = value.strip(), origin
        else:
            warn(f"{origin}: {name.strip()} has no value, so it has no effect")
    return found


def from_environment() -> Section:
    """THEANO_FLAGS wins over the files, and a later file over an earlier one."""
    root = Section()
    for name, (value, origin) in (_from_files() | _from_flags()).items():
        if name in _DEFAULTS:
            section, last = _place(root, name)
            vars(section)[last] = _checked(name, value, origin)
        else:
            warn(f"{origin}: Theano has no setting {name}, so it has no effect")
    return root


config = from_environment()


class change_flags(ContextDecorator):
    """Other settings for a block, or for each call of a function. A dict can give nested names."""

    def __init__(self, args: Any = (), **kwargs: Any) -> None:
        self._wanted = [(*_place(config, name), value) for name, value in dict(args, **kwargs).items()]
        self._saved: list[list[Any]] = []

    def __enter__(self) -> None:
        self._saved.append([getattr(section, name) for section, name, _ in self._wanted])
        try:
            for section, name, value in self._wanted:
                setattr(section, name, value)
        except ValueError:
            self.__exit__()
            raise

    def __exit__(self, *failure: object) -> None:
        for (section, name, _), old in zip(self._wanted, self._saved.pop()):
            vars(section)[name] = old


_is_our_own_work = ContextVar("is_our_own_work", default=False)


@contextmanager
def unwatched() -> Iterator[None]:
    """The nodes that we make for ourselves need no test values."""
    token = _is_our_own_work.set(True)
    try:
        yield
    finally:
        _is_our_own_work.reset(token)


def is_watching() -> bool:
    return (config.compute_test_value != "off" or config.warn_float64 != "ignore") and not _is_our_own_work.get()
