import numpy as np
import pytest

from headrace import fluid

SQUARE = np.arange(9, dtype="float32").reshape(3, 3)
ROW = np.float32([1, 10, 100])


@pytest.mark.parametrize(
    ("x", "declared", "expected"),
    [
        (SQUARE[:, :1], [None], SQUARE[:, :1] * ROW[:, None]),  # a policy gradient's losses and rewards
        (SQUARE, [None], SQUARE * ROW[:, None]),
        (SQUARE, [3], SQUARE * ROW),
    ],
)
def test_a_batch_on_the_right_lines_up_with_the_rows(executor, x, declared, expected):
    product = fluid.data("x", [None, x.shape[1]]) * fluid.data("y", declared)
    [value] = executor.run(feed={"x": x, "y": ROW}, fetch_list=[product])
    assert value.tolist() == expected.tolist()


def test_a_comparison_broadcasts_its_left_side_too(executor):
    is_less = fluid.data("x", [None, 1]) < fluid.data("y", [3])
    [value] = executor.run(feed={"x": SQUARE[:, :1], "y": ROW}, fetch_list=[is_less])
    assert value.tolist() == (SQUARE[:, :1] < ROW).tolist()
