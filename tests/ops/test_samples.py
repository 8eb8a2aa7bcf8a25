"""Every operator, on the interpreter: its values, declarations, gradients and errors."""

import json
import re
from collections import defaultdict
from functools import cache

import numpy as np
import pytest
from ops.cases import CASES, FORWARD, RECORDED, Case, assert_close, declarations, draw_like, family, interpret
from ops.structure import height_of, is_part, joined, levels_of

from headrace.errors import ProgramError
from headrace.ops import infer_outputs
from headrace.program.desc import GRAD, NUMPY_TYPES, VarDesc, VarType


def each_case(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.label for case in cases])


@cache
def recordings(name):
    found = defaultdict(dict)
    if (path := RECORDED / f"{name}.npz").exists():
        with np.load(path) as archive:
            for entry, array in archive.items():
                key, variable = entry.split("/")
                found[key][variable] = array
    return found


@pytest.mark.parametrize("operator", FORWARD, ids=lambda operator: operator.type)
def test_has_samples(operator):
    cases = [case for case in CASES if case.operator is operator]
    assert cases
    if operator.gradient_maker:
        assert any(name + GRAD in case.gradients for case in cases for name in case.drawn), "no gradient is checked"


@each_case([case for case in CASES if case.sample.reference is None])
def test_matches_the_original(case):
    expected = recordings(family(case.operator)).get(case.key, {})
    assert expected, f"run `python tests/ops/record.py {family(case.operator)}`"
    found = case.interpret()
    assert sorted(found) == sorted(expected)
    for name, actual in found.items():
        if case.sample.is_random:
            assert (actual.dtype, actual.shape) == (expected[name].dtype, expected[name].shape), name
        else:
            assert_close(actual, expected[name], name)


@each_case([case for case in CASES if case.sample.reference is None and case.marks])
def test_passes_on_the_offsets_that_the_original_does(case):
    path = RECORDED / f"{family(case.operator)}.json"
    assert path.exists(), f"run `python tests/ops/record.py {family(case.operator)}`"
    found = interpret([case.op], case.feeds | case.marks, case.results)
    offsets = {name: level.tolist() for name, level in found.items() if is_part(name)}
    assert offsets == json.loads(path.read_text())[case.key]


@each_case([case for case in CASES if case.sample.reference is not None])
def test_matches_its_reference(case):
    def given(name):
        height = height_of(name, case.feeds)
        return joined(name, case.feeds) if height is None else (case.feeds[name], case.feeds[f"{name}:rows"], height)

    def argument(slot):
        arrays = list(map(given, case.inputs[slot.name]))
        return arrays if slot.is_list else next(iter(arrays), None)

    with np.errstate(all="ignore"):
        expected = case.sample.reference(*map(argument, case.operator.inputs[: len(case.inputs)]))
    actual = case.interpret()
    for name, array in zip(case.results, expected if isinstance(expected, tuple | list) else [expected], strict=True):
        assert_close(actual[name], np.asarray(array), name)


@each_case(CASES)
@pytest.mark.parametrize("symbolic", [False, True], ids=["known", "symbolic"])
def test_declares_what_it_gives(case, symbolic):
    variables = {name: VarDesc(name, shape=None) for name in case.op.output_names()}
    variables |= declarations(case.feeds, symbolic)
    for name, array in case.feeds.items():
        if (height := height_of(name, case.feeds)) is not None:
            variables[name].type, variables[name].shape = VarType.SELECTED_ROWS, (height, *array.shape[1:])
    infer_outputs(case.op, variables.__getitem__)
    found = interpret([case.op], case.feeds, case.results)
    measured = any(not isinstance(size, int) for value in case.results.values() for size in value.shape)
    symbolic = symbolic or measured or any(map(is_part, case.feeds))
    for name in case.results:
        array, shape = found[name], variables[name].shape
        if symbolic and shape is None:
            continue  # the definition needs the value of that size
        if symbolic:
            shape = tuple(size if declared < 0 else declared for declared, size in zip(shape, array.shape, strict=True))
        assert (NUMPY_TYPES[variables[name].dtype], shape) == (array.dtype, array.shape), name
        assert variables[name].lod_level == len(levels_of(name, found)), name


@each_case([case for case in CASES if case.operator.gradient_maker])
def test_gradient_matches_finite_differences(case):
    case = case.widened()
    results = case.interpret()
    outputs = [name.removesuffix(GRAD) for name in case.cotangents if not is_part(name)]
    # The step that balances rounding against curvature. Only a cast gives anything coarser than float64.
    step = max((float(np.finfo(results[name].dtype).eps) for name in outputs), default=0) ** (1 / 3)

    def loss(name, change):
        moved = interpret([case.op], case.feeds | {name: case.feeds[name] + change}, outputs)
        return sum(np.sum(moved[output] * case.cotangents[output + GRAD], dtype=np.float64) for output in outputs)

    for name in (name.removesuffix(GRAD) for name in case.gradients):
        gradient = results[name + GRAD]
        assert gradient.shape == case.feeds[name].shape, name
        if name in case.drawn:
            direction = draw_like(case.feeds[name], "direction")
            slope = (loss(name, step * direction) - loss(name, -step * direction)) / (2 * step)
            terms = gradient * direction
            assert terms.sum() == pytest.approx(slope, abs=step * (np.linalg.norm(terms) + 1e-3)), name


@pytest.mark.parametrize(
    ("operator", "sample", "text"),
    [
        pytest.param(operator, sample, text, id=f"{operator.type}-{number}")
        for operator in FORWARD
        for number, (sample, text) in enumerate(operator.rejects)
    ],
)
def test_rejects(operator, sample, text):
    case = Case(operator, sample, label="model.py")
    op = case.op_with({slot.name: [f"{slot.name}.result"] for slot in operator.outputs[:1]})
    with pytest.raises(ProgramError, match=re.escape(text)) as raised:
        interpret([op], case.feeds, op.output_names())
    assert str(raised.value).startswith(f"model.py: {operator.type}(")
