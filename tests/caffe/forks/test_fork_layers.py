"""The forks' layers against plain loops, and their gradients against differences of those."""

import os
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from caffe.forks import references as plain

from headrace import caffe
from headrace.errors import ProgramError
from headrace.execution.settings import interpreting


def numbers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("float32")


@pytest.fixture(autouse=True)
def interpreted():
    """Compiling all of these takes long. The nets of test_dnn.py always are."""
    with nullcontext() if os.environ.get("HEADRACE_TEST_ALL") == "1" else interpreting():
        yield


@pytest.fixture
def layer(tmp_path):
    """Makes a net of one layer, with the bottoms given and generated weights."""

    def make(kind, fields, *bottoms, phase=caffe.TEST):
        names = [f"in{at}" for at in range(len(bottoms))]
        inputs = [f'input: "{name}" input_shape {{ dim: {list(x.shape)} }}' for name, x in zip(names, bottoms)]
        path = tmp_path / "net.prototxt"
        own = f'layer {{ name: "it" type: "{kind}" bottom: {names} top: "out" {fields} }}'
        path.write_text("\n".join(["force_backward: true", *inputs, own]))
        net = caffe.Net(path, phase)
        for at, blob in enumerate(net.params.get("it", ())):
            blob.data[...] = 0.5 + np.abs(numbers(*blob.shape, seed=at))
        feed(net, bottoms)
        return net

    return make


def feed(net, bottoms):
    for name, x in zip(net.inputs, bottoms):
        net.blobs[name].reshape(*x.shape)
        net.blobs[name].data[...] = x


X = numbers(2, 6, 3, 4)
CORNERS = np.arange(3)[:, None] * 14 + np.arange(4) * 2
MASK = (CORNERS + (X > 0) * (CORNERS % 7 < 6) + (X > 0.5) * 7 * (CORNERS < 28)).astype("float32")
REGIONS = np.array([[1, 0, 0, 6, 4], [0, 1, 1, 4.9, 3], [1, -4, 2, 20, 3], [0, 30, 30, 40, 40], [0, 5, 4, 2, 0]], "f")

# Type, fields, bottoms, reference, and which of the bottoms and blobs have a gradient.
CASES = {
    "permute": ("Permute", "permute_param { order: [0, 3] }", [X], lambda x: x.transpose(0, 3, 1, 2), [0]),
    "shuffle": ("ShuffleChannel", "shuffle_channel_param { group: 2 }", [X], lambda x: x[:, [0, 3, 1, 4, 2, 5]], [0]),
    "axpy": ("Axpy", "", [numbers(2, 6, 1, 1), X, X[::-1]], lambda a, x, y: a * x + y, [0, 1, 2]),
    "normalize items": ("Normalize", "", [X], partial(plain.normalize, axes=(1, 2, 3)), [0, 1]),
    "normalize pixels": (
        "Normalize",
        "norm_param { across_spatial: false channel_shared: false }",
        [X],
        partial(plain.normalize, axes=1),
        [0, 1],
    ),
    "segnet learning": ("BN", "", [X], plain.batch_normalized, [0, 1, 2]),
    "segnet inference": ("BN", "bn_param { bn_mode: INFERENCE }", [X], lambda x, a, b: x * a + b, [0, 1, 2]),
    "pspnet": ("BN", "bn_param { eps: 0.1 }", [X], partial(plain.batch_normalized, eps=0.1), [0, 1, 2]),
    "mask and size": (
        "Upsample",
        "upsample_param { scale: 2 upsample_h: 6 upsample_w: 7 }",
        [X, MASK],
        partial(plain.unpooled, height=6, width=7),
        [0],
    ),
    "mask and scale": (
        "Upsample",
        "upsample_param { pad_out_h: true pad_out_w: true }",
        [X, MASK],
        partial(plain.unpooled, height=5, width=7),
        [0],
    ),
    "nearest": (
        "Upsample",
        "upsample_param { scale_h: 3 scale_w: 2 }",
        [X],
        lambda x: x.repeat(3, 2).repeat(2, 3),
        [0],
    ),
    "shrink and zoom": (
        "Interp",
        "interp_param { shrink_factor: 2 zoom_factor: 4 pad_beg: -1 pad_end: -2 }",
        [numbers(1, 2, 8, 11)],
        lambda x: plain.interpolated(x[..., 1:-2, 1:-2], 9, 13),
        [0],
    ),
    "size": ("Interp", "interp_param { height: 2 width: 9 }", [X], lambda x: plain.interpolated(x, 2, 9), [0]),
    "like": ("Interp", "", [X, numbers(1, 1, 7, 5)], lambda x, _: plain.interpolated(x, 7, 5), [0]),
    "smooth l1": ("SmoothL1Loss", "", [X, X[::-1]], plain.smooth_l1, [0, 1]),
    "smooth l1 masked": ("SmoothL1Loss", "", [X, X[::-1], (X > 0) * 1.0], plain.smooth_l1, [0, 1]),
    "smooth l1 weighted": (
        "SmoothL1Loss",
        "smooth_l1_loss_param { sigma: 3 }",
        [X, X[::-1], X * 0.1, X * X * 0.1],
        partial(plain.smooth_l1, sigma=3),
        [0, 1],
    ),
    "regions": (
        "ROIPooling",
        "roi_pooling_param { pooled_h: 2 pooled_w: 3 spatial_scale: 0.5 }",
        [X, REGIONS],
        partial(plain.roi_pooled, bins=(2, 3), scale=0.5),
        [0],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients(layer, case):
    kind, fields, bottoms, reference, differentiable = CASES[case]
    net = layer(kind, fields, *bottoms)
    blobs = [*(net.blobs[name] for name in net.inputs), *net.params.get("it", ())]
    arguments = [blob.data.astype("float64") for blob in blobs]
    expected = reference(*arguments)
    assert net.forward()["out"].shape == expected.shape
    np.testing.assert_allclose(net.blobs["out"].data, expected, atol=2e-5)
    net.backward(out=(seed := numbers(*expected.shape, seed=1)))
    for at, blob in enumerate(blobs):
        if at not in differentiable:
            assert not blob.diff.any()
            continue
        way = numbers(*blob.shape, seed=2).astype("float64")
        up, down = (
            reference(*arguments[:at], arguments[at] + step * way, *arguments[at + 1 :]) for step in (1e-6, -1e-6)
        )
        assert (blob.diff * way).sum() == pytest.approx(((up - down) * seed).sum() / 2e-6, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "fields", "shape"),
    [
        ("Interp", "interp_param { zoom_factor: 3 shrink_factor: 2 }", (7, 1)),
        ("Upsample", "upsample_param { scale: 3 }", (15, 6)),
    ],
)
def test_another_size_needs_no_other_operators(layer, kind, fields, shape):
    net = layer(kind, fields, X)
    ops = net._nodes[-1].code.ops
    feed(net, [numbers(1, 6, 5, 2)])
    net.reshape()
    assert net._nodes[-1].code.ops == ops
    assert net.blobs["out"].shape == net.forward()["out"].shape == (1, 6, *shape)


def test_segnet_gives_its_statistics(layer):
    tops = layer("BN", 'top: "mean" top: "variance"', X).forward()
    np.testing.assert_allclose(tops["mean"], X.mean((0, 2, 3), keepdims=True), atol=1e-6)
    np.testing.assert_allclose(tops["variance"], X.var((0, 2, 3), keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("frozen", [False, True])
def test_pspnet_keeps_averages_unless_frozen(layer, frozen):
    net = layer("BN", f"bn_param {{ momentum: 0.75 frozen: {frozen} }}", X, phase=caffe.TRAIN)
    before = [blob.data.copy() for blob in net.params["it"]]
    expected = plain.batch_normalized(X, *before[: 4 if frozen else 2], eps=1e-5)
    np.testing.assert_allclose(net.forward()["out"], expected, atol=1e-5)
    for blob, old, statistic in zip(net.params["it"][2:], before[2:], (np.mean, np.var)):
        new = old if frozen else 0.75 * old + 0.25 * statistic(X, (0, 2, 3), keepdims=True)
        np.testing.assert_allclose(blob.data, new, rtol=1e-5)


def test_priors_have_whole_sizes_and_follow_the_image(layer):
    fields = "prior_box_param { min_size: 8.9 max_size: 18.5 aspect_ratio: 4 }"
    net = layer("PriorBox", fields, X, numbers(2, 1, 30, 20))
    for cells, image in ((3, 4), (30, 20)), ((2, 5), (16, 45)):
        feed(net, [numbers(1, 1, *cells), numbers(1, 1, *image)])
        corners = plain.priors(cells, image, [(8, 8), (12, 12), (16, 4), (4, 16)], np.divide(image, cells))
        np.testing.assert_allclose(net.forward()["out"], [[corners, np.full_like(corners, 0.1)]], atol=1e-6)


def test_priors_for_a_stated_image(layer):
    fields = "min_size: 9 aspect_ratio: 9 flip: false clip: true img_h: 20 img_w: 30 step_h: 5 step_w: 7 offset: 0.25"
    [[corners, _]] = layer("PriorBox", f"prior_box_param {{ {fields} }}", X, X).forward()["out"]
    expected = plain.priors((3, 4), (20, 30), [(9, 9), (27, 3)], (5, 7), 0.25)
    np.testing.assert_allclose(corners, expected.clip(0, 1), atol=1e-6)


CORNERS_OF_PRIORS = plain.priors((3, 3), (10, 10), [(6, 6), (7, 5), (5, 7)], (2, 2))
PRIORS = np.array([[CORNERS_OF_PRIORS, np.tile([0.1, 0.1, 0.2, 0.2], 27)]], "float32")


@pytest.mark.parametrize(
    ("code", "shared", "encoded", "background", "eta", "top_k", "keep"),
    [
        ("CENTER_SIZE", True, False, 0, 1, 6, 9),
        ("CORNER", True, True, -1, 0.8, None, None),
        ("CORNER_SIZE", False, False, 1, 1, None, 12),
    ],
)
def test_detections(layer, code, shared, encoded, background, eta, top_k, keep):
    deltas, scores = numbers(3, 27, 1 if shared else 3, 4) * (0.05 if encoded else 0.5), numbers(3, 27, 3)
    scores[1] = 0
    fields = f"""num_classes: 3 code_type: {code} share_location: {shared} variance_encoded_in_target: {encoded}
        background_label_id: {background} confidence_threshold: 0.3 keep_top_k: {keep or -1}
        nms_param {{ nms_threshold: 0.6 eta: {eta} {f"top_k: {top_k}" if top_k else ""} }}"""
    bottoms = deltas.reshape(3, -1), scores.reshape(3, -1), PRIORS
    net = layer("DetectionOutput", f"detection_output_param {{ {fields} }}", *bottoms)
    expected = plain.detections(deltas, scores, PRIORS, code, encoded, background, 0.6, eta, top_k, keep)
    np.testing.assert_allclose(net.forward()["out"], expected, atol=1e-5)

    net.blobs["in1"].data[...] = 0
    assert net.forward()["out"].tolist() == [[[[image, *[-1] * 6] for image in range(3)]]]


def test_boxes_without_area_suppress_nothing(layer):
    priors = np.array([[[1.2, 0, 1.5, 1] * 2, [0.1] * 8]])
    fields = "detection_output_param { num_classes: 1 background_label_id: -1 clip: true }"
    net = layer("DetectionOutput", fields, np.zeros((1, 8)), np.array([[-2, -1]]), priors)
    assert net.forward()["out"].tolist() == [[[[0, 0, score, 1, 0, 1, 1] for score in (-1, -2)]]]


@pytest.mark.parametrize(
    ("kind", "fields", "bottoms", "message"),
    [
        ("Permute", "permute_param { order: [1, 1] }", [X], "names an axis twice"),
        ("ShuffleChannel", "shuffle_channel_param { group: 4 }", [X], "group 4 must divide its 6 channels"),
        ("SmoothL1Loss", "", [X, X, X[:1]], "items of one size"),
        ("SmoothL1Loss", "smooth_l1_loss_param { sigma: 0 }", [X, X], "sigma must be"),
        ("Axpy", "", [X, X, X], "a factor for each item and channel"),
        ("BN", "bn_param { bn_mode: LEARN frozen: true }", [X], "mixes the fields"),
        ("Upsample", "upsample_param { upsample_h: 6 }", [X, MASK], "upsample_h and upsample_w, or neither"),
        ("Upsample", "upsample_param { pad_out_h: true }", [X], "only with a mask"),
        ("Upsample", "upsample_param { upsample_h: 4 upsample_w: 4 }", [X, MASK], "position"),
        ("Interp", "", [X], "needs a zoom_factor"),
        ("Interp", "interp_param { zoom_factor: 2 pad_beg: 1 }", [X], "must not be positive"),
        ("PriorBox", "prior_box_param { min_size: 3 step_h: 2 }", [X, X], "needs a positive step"),
        ("DetectionOutput", "detection_output_param { num_classes: 2 }", [X, X, PRIORS], "each of 27 priors"),
        ("ROIPooling", "roi_pooling_param { pooled_h: 1 pooled_w: 1 }", [X[:1], REGIONS], "all 5 regions"),
    ],
)
def test_bad_input_names_the_layer(layer, kind, fields, bottoms, message):
    with pytest.raises(ProgramError, match=rf"(?s)net.prototxt:\d+: layer 'it'.*{message}"):
        layer(kind, fields, *bottoms).forward()
