"""Each operator's samples give the same in ONNX Runtime as on the interpreter, for any batch."""

import pytest
from export.running import checked_export, run, session_of
from ops.cases import CASES, assert_close, declarations, interpret
from ops.structure import height_of, is_part, joined

from headrace.errors import ProgramError
from headrace.inference import Trained
from headrace.ops import make_attribute
from headrace.ops.values import SelectedRows
from headrace.program.desc import BlockDesc, OpDesc, ProgramDesc, VarDesc
from headrace.runtime.scope import Scope

REFUSED = set([])


def is_exportable(case):
    """Random numbers differ, and no model takes or gives selected rows."""
    is_random = "random" in case.operator.parameters and not case.sample.attrs.get("is_test")
    gives_rows = any(isinstance(x, SelectedRows) for each in case._traced.values() for x in each.values())
    return not (is_random or gives_rows or any(height_of(name, case.feeds) is not None for name in case.feeds))


def as_model(case, symbolic):
    feeds = [name for name in case.feeds if not is_part(name)]
    ops = [OpDesc("feed", {}, {"Out": [name]}, {"col": make_attribute("", "col", at)}) for at, name in enumerate(feeds)]
    ops += [case.op, *(OpDesc("fetch", {"X": [name]}) for name in case.results)]
    variables = {name: VarDesc(name) for name in case.results} | declarations(case.feeds, symbolic)
    return Trained(ProgramDesc([BlockDesc(vars=variables, ops=ops)]), Scope(), case.label), feeds


def check(case):
    if not is_exportable(case):
        return
    trained, feeds = as_model(case, symbolic=False)
    if case.operator.type in REFUSED:
        with pytest.raises(ProgramError, match=f"{case.operator.type}: "):
            checked_export(trained)
        return
    found = run(session_of(checked_export(trained)), {name: joined(name, case.feeds) for name in feeds})
    expected = interpret([case.op], case.feeds, case.results)
    for part, array in expected.items():
        name, _, level = part.partition(":")
        name += ".out" * (f"{name}.out" in found)
        depth = sum(each.startswith(part.partition(":")[0] + ":") for each in expected)
        assert_close(found[name + ".offsets" * (depth - int(level) if level else 0)], array, part, 2e-5)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.label)
def test_a_sample(case):
    check(case)
