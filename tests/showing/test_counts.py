import pytest
from showing.shown_models import convolutional, described, layers, looping, of_type, saved

from headrace import fluid
from headrace.errors import ProgramError

CONVOLUTION, DENSE = 16 * 8 * 8 * 3 * 3 * 3, 16 * 4 * 4 * 10


def of_one_layer(folder, shape, layer, lod_level=0, **shapes):
    def build():
        x = fluid.data("x", shape, lod_level=lod_level)
        return [x], [layer(x)]

    document = described(saved(folder, build), **shapes)
    assert document["notes"] == []
    return document


def test_a_convolutional_net(tmp_path):
    document = described(saved(tmp_path, convolutional))
    totals, rows = document["totals"], {row["type"]: row for row in document["types"]}
    assert totals["parameters"] == 16 * 27 + 4 * 16 + 256 * 10 + 10 == totals["bytes"] // 4
    assert totals["multiplyAdds"] == CONVOLUTION + DENSE
    flops = {name: rows[name]["flops"] for name in ("conv2d", "relu", "pool2d", "mul", "elementwise_add")}
    assert flops == {"conv2d": 2 * CONVOLUTION, "relu": 1024, "pool2d": 2304, "mul": 2 * DENSE, "elementwise_add": 10}
    assert totals["flops"] == sum(row["flops"] for row in rows.values())
    assert not (totals["partial"] or totals["perPass"] or totals["conditional"])


def test_a_batch_is_shown_by_name_and_counted_as_asked(tmp_path):
    document = described(saved(tmp_path, convolutional), image=(5, 3, 8, 8))
    assert document["totals"]["multiplyAdds"] == 5 * (CONVOLUTION + DENSE)
    assert document["countedFor"] == [{"name": "image", "shape": [5, 3, 8, 8], "sequences": []}]
    [norm] = of_type(document, "batch_norm")
    [result] = (each for each in norm["outputs"] if each["name"] == norm["name"])
    assert (result["shape"], result["counted"]) == (("batch", "16", "8", "8"), ("5", "16", "8", "8"))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [({"x": (1,)}, "has no input 'x'"), ({"image": (1, 3)}, "cannot be")],
)
def test_a_shape_that_an_input_cannot_have(tmp_path, shapes, message):
    with pytest.raises(ProgramError, match=message):
        described(saved(tmp_path, convolutional), **shapes)


def test_a_shape_that_an_operator_refuses(tmp_path):
    document = described(saved(tmp_path, convolutional), image=(1, 4, 8, 8))
    assert "for these sizes" in document["notes"][0] and "expect 3 channels" in document["notes"][0]
    assert document["totals"]["flops"] is None


@pytest.mark.parametrize("groups", [1, 2, 8, 32])
def test_groups_are_counted_without_the_zeros_that_join_them(tmp_path, groups):
    document = of_one_layer(tmp_path, [None, 32, 6, 6], lambda x: layers.conv2d(x, 32, 3, groups=groups))
    assert document["totals"]["multiplyAdds"] == 32 * 4 * 4 * 9 * 32 // groups


def test_a_transposed_convolution(tmp_path):
    document = of_one_layer(tmp_path, [None, 4, 5, 5], lambda x: layers.conv2d_transpose(x, 6, filter_size=3, stride=2))
    assert document["totals"]["multiplyAdds"] == 4 * 5 * 5 * 6 * 9


def test_a_shared_weight_is_counted_once(tmp_path):
    def twice(x):
        return layers.fc(layers.fc(x, 4, param_attr="w", bias_attr=False), 4, param_attr="w", bias_attr=False)

    totals = of_one_layer(tmp_path, [None, 4], twice)["totals"]
    assert (totals["parameters"], totals["multiplyAdds"]) == (16, 32)


def test_a_batch_that_cannot_be_one(tmp_path):
    document = of_one_layer(tmp_path, [None, 4], lambda x: layers.fc(layers.reshape(x, [-1, 8]), 3))
    assert document["totals"]["multiplyAdds"] == document["countedFor"][0]["shape"][0] // 2 * 24 > 0


def test_a_recurrent_layer_is_counted_for_all_its_steps(tmp_path):
    document = of_one_layer(tmp_path, [None, 24], lambda x: layers.dynamic_gru(x, 8), lod_level=1, x=(7, 24))
    totals = document["totals"]
    assert (totals["multiplyAdds"], totals["perPass"], totals["partial"]) == (7 * 8 * 24, False, False)


def test_a_size_that_follows_from_the_lengths(tmp_path):
    def padded(x):
        return layers.tanh(layers.sequence_pad(x, layers.zeros([1], "float32"))[0])

    [tanh] = of_type(of_one_layer(tmp_path, [None, 4], padded, lod_level=1, x=(7, 4)), "tanh")
    assert (tanh["count"]["flops"], tanh["outputs"][0]["shape"]) == (28, ("batch", "?", "4"))


def test_work_that_depends_on_the_data_is_marked(tmp_path):
    document = of_one_layer(tmp_path, [None, 4], lambda x: layers.tanh(layers.cast(layers.where(x > 0), "float32")))
    assert of_type(document, "tanh")[0]["count"]["partial"] and document["totals"]["partial"]


def test_loops_and_branches(tmp_path):
    document = described(saved(tmp_path, looping), words=(7, 4))
    assert document["notes"] == []
    counts = {node["weights"][0]["name"]: node["count"] for node in of_type(document, "mul")}
    assert {name: (x["multiplyAdds"], x["perPass"], x["conditional"]) for name, x in counts.items()} == {
        "fc_0.w_0": (7 * 4 * 8, False, False),
        "fc_0.w_1": (7 * 8 * 8, False, False),
        "repeated.w_0": (64, True, False),
        "rare.w_0": (64, True, True),
    }
    assert document["totals"]["parameters"] == 32 + 64 + 8 + 64 + 64 + 8
