"""Two-stage detection: what the operators' samples cannot show."""

import json

import numpy as np
import pytest
from execution.training import counting_work
from fluid.faster_rcnn import RECORDING, training

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import layers

BOX = [0, 0, 19, 19]
ON_THE_BOX = [[0, 0, 19, 19 + n / 8] for n in range(10)]
ELSEWHERE = [[30 + n, 30, 49 + n, 49] for n in range(20)]


def fed(name, rows, *lengths, dtype="float32"):
    """A variable, and its entry in a feed."""
    rows = np.array(rows, dtype)
    var = fluid.data(name, [-1, *rows.shape[1:]], dtype, lod_level=len(lengths))
    return var, {name: fluid.create_lod_tensor(rows, list(lengths), fluid.CPUPlace()) if lengths else rows}


def scene(counts):
    """Images with that many copies of BOX each: boxes, classes, crowds and sizes, and their feed."""
    total = sum(counts)
    variables, feeds = zip(
        fed("boxes", np.tile(BOX, (total, 1)), counts),
        fed("classes", np.ones((total, 1)), counts, dtype="int32"),
        fed("crowds", np.zeros((total, 1)), counts, dtype="int32"),
        fed("info", [[80, 80, 1]] * len(counts)),
    )
    return variables, {name: value for feed in feeds for name, value in feed.items()}


def sampled_anchors(counts):
    """The number of each anchor that is scored, within its image, and its label. Ten of the 30 lie on the object."""
    (boxes, _, crowds, info), feed = scene(counts)
    anchors = layers.assign(np.array(ON_THE_BOX + ELSEWHERE, "float32"))
    numbers = layers.assign(np.tile(np.arange(30, dtype="float32"), (len(counts), 1)))
    deltas = layers.zeros([len(counts), 30, 4], "float32")
    scored, _, labels, *_ = layers.rpn_target_assign(deltas, numbers, anchors, anchors, boxes, crowds, info, 8)
    return scored, labels, feed


def sampled_regions(counts):
    """The same for proposals, of which the first is the object itself."""
    (boxes, classes, crowds, info), feed = scene(counts)
    proposals, more = fed("proposals", (ON_THE_BOX[1:] + ELSEWHERE) * len(counts), [29] * len(counts))
    regions, labels, *_ = layers.generate_proposal_labels(proposals, classes, crowds, boxes, info, 8, 0.5, class_nums=2)
    known = layers.assign(np.array(ON_THE_BOX + ELSEWHERE, "float32"))
    return (
        layers.argmin(layers.reduce_sum(layers.abs(layers.unsqueeze(regions, [1]) - known), 2), 1),
        labels,
        feed | more,
    )


def draw(executor, numbers, labels, feed):
    """A row for each image."""
    found = executor.run(feed=feed, fetch_list=[numbers, labels], return_numpy=False)
    return [np.array(each).astype(int).reshape(-1, 8) for each in found]


SAMPLERS = pytest.mark.parametrize("sampler", [sampled_anchors, sampled_regions])


@SAMPLERS
def test_sampling_fills_its_quotas_fairly_and_follows_the_seed(executor, sampler):
    images = 400
    fluid.default_main_program().random_seed = 5
    built = sampler([1] * images)
    numbers, labels = draw(executor, *built)
    assert (labels == [1] * 4 + [0] * 4).all()
    assert ((numbers < 10) == labels).all()
    assert (np.diff(numbers) > 0).all(), "none is taken twice"
    chances = np.repeat([4 / 10, 4 / 20], [10, 20])
    errors = np.bincount(numbers.ravel()) / images - chances
    assert (abs(errors) < 4 * np.sqrt(chances * (1 - chances) / images)).all()

    assert (draw(executor, *built)[0] != numbers).any(), "each step draws afresh"
    with fluid.scope_guard(fluid.Scope()), interpreting():
        assert (draw(executor, *built)[0] == numbers).all()


@SAMPLERS
@pytest.mark.parametrize("counts", [[0, 1], [0, 0]])
def test_an_image_with_no_objects_gives_background(executor, sampler, counts):
    with interpreting():
        _, labels = draw(executor, *sampler(counts))
    assert labels.sum(1).tolist() == [4 * count for count in counts]


def test_a_pyramid_level_may_get_no_regions(executor):
    x, feed = fed("x", np.ones((2, 64, 8, 8)))
    x.stop_gradient = False
    regions, more = fed("regions", [[0, 0, 3, 3], [1, 1, 6, 6], [2, 2, 5, 5]], [2, 1])
    (small, large), order = layers.distribute_fpn_proposals(regions, 2, 3, 3, 100)
    pooled = layers.gather(layers.concat([layers.roi_align(x, each, 2, 2) for each in (small, large)]), order)
    fluid.backward.append_backward(layers.reduce_sum(pooled))
    out, gradient, unused = executor.run(feed=feed | more, fetch_list=[pooled, "x@GRAD", large], return_numpy=False)
    assert unused.recursive_sequence_lengths() == [[0, 0]]
    np.testing.assert_allclose(out, np.ones((3, 64, 2, 2)), rtol=1e-6)
    np.testing.assert_allclose(np.array(gradient).sum((2, 3)), [[8] * 64, [4] * 64], rtol=1e-5)


def test_a_vast_region_costs_only_the_pixels_that_it_covers(executor):
    x, feed = fed("x", np.ones((1, 1, 4, 4)))
    regions, more = fed("regions", [[-(2**22), -(2**22), 2**22, 2**22]], [1])
    with interpreting():
        [mean] = executor.run(feed=feed | more, fetch_list=[layers.roi_align(x, regions)])
    assert mean.item() == pytest.approx(5 * 5 / 2**46, rel=1e-5, abs=0)


def test_a_region_with_no_area_has_no_gradient(executor):
    x, feed = fed("x", np.arange(16).reshape(1, 1, 4, 4))
    regions, more = fed("regions", [[1, 1, 1, 2], [2, 2, 1, 1], [1, 1, 2, 2]], [3])
    regions.stop_gradient = False
    fluid.backward.append_backward(layers.reduce_sum(layers.prroi_pool(x, regions)))
    with interpreting():
        [gradient] = executor.run(feed=feed | more, fetch_list=["regions@GRAD"], return_numpy=False)
    # The mean of a plane is its height at the region's centre, which moves half as far as a corner does.
    np.testing.assert_allclose(gradient, [[0] * 4, [0] * 4, [1 / 2, 4 / 2] * 2], rtol=1e-6)


def test_an_image_with_no_proposals_trains_on_its_objects(executor):
    (boxes, classes, crowds, info), feed = scene([1, 2])
    x = layers.ones([2, 4, 3, 3], "float32")
    anchors = layers.anchor_generator(x, 8, 1, stride=[4, 4])
    proposals, _ = layers.generate_proposals(x[:, :1], x, info, *anchors, min_size=500)
    regions, *_ = layers.generate_proposal_labels(proposals, classes, crowds, boxes, info, class_nums=2)
    found = executor.run(feed=feed, fetch_list=[proposals, regions], return_numpy=False)
    assert [each.recursive_sequence_lengths() for each in found] == [[[0, 0]], [[1, 2]]]


def test_proposal_labels_need_the_number_of_classes():
    (boxes, classes, crowds, info), _ = scene([1])
    with pytest.raises(ProgramError, match="needs class_nums"):
        layers.generate_proposal_labels(boxes, classes, crowds, boxes, info)


@pytest.mark.slow
def test_faster_rcnn_trains_as_in_the_original_on_one_plan_for_all_sizes():
    steps = training(fluid, use_random=False)
    losses = [next(steps)]
    with counting_work() as work:
        losses += steps
    assert not work
    np.testing.assert_allclose(losses, json.loads(RECORDING.read_text()), rtol=1e-4)


def test_faster_rcnn_learns_from_random_samples():
    with interpreting():
        totals = np.sum(list(training(fluid, use_random=True)), 1)
    assert totals[-4:].mean() < 0.8 * totals[:4].mean()
