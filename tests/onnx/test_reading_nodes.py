"""What ONNX's own node tests leave out: old opsets, sizes that vary, and rare attributes. Against ONNX Runtime."""

import importlib.util
import random
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_models import assert_matches, normal, parsed

from headrace.execution import interpreting
from headrace.inference import Model
from headrace.onnx.reading import read

CONSTANTS = {
    "zero": [0],
    "one": [1],
    "two": [2],
    "three": [3],
    "back": [-1],
    "start": [-(2**63)],
    "end": [2**63 - 1],
    "rows": [[-1, 0], [1, 1]],
    "pads": [0, 0, 2, -1, 0, 1, 1, 3],
    "more": [0, 0, 3, -2],
    "origin": 0,
    "limit": 3,
    "scales": np.float32([1, 1, 0.6, 1.7]),
    "twice": np.float32([1, 1, 2, 2]),
    "fill": np.float32(0.5),
    "filters": (4, 2, 3, 2),
    "line": (3, 4, 3),
    "bias": (4,),
    "slopes": (4, 1, 1),
    "seven": [7],
    "lstm": (1, 8, 4),
    "gru": (1, 6, 4),
    "rnn": (2, 2, 4),
    "peep": (1, 6),
    "b": (1, 16),
    "of_lstm": (1, 8, 2),
    "of_gru": (1, 6, 2),
    "of_rnn": (2, 2, 2),
}
STEPS = "m = ReduceMean <axes = [3], keepdims = 0> (x)  t = Transpose <perm = [2, 0, 1]> (m)"
HEIGHT = "h = Shape <start = 2, end = 3> (x)"
BRANCHES = "<then_branch = a () => (float[] p) { p = Neg (x) }, else_branch = b () => (float[] q) { q = %s }>"

# The opset, and nodes from images `x` with 4 channels to `y`.
CASES = [
    (7, "y = Softmax (x)"),
    (7, "y = Slice <starts = [1, -4], ends = [1000, -1], axes = [1, 3]> (x)"),
    (7, "y = Clip <min = -0.5> (x)"),
    (7, 'y = Pad <pads = [0, 0, 1, 2, 0, 0, 2, 0], mode = "reflect"> (x)'),
    (7, "y = Pad <pads = [0, 1, 1, 2, 0, 0, 2, 0], value = 2.0> (x)"),
    (7, "y = Upsample <scales = [1.0, 1.0, 3.0, 1.5]> (x)"),
    (7, "y, i = TopK <k = 2, axis = 2> (x)"),
    (7, "a, y = Split <split = [1, 3], axis = 1> (x)"),
    (7, "u = Unsqueeze <axes = [0, 5]> (x)  y = Squeeze <axes = [0]> (u)"),
    (7, "y = Dropout <ratio = 0.3> (x)"),
    (9, 'y = Upsample <mode = "linear"> (x, twice)'),
    (10, "y = Resize (x, scales)"),
    (10, 'y = Resize <mode = "linear"> (x, scales)'),
    (11, "y = LogSoftmax <axis = 2> (x)"),
    (17, "y = Resize (x, , scales)"),
    (17, 'y = Resize <mode = "linear"> (x, , twice)'),
    (17, 'y = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (x, , scales)'),
    (17, 's = Shape (x)  n = Add (s, more)  y = Resize <mode = "cubic"> (x, , , n)'),
    (18, 'y = Resize <mode = "linear", antialias = 1> (x, , scales)'),
    (17, "y = Slice (x, back, start, three, back)"),
    (17, f"{HEIGHT}  n = Sub (two, h)  y = Slice (x, n, end, two)"),
    (17, f"{HEIGHT}  n = Div (h, two)  y = Slice (x, zero, h, two, n)"),
    (17, f"{HEIGHT}  n = Sub (h, three)  s = Concat <axis = 0> (one, one, n, one)  y = Tile (x, s)"),
    (17, f"{HEIGHT}  s = Concat <axis = 0> (zero, h, back)  y = Reshape (x, s)"),
    (17, "y = Gather <axis = 2> (x, rows)"),
    (17, "y = Pad (x, pads, fill)"),
    (17, 'y = Pad <mode = "edge"> (x, pads)'),
    (17, "y = PRelu (x, slopes)"),
    (17, "y = LeakyRelu <alpha = 2.0> (x)"),
    (18, "a, y = Split <num_outputs = 2, axis = 3> (x)"),
    (17, 'y = Conv <group = 2, strides = [2, 3], auto_pad = "SAME_LOWER"> (x, filters, bias)'),
    (17, 'y = Conv <group = 2, strides = [2, 3], auto_pad = "SAME_UPPER"> (x, filters)'),
    (17, "m = ReduceMax <axes = [2], keepdims = 0> (x)  y = Conv <pads = [2, 0], dilations = [2]> (m, line)"),
    (17, "y = ConvTranspose <group = 2, strides = [3, 2], pads = [1, 0, 0, 1], output_padding = [2, 1]> (x, filters)"),
    (17, 'y = ConvTranspose <strides = [2, 2], auto_pad = "SAME_UPPER"> (x, filters)'),
    (17, "y = MaxPool <kernel_shape = [2, 2], strides = [3, 3], pads = [1, 1, 1, 1], ceil_mode = 1> (x)"),
    (17, "m, i = MaxPool <kernel_shape = [2, 3], strides = [2, 1], storage_order = 1> (x)  y = Cast <to = 1> (i)"),
    (17, 'y = AveragePool <kernel_shape = [3, 2], strides = [2, 2], auto_pad = "SAME_LOWER"> (x)'),
    (19, "y = AveragePool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1, count_include_pad = 1> (x)"),
    (17, 'y = Einsum <equation = "nchw,ncgw->gnh"> (x, x)'),
    (17, f"{STEPS}  y = LSTM <hidden_size = 2, clip = 0.3, input_forget = 1> (t, lstm, of_lstm, b, , , , peep)"),
    (17, f'{STEPS}  y = GRU <hidden_size = 2, direction = "reverse", clip = 0.2> (t, gru, of_gru)'),
    (
        17,
        f'{STEPS}  y = RNN <hidden_size = 2, direction = "bidirectional", activations = ["Relu", "ScaledTanh"], '
        "activation_alpha = [2.0], activation_beta = [0.3]> (t, rnn, of_rnn)",
    ),
    (17, "c = Greater (x, fill)  n = NonZero (c)  t = Transpose (n)  y = GatherND (x, t)"),
    (17, f"{HEIGHT}  c = Greater (h, seven)  y = If (c) {BRANCHES % 'Concat <axis = 1> (x, x)'}"),
    (17, f"c = Greater (one, zero)  y = If (c) {BRANCHES % 'Flatten (x)'}"),
    (
        17,
        "c = Greater (limit, origin)  y = Loop (, c, x) <body = grow (int64 i, bool go, float[] old) "
        "=> (bool on, float[] new) { on = Less (i, limit)  new = Concat <axis = 1> (old, x) }>",
    ),
    (17, "s = SplitToSequence <axis = 1> (x)  e = SequenceErase (s, origin)  y = ConcatFromSequence <axis = 0> (e)"),
    (17, "y = own.Twice <slope = 0.3> (x)"),
]

NEEDS = {
    "activation_alpha": ("onnxruntime", "1.24"),  # 1.23 aborts unless every activation has an alpha
    "ceil_mode": ("onnxruntime", "1.23"),  # 1.18 counts what lies past the padding
    "Loop (,": ("onnx", "1.23"),  # 1.16 cannot parse it
}

FUNCTION = """
<domain: "own", opset_import: ["": 17]>
Twice <slope> (x) => (y) { once = LeakyRelu <alpha: float = @slope> (x)  y = LeakyRelu <alpha: float = @slope> (once) }
"""


@pytest.mark.parametrize(("opset", "nodes"), CASES)
def test_matches_onnx_runtime(tmp_path, opset, nodes):
    for library in (library for words, library in NEEDS.items() if words in nodes):
        pytest.importorskip(*library)
    used = {name: value for name, value in CONSTANTS.items() if any(f"{name}{end}" in nodes for end in ",)")}
    text = f"net (float[N, 4, H, W] x) => (float[] y) {{ {nodes} }}" + FUNCTION * ("own." in nodes)
    onnx.save(parsed(text, opset, **used), path := tmp_path / "model.onnx")
    model = Model(read(path))
    with interpreting():
        for shape in [(1, 4, 5, 7), (2, 4, 8, 6)]:
            assert_matches(model, path, x=normal(*shape))


@pytest.fixture(scope="module")
def tool():
    spec = importlib.util.spec_from_file_location("tool", Path(__file__).parents[2] / "tools" / "onnx_node_tests.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.slow
def test_the_node_tests_of_onnx(tool):
    """The expanded ones only spell out others, in nodes that have their own."""
    cases = [case for case in tool.cases() if "_expanded" not in case.name]
    with interpreting():
        outcomes = {case.name: tool.run(case) for case in cases}
    assert {name: reason for name, (outcome, reason) in outcomes.items() if outcome is tool.Outcome.WRONG} == {}
    counts = Counter(outcome for outcome, _ in outcomes.values())
    assert counts[tool.Outcome.PASSED] + counts[tool.Outcome.WITH_CONSTANTS] >= 0.78 * len(cases)
    passed = [case for case in cases if outcomes[case.name][0] is tool.Outcome.PASSED]
    for case in random.Random(0).sample(passed, 20):
        assert tool.run(case) == (tool.Outcome.PASSED, ""), case.name
