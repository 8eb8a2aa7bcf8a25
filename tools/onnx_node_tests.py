"""Runs the node tests that come with the onnx package, and counts those that pass, are refused and are wrong.

    python tools/onnx_node_tests.py [--compiled] [--list] [PATTERN...]

Many tests feed axes and the like as inputs, which real models hold as constants and headrace needs to be so. A test
that is refused for that is tried again with its small inputs as initializers, and is counted apart.
"""

import argparse
import contextlib
import enum
import fnmatch
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.inference import Model
from headrace.onnx.reading import read

KNOWN_FAILURES = (
    "test_bernoulli*",  # they expect one draw from NumPy's generator
    "test_logsoftmax_small_log_probability_float[36]*_expanded",  # these spell out log(1 + tiny), and expect tiny
    "test_logsoftmax_small_log_probability_float[36]*_expanded_ver18",
    "test_dft_inverse",  # these expect a rounding error of twice their tolerance, where the answer is 0
    "test_dft_inverse_opset19",
)

# A result that was computed in float32 may be this far from one that was rounded at every step.
HALF_TOLERANCES = {"float16": 2**-8, "bfloat16": 2**-5}


class Outcome(enum.Enum):
    PASSED = "passed"
    WITH_CONSTANTS = "passed with axes as constants"
    REFUSED = "refused"
    KNOWN_FAILURE = "failed for a known reason"
    WRONG = "wrong"


def cases(patterns=("*",)):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        found = collect_testcases()
    return [case for case in found if matches(case, patterns)]


def matches(case, patterns):
    return any(fnmatch.fnmatchcase(case.name, pattern) for pattern in patterns)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def widened(array):
    return array.astype(np.float32) if array.dtype.name in HALF_TOLERANCES else array


def load(proto):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(proto.SerializeToString())
        return Model(read(path), threads=1)


def with_constants(proto, inputs):
    """A copy in which the inputs after the first are initializers, if they are short lists of integers."""
    copy = onnx.ModelProto.FromString(proto.SerializeToString())
    for declared, value in list(zip(proto.graph.input, inputs))[1:]:
        if (array := as_array(value)).ndim <= 1 and array.dtype.kind in "ib":
            copy.graph.initializer.append(numpy_helper.from_array(array, declared.name))
    return copy


def compare(case, model, inputs, outputs):
    given = {declared.name: value for declared, value in zip(case.model.graph.input, inputs)}
    results = model.run({port.name: widened(as_array(given[port.name])) for port in model.inputs})
    for declared, expected in zip(case.model.graph.output, map(as_array, outputs), strict=True):
        actual, slack = results[declared.name], HALF_TOLERANCES.get(expected.dtype.name, 0)
        expected = widened(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), f"got {actual.dtype}{actual.shape}"
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, max(case.rtol, slack), max(case.atol, slack))
        else:
            np.testing.assert_array_equal(actual, expected)


def run(case):
    """The outcome, and the reason for it."""
    outcome = Outcome.PASSED
    for inputs, outputs in case.data_sets:
        try:
            try:
                model = load(case.model)
            except ProgramError as error:
                if "must be constant" not in str(error):
                    raise
                model, outcome = load(with_constants(case.model, inputs)), Outcome.WITH_CONSTANTS
        except ProgramError as error:
            return Outcome.REFUSED, str(error).partition("cannot read the model:")[2]
        try:
            compare(case, model, inputs, outputs)
        except (AssertionError, ProgramError) as error:
            return Outcome.KNOWN_FAILURE if matches(case, KNOWN_FAILURES) else Outcome.WRONG, str(error)
    return outcome, ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN", help="such as 'test_conv*'")
    parser.add_argument("--compiled", action="store_true", help="compile each, which is far slower than interpreting")
    parser.add_argument("--list", action="store_true", help="say why each was refused")
    arguments = parser.parse_args()
    counts = Counter()
    with contextlib.nullcontext() if arguments.compiled else interpreting():
        for case in cases(arguments.patterns):
            outcome, reason = run(case)
            counts[outcome] += 1
            if outcome is Outcome.WRONG or (outcome is Outcome.REFUSED and arguments.list):
                print(f"{case.name}: {outcome.value}: {' '.join(reason.split())[:300]}")
    summary = ", ".join(f"{counts[outcome]} {outcome.value}" for outcome in Outcome)
    print(f"onnx {onnx.__version__}, {counts.total()} tests: {summary}")
    return bool(counts[Outcome.WRONG])


if __name__ == "__main__":
    sys.exit(main())
