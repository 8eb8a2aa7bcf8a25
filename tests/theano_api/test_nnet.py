"""What Theano cannot record: the GPU's spellings, refusals, and models that draw their own noise."""

import numpy as np
import pytest
import theano
import theano.tensor as T
from theano.gpuarray import dnn as later_dnn
from theano.sandbox.cuda import blas, dnn
from theano.sandbox.cuda.basic_ops import gpu_alloc_empty, gpu_contiguous
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor import nnet
from theano.tensor.shared_randomstreams import RandomStreams
from theano.tensor.signal import downsample, pool

from headrace.errors import ProgramError

pytestmark = pytest.mark.usefixtures("compiled_if_thorough")


def normal(*shape):
    return theano.shared(np.random.RandomState(shape).normal(size=shape))


def assert_same(pairs):
    values = theano.function([], [each for pair in pairs for each in pair])()
    for at, (found, expected) in enumerate(zip(values[::2], values[1::2])):
        np.testing.assert_allclose(found, expected, atol=1e-12, strict=True, err_msg=f"pair {at}")


def test_old_and_gpu_spellings_agree_with_the_recorded_ones():
    x, w = normal(2, 3, 5, 6), normal(4, 3, 3, 2)
    correlated = nnet.conv2d(x, w, border_mode=1, filter_flip=False)
    averaged = pool.pool_2d(x, (3, 3), True, (2, 2), (1, 1), "average_inc_pad")
    assert_same(
        [
            (dnn.dnn_conv(x, w, 1, (1, 1), "cross"), correlated),
            (
                later_dnn.dnn_conv(x, w, "full", (2, 1), (1, 2)),
                nnet.conv2d(x, w, None, None, "full", (2, 1), filter_dilation=(1, 2)),
            ),
            (blas.GpuCorrMM(pad=(1, 1))(x, w), correlated),
            (blas.GpuCorrMM_gradInputs(1)(w, correlated), T.grad((correlated**2).sum() / 2, x)),
            (dnn.dnn_pool(x, (3, 3), (2, 2), "average", (1, 1)), averaged),
            (dnn.dnn_pool(x, (2, 2)), pool.pool_2d(x, (2, 2), True, (1, 1))),
            (downsample.max_pool_2d(x, (2, 2)), pool.pool_2d(x, (2, 2), False)),
            (downsample.DownsampleFactorMax((2, 2), True)(x), pool.pool_2d(x, (2, 2), True)),
        ]
    )


def test_the_deconvolution_of_dcgan_scripts():
    x, w = gpu_contiguous(normal(2, 4, 3, 3)), normal(4, 3, 5, 5)
    out = gpu_alloc_empty(x.shape[0], w.shape[1], x.shape[2] * 2, x.shape[3] * 2)
    desc = dnn.GpuDnnConvDesc(border_mode=(2, 2), subsample=(2, 2), conv_mode="conv")(out.shape, w.shape)
    expected = nnet.conv2d_transpose(x, w, (2, 3, 6, 6), border_mode="half", input_dilation=(2, 2))
    assert_same([(dnn.GpuDnnConvGradI()(w, x, out, desc), expected)])


def test_integer_labels_of_any_rank_stay_finite():
    logits, labels = normal(2, 3, 4) * 1e4, np.array([[0, 3, 1], [2, 2, 0]])
    expected = -(nnet.logsoftmax(logits) * np.eye(4)[labels]).sum(-1)
    assert_same([(nnet.categorical_crossentropy(nnet.softmax(logits), labels), expected)])


@pytest.mark.parametrize(
    ("build", "kind", "message"),
    [
        (lambda x: nnet.conv2d(x, x, border_mode="same"), ValueError, "'half' keeps"),
        (lambda x: nnet.conv2d(x, x, subsample=(0, 1)), ValueError, "subsample"),
        (lambda x: nnet.conv2d(x, x, unshared=True), NotImplementedError, "unshared"),
        (lambda x: nnet.conv2d(x, x, stride=2), TypeError, "no argument 'stride'"),
        (lambda x: nnet.conv2d(x, x[:, :1]).eval(), ProgramError, "expect 1 channels"),
        (lambda x: pool.pool_2d(x, (2, 2), ds=(2, 2)), ValueError, "ws and ds"),
        (lambda x: pool.pool_2d(x, (2, 2), pad=(1, 1)), NotImplementedError, "ignore_border"),
        (lambda x: nnet.neighbours.images2neibs(x, (3, 3)).eval(), ProgramError, "do not tile"),
    ],
)
def test_refusals(build, kind, message):
    with pytest.raises(kind, match=message):
        build(normal(1, 2, 4, 4))


def _autoencoder_cost(streams, x, w, up, down):
    return nnet.binary_crossentropy(down(up(x * streams.binomial(x.shape, p=0.8))), x).sum(1).mean(), []


def _contrastive_divergence(streams, x, w, up, down):
    def sample(mean):
        return streams.binomial(mean.shape, p=mean, dtype="float64")

    def free_energy(visible):
        return -nnet.softplus(T.dot(visible, w)).sum(1).mean()

    chain, updates = theano.scan(lambda visible: sample(down(sample(up(visible)))), outputs_info=x, n_steps=2)
    return free_energy(x) - free_energy(theano.gradient.disconnected_grad(chain[-1])), list(updates.items())


@pytest.mark.parametrize("streams", [RandomStreams, MRG_RandomStreams])
@pytest.mark.parametrize("cost_of", [_autoencoder_cost, _contrastive_divergence])
def test_models_learn_with_their_own_noise(cost_of, streams):
    x, w = theano.shared(np.tile(np.repeat(np.eye(2), 4, 1), (4, 1))), theano.shared(normal(8, 6).get_value() / 10)
    up, down = (lambda visible: nnet.sigmoid(T.dot(visible, w))), (lambda hidden: nnet.sigmoid(T.dot(hidden, w.T)))
    cost, updates = cost_of(streams(1), x, w, up, down)
    train = theano.function([], cost, updates=[*updates, (w, w - 0.5 * T.grad(cost, w))])
    error = abs(down(up(x)) - x).mean()
    assert error.eval() > 0.4
    for _ in range(60):
        train()
    assert error.eval() < 0.2


def test_layers_can_tell_expressions_from_parameters():
    variables = [T.matrix(), normal(2) + 1, normal(2), T.constant(1)]
    assert [isinstance(each, T.TensorVariable) for each in variables] == [True, True, False, False]
