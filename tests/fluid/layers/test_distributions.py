"""The distributions agree with the original, and their samples with their parameters."""

import numpy as np
import pytest
from fluid.layers.distribution_programs import CALLS, RECORDING, results

from headrace import fluid
from headrace.execution import interpreting
from headrace.fluid import layers


@pytest.mark.parametrize("call", CALLS)
def test_matches_the_original(call):
    with np.load(RECORDING) as recorded, interpreting():
        for name, actual in results(fluid, call).items():
            expected = recorded[f"{CALLS.index(call)}/{name}"]
            assert actual.shape == expected.shape, name
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5, err_msg=name)


def test_samples_of_numbers_have_the_shape_asked_for(executor):
    draws = [layers.Uniform(2.0, 5.0).sample([50, 80], seed=1), layers.Normal(2, 0.5).sample([4000], seed=1)]
    uniform, normal = executor.run(fetch_list=draws)
    assert (uniform.shape, normal.shape) == ((50, 80), (4000,))
    assert 2 <= uniform.min() < 2.01 and 4.99 < uniform.max() < 5
    assert (normal.mean(), normal.std()) == pytest.approx((2, 0.5), abs=0.03)


def test_each_distribution_of_a_batch_gets_its_own_samples(executor):
    loc = fluid.data("loc", [-1, 2])
    draws = [layers.Normal(loc, [0.1, 1.0]).sample([2000], seed=1), layers.Uniform(loc, loc + 1).sample([2000], seed=1)]
    assert [draw.shape for draw in draws] == [(2000, -1, 2)] * 2
    for batch in (1, 3):
        means = np.arange(2 * batch, dtype="float32").reshape(batch, 2) * 10
        normal, uniform = executor.run(feed={"loc": means}, fetch_list=draws)
        np.testing.assert_allclose(normal.mean(0), means, atol=0.1)
        np.testing.assert_allclose(normal.std(0), [[0.1, 1]] * batch, rtol=0.1)
        np.testing.assert_allclose(uniform.mean(0), means + 0.5, atol=0.03)


def test_misuse_is_named():
    with pytest.raises(TypeError, match="needs another Normal, got Uniform"):
        layers.Normal(0.0, 1.0).kl_divergence(layers.Uniform(0.0, 1.0))
    with pytest.raises(TypeError, match="takes numbers or Variables, got str"):
        layers.Normal("0", 1.0)
    with pytest.raises(NotImplementedError, match="Categorical has no sample"):
        layers.Categorical([1.0, 2.0]).sample()
    with pytest.raises(ValueError, match="square matrix"):
        layers.MultivariateNormalDiag([0.0, 1.0], [1.0, 1.0])
