import numpy as np
import pytest
from fluid.data import scores
from fluid.data.recording import plain, recorded

from headrace import fluid
from headrace.fluid import metrics, paddle


def test_scores_are_the_originals(tmp_path):
    assert {name: plain(value) for name, value in scores.observe(paddle, tmp_path)} == recorded("scores")


def test_reset_reaches_auc_and_the_parts_of_a_composite():
    auc, composite = metrics.Auc("auc"), metrics.CompositeMetric()
    composite.add_metric(auc)
    preds = np.array([[0.9, 0.1], [0.2, 0.8]])
    composite.update(preds, np.array([1, 0]))
    composite.reset()
    composite.update(preds, np.array([0, 1]))
    assert composite.eval() == [1.0]


def test_totals_that_were_never_reset_start_at_zero(executor):
    """The original starts from whatever is in memory."""
    evaluator = fluid.evaluator.EditDistance(*(fluid.data(name, [-1, 1], "int64", 1) for name in "ab"))
    for guess in [1, 2], [1, 3]:
        pair = (fluid.create_lod_tensor([ids], [[2]], executor.place) for ids in (guess, [1, 2]))
        executor.run(feed=dict(zip("ab", pair)))
    assert [score.item() for score in evaluator.eval(executor)] == [0.25, 0.5]


def test_an_average_leaves_its_arguments_alone():
    mean, weight = fluid.average.WeightedAverage(), np.array([2])
    mean.add(np.float32(1), weight)
    mean.add(4.0, weight)
    assert (mean.eval().tolist(), weight.tolist()) == ([2.5], [2])


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: metrics.Accuracy().eval(), "Accuracy has been given no samples"),
        (lambda: metrics.EditDistance("edits").eval(), "no samples"),
        (lambda: fluid.average.WeightedAverage().eval(), "no samples"),
        (lambda: metrics.Accuracy().update([0.5], 1), "value must be a number"),
        (lambda: metrics.Accuracy().update(0.5, -1), "must not be negative"),
        (lambda: metrics.Accuracy().update(0.5, np.ones(2)), "weight must be one number"),
        (lambda: metrics.Precision().update(np.ones((3, 2)), np.ones(3)), r"\[3, 2\] and \[3\]"),
        (lambda: metrics.Auc("auc").update(np.ones((3, 1)), np.ones(3)), r"shape \[n, 2\]"),
        (lambda: metrics.Auc("auc").update(np.array([[2, -1.0]]), np.ones(1)), "from 0 to 1, got -1"),
        (lambda: metrics.Auc("auc").update(np.array([[0, np.nan]]), np.ones(1)), "got nan"),
        (lambda: metrics.CompositeMetric().add_metric(len), "takes a MetricBase"),
    ],
)
def test_misuse_is_reported_at_the_users_line(misuse, message):
    with pytest.raises(ValueError, match=rf"test_metrics.py:\d+: .*{message}"):
        misuse()
