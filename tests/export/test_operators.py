"""Each operator's samples give the same in ONNX Runtime as on the interpreter."""

import os

import pytest
from export.running import checked_export, run, session_of
from ops.cases import CASES, assert_close, declarations, interpret
from ops.structure import height_of, is_part, joined

from headrace.errors import ProgramError
from headrace.inference import Trained
from headrace.onnx.writing.forms import _FORMS
from headrace.ops import make_attribute
from headrace.ops.values import SelectedRows
from headrace.program.desc import BlockDesc, OpDesc, ProgramDesc, VarDesc
from headrace.runtime.scope import Scope

ALL = os.environ.get("HEADRACE_TEST_ALL") == "1"

IN_PYTHON = ("c_allreduce", "allreduce", "c_broadcast", "broadcast", "c_allgather", "c_reducescatter", "detection_map")

DIFFERENT = {"arg_max-4", "arg_min-4", "multiclass_nms-7"}
"""As docs/convert.md says, for NaN and for boxes with no area."""


def is_exportable(case):
    """Random numbers differ, and no model takes or gives selected rows."""
    is_random = "random" in case.operator.parameters and not case.sample.attrs.get("is_test")
    gives_rows = any(isinstance(x, SelectedRows) for each in case._traced.values() for x in each.values())
    return not (is_random or gives_rows or any(height_of(name, case.feeds) is not None for name in case.feeds))


def as_model(case):
    feeds = [name for name in case.feeds if not is_part(name)]
    ops = [OpDesc("feed", {}, {"Out": [name]}, {"col": make_attribute("", "col", at)}) for at, name in enumerate(feeds)]
    ops += [case.op, *(OpDesc("fetch", {"X": [name]}) for name in case.results)]
    variables = {name: VarDesc(name) for name in case.results} | declarations(case.feeds, symbolic=False)
    return Trained(ProgramDesc([BlockDesc(vars=variables, ops=ops)]), Scope(), case.label), feeds


def is_chosen(case):
    """Every sample of what has a form. With HEADRACE_TEST_ALL, the first of every other operator too."""
    is_first = case.sample is case.operator.samples[0]
    is_usual = case.operator.type in (*_FORMS, "multiclass_nms2", "crf_decoding", "chunk_eval", "c_broadcast")
    return (is_usual or (ALL and is_first)) and case.label not in DIFFERENT


@pytest.mark.parametrize("case", list(filter(is_chosen, CASES)), ids=lambda case: case.label)
def test_a_sample(case):
    if not is_exportable(case):
        pytest.skip("it draws random numbers, or has selected rows")
    trained, feeds = as_model(case)
    if case.operator.type.startswith(IN_PYTHON):
        with pytest.raises(ProgramError, match=f"{case.operator.type}: runs in Python"):
            checked_export(trained)
        return
    found = run(session_of(checked_export(trained)), {name: joined(name, case.feeds) for name in feeds})
    expected = interpret([case.op], case.feeds, case.results)
    for part, array in expected.items():
        name, _, level = part.partition(":")
        name += ".out" * (f"{name}.out" in found)
        depth = sum(each.startswith(part.partition(":")[0] + ":") for each in expected)
        assert_close(found[name + ".offsets" * (depth - int(level) if level else 0)], array, part, 2e-5)
