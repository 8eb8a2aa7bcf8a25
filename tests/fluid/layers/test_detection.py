"""Detection as scripts use it: against plain definitions, over changing batches, and with nothing to find."""

import numpy as np
import pytest
from execution.training import counting_work

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import layers
from headrace.ops.detection.examples import some_boxes


def sequences(rows, lengths, dtype="float32"):
    return fluid.create_lod_tensor(np.array(rows, dtype), [list(lengths)], fluid.CPUPlace())


def overlap(a, b):
    shared = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()
    return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)


def plain_suppression(boxes, scores, above, nms_top_k, keep_top_k, threshold):
    rows = []
    for label in range(1, len(scores)):
        kept = []
        for at in np.argsort(-scores[label], kind="stable")[:nms_top_k]:
            if scores[label, at] > above and all(overlap(boxes[at], boxes[other]) <= threshold for other in kept):
                kept.append(at)
        rows += [[label, scores[label, at], *boxes[at]] for at in kept]
    return sorted(sorted(rows, key=lambda row: -row[1])[:keep_top_k], key=lambda row: row[0])


def test_one_plan_suppresses_any_number_of_images_and_boxes(executor):
    found = layers.multiclass_nms(fluid.data("boxes", [-1, -1, 4]), fluid.data("scores", [-1, 4, -1]), 0.5, 30, 25, 0.4)
    rng, plans = np.random.default_rng(0), 0
    for images, count, highest in [(3, 200, 1), (1, 7, 1), (2, 50, 0.4), (2, 0, 1), (0, 5, 1), (5, 40, 0.51)]:
        boxes, scores = some_boxes(images, count), rng.uniform(0, highest, (images, 4, count)).astype("float32")
        scores[:, :, 3::11] = np.nan
        with counting_work() as work:
            [result] = executor.run(feed={"boxes": boxes, "scores": scores}, fetch_list=[found], return_numpy=False)
        plans += work["loaded"]
        expected = [plain_suppression(*each, 0.5, 30, 25, 0.4) for each in zip(boxes, scores)]
        if not any(expected):
            expected = [[[-1]]]
        assert result.recursive_sequence_lengths() == [list(map(len, expected))]
        np.testing.assert_array_equal(np.array(result), np.float32([row for rows in expected for row in rows]))
    assert plans == 1


def test_detection_output_uses_its_background_label_and_eta(executor):
    priors = layers.assign(np.float32([[0, 0, 1, 1], [0, 0, 1, 0.6]]))
    deltas, logits = layers.zeros([1, 2, 4], "float32"), layers.assign(np.float32([[[2, 0], [1, 0]]]))
    outputs = [layers.detection_output(deltas, logits, priors, None, 1, 0.7, nms_eta=eta) for eta in (1.0, 0.5)]
    with interpreting():
        steady, adapted = executor.run(fetch_list=outputs, return_numpy=False)
    assert (np.array(steady)[:, 0].tolist(), np.array(adapted)[:, 0].tolist()) == ([0, 0], [0])


def test_ssd_learns_from_any_number_of_objects_with_one_plan(executor):
    image = layers.data("image", [3, 4, 4])
    boxes, labels = layers.data("boxes", [4], lod_level=1), layers.data("labels", [1], dtype="int32", lod_level=1)
    head = layers.multi_box_head([image, image], image, 4, 3, None, min_sizes=[1, 2], max_sizes=[2, 3])
    losses = layers.ssd_loss(*head[:2], boxes, labels, *head[2:])
    fluid.optimizer.SGD(0.05).minimize(layers.reduce_sum(losses))
    fluid.default_startup_program().random_seed = 1
    executor.run(fluid.default_startup_program())

    def step(lengths):
        count, pixels = sum(lengths), np.random.default_rng(0).normal(size=(len(lengths), 3, 4, 4)).astype("float32")
        objects = sequences(some_boxes(count), lengths), sequences(np.arange(count)[:, None] % 2 + 1, lengths, "int32")
        return executor.run(feed=dict(zip(("image", "boxes", "labels"), (pixels, *objects))), fetch_list=[losses])[0]

    first = step([2, 1])
    with counting_work() as work:
        assert (step([1, 0, 5]) > 0).ravel().tolist() == [True, False, True]
        last = [step([2, 1]) for _ in range(30)][-1]
    assert not work
    assert last.sum() < first.sum() / 2


def yolo_loss_and_gradient(executor, x, boxes):
    with fluid.program_guard(fluid.Program()), interpreting():
        feed = {"x": x, "boxes": np.float64([boxes]).reshape(1, -1, 4), "labels": np.zeros((1, len(boxes)), "int32")}
        inputs = [fluid.data(name, array.shape, array.dtype) for name, array in feed.items()]
        inputs[0].stop_gradient = False
        loss = layers.yolov3_loss(*inputs, [20, 20], [0], 2, 1.0, 16)
        fluid.backward.append_backward(loss)
        return executor.run(feed=feed, fetch_list=[loss, "x@GRAD"])


def test_objects_that_share_a_prediction_both_train_it(executor):
    x, a, b = np.random.default_rng(0).normal(size=(1, 7, 2, 2)), [0.1, 0.2, 0.3, 0.3], [0.4, 0.3, 0.9, 0.5]
    both, *alone = (np.delete(yolo_loss_and_gradient(executor, x, each)[1], 4, 1) for each in ([a, b], [a], [b]))
    np.testing.assert_allclose(both, sum(alone))


def test_a_yolo_map_need_not_be_square(executor):
    x = np.random.default_rng(0).normal(size=(1, 7, 2, 3))
    loss, _ = yolo_loss_and_gradient(executor, x, [[0.9, 0.3, 0.2, 0.6]])
    turned, _ = yolo_loss_and_gradient(executor, x[:, [1, 0, 3, 2, 4, 5, 6]].swapaxes(2, 3), [[0.3, 0.9, 0.6, 0.2]])
    assert loss == pytest.approx(turned)


def test_a_centre_on_the_edge_belongs_to_the_last_cell(executor):
    x = np.random.default_rng(0).normal(size=(1, 7, 2, 2))
    edge, inside = (yolo_loss_and_gradient(executor, x, [[at, at, 0.2, 0.2]])[0] for at in (1, 1 - 1e-9))
    assert edge == pytest.approx(inside)


def test_with_no_objects_yolo_learns_only_objectness(executor):
    loss, gradient = yolo_loss_and_gradient(executor, np.zeros((1, 7, 2, 2)), [])
    assert loss == pytest.approx(4 * np.log(2))
    assert gradient.sum((0, 2, 3)).tolist() == [0, 0, 0, 0, 2, 0, 0]


@pytest.mark.parametrize(
    ("build", "text"),
    [
        (lambda x: layers.prior_box(x, x, 2, steps=[1]), "steps must hold a width and a height"),
        (lambda x: layers.density_prior_box(x, x), "densities must hold positive numbers"),
        (lambda x: layers.multi_box_head(x, x, 8, 2, None), "a list of feature maps"),
        (lambda x: layers.multi_box_head([x, x], x, 8, 2, None, 20, 90), "needs min_sizes and max_sizes"),
        (lambda x: layers.multi_box_head([x] * 3, x, 8, 2, [2], 20, 90), "aspect_ratios needs an entry for each"),
        (lambda x: layers.ssd_loss(x, x, x, x, x), "confidence must be"),
        (lambda x: layers.ssd_loss(x, x, x, x, x, mining_type="hard_example"), "mining_type must be max_negative"),
        (lambda x: layers.detection.detection_map(x, x, 2, input_states=[x]), "input_states takes 3 variables"),
    ],
)
def test_bad_arguments_are_refused_at_the_users_line(build, text):
    with pytest.raises(ProgramError, match=rf"test_detection\.py:\d+: .*{text}"):
        build(fluid.data("x", [-1, 3, 4, 4]))


@pytest.mark.parametrize("module", [fluid.metrics, fluid.evaluator])
def test_mean_average_precision_adds_up_until_it_is_reset(executor, module):
    found, boxes = fluid.data("found", [-1, 6], lod_level=1), fluid.data("boxes", [-1, 4], lod_level=1)
    scorer = module.DetectionMAP(found, fluid.data("labels", [-1, 1], "int32", lod_level=1), boxes, class_num=2)
    executor.run(fluid.default_startup_program())
    here, elsewhere = [0.1, 0.1, 0.4, 0.4], [0.6, 0.6, 0.9, 0.9]

    def score(confidence, box):
        truth = {"boxes": sequences([here], [1]), "labels": sequences([[1]], [1], "int32")}
        feed = {"found": sequences([[1, confidence, *box]], [1]), **truth}
        return [each.item() for each in executor.run(feed=feed, fetch_list=scorer.get_map_var())]

    assert score(0.5, here) == [1, 1]
    assert score(0.9, elsewhere) == [0, 0.25]  # half of the objects are found, at a precision of a half
    scorer.reset(executor)
    assert score(0.5, here) == [1, 1]
