"""On the CPU. tests/gpus/test_cuda.py has it in bfloat16."""

import numpy as np
import pytest

from headrace import fluid
from headrace.errors import ProgramError
from headrace.fluid import layers
from headrace.fluid.contrib.mixed_precision import AutoMixedPrecisionLists, decorate


def trained(train):
    main, startup, scope, executor = fluid.Program(), fluid.Program(), fluid.Scope(), fluid.Executor()
    startup.random_seed = 1
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        fetches = train(layers.mean(layers.square(layers.fc(fluid.data("x", [2, 3]), 4) - 1)))
    executor.run(startup, scope=scope)
    feed = {"x": np.ones((2, 3), "float32")}
    return main, np.ravel([executor.run(main, feed, fetches, scope=scope) for _ in range(3)])


@pytest.mark.parametrize("is_in_two_calls", [False, True])
def test_it_trains_as_its_optimizer_does_with_a_scale_of_one(is_in_two_calls):
    def plain(loss):
        fluid.optimizer.Adam(0.1).minimize(loss)
        return [loss, layers.ones([1], "float32")]

    def mixed(loss):
        optimizer = decorate(fluid.optimizer.Adam(0.1), AutoMixedPrecisionLists(["softmax"], ["tanh"]), 128.0)
        if is_in_two_calls:
            optimizer.apply_gradients(optimizer.backward(loss))
        else:
            optimizer.minimize(loss)
        return [optimizer.get_scaled_loss(), optimizer.get_loss_scaling()]

    (ordinary, expected), (program, found) = trained(plain), trained(mixed)
    np.testing.assert_array_equal(found, expected)
    assert program.clone(for_test=True)._mixes_precision and not ordinary._mixes_precision


@pytest.mark.parametrize(
    ("lists", "message"),
    [({"custom_black_list": {"mul"}}, "cannot keep mul"), ({"custom_black_varnames": ["x"]}, "custom_black_varnames")],
)
def test_what_cannot_stay_in_float32_is_refused(lists, message):
    with pytest.raises(ProgramError, match=message):
        AutoMixedPrecisionLists(**lists)
