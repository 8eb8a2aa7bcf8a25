import numpy as np
from showing.shown_models import convolutional, described, groups, layers, of_type, saved

import headrace
from headrace import fluid
from headrace.backends.llvm import LlvmBackend


def test_a_batch_norm_is_folded_and_no_code_is_generated(tmp_path, monkeypatch):
    monkeypatch.delattr(LlvmBackend, "compile")
    document = described(saved(tmp_path, convolutional))
    [norm] = of_type(document, "batch_norm")
    assert document["nodes"][norm["foldedInto"]]["type"] == "conv2d" and norm["once"]
    assert ["conv2d", "batch_norm", "relu"] in groups(document)
    assert [node["type"] for node in document["nodes"] if node.get("foldedInto") is not None] == ["batch_norm"]


def test_the_kernels_are_those_that_a_call_runs(tmp_path):
    document, model = described(saved(tmp_path, convolutional)), headrace.load(tmp_path)
    model(image := np.ones((1, 3, 8, 8), "float32"))
    with fluid.profiler.Profile() as profile:
        model(image)
    rows = [row for row in profile.rows(by="kernel") if not row.name.startswith("(")]
    assert {frozenset([row.name, *row.fused]) for row in rows} == set(map(frozenset, groups(document)))
    assert sum(row.calls for row in rows) == sum(group["kernels"] for group in document["groups"])


def test_nothing_is_folded_past_a_value_with_another_use(tmp_path):
    def build():
        x = layers.conv2d(image := fluid.data("image", [None, 3, 8, 8]), 16, 3, bias_attr=False)
        return [image], [x, layers.batch_norm(x)]

    assert of_type(described(saved(tmp_path, build)), "batch_norm")[0]["foldedInto"] is None


def test_work_on_weights_alone_is_done_once(tmp_path):
    def build():
        x, weights = fluid.data("x", [None, 16]), layers.create_parameter([16, 16], "float32")
        return [x], [layers.matmul(x, layers.tanh(weights))]

    document = described(saved(tmp_path, build))
    assert of_type(document, "tanh")[0]["once"]
    assert not any("tanh" in group for group in groups(document))


def test_a_view_or_constant_in_common_is_not_fusion(tmp_path):
    def build():
        x = fluid.data("x", [None, 16, 8, 8])
        return [x], [layers.conv2d(x, width, 3, padding=1, act="relu", bias_attr=False) for width in (16, 32)]

    for group in groups(described(saved(tmp_path, build))):
        assert len(group) == len(set(group))
