"""Each layer gives what Caffe gave: keeping every blob, keeping only outputs, and as one step with its gradients."""

import numpy as np
import pytest
from caffe.recording import INCEPTION, NETS, RECORDED, dreamed, filled, passes, weights_of

from headrace import caffe
from headrace.caffe.passes import PassWriter

each_net = pytest.mark.parametrize("name", NETS)


def assert_recorded(results, name):
    with np.load(RECORDED / f"{name}.npz") as recorded:
        for key, values in results.items():
            assert values.shape == recorded[key].shape, key
            np.testing.assert_allclose(
                values, recorded[key], atol=1e-6 + 1e-4 * np.abs(recorded[key]).max(), err_msg=key
            )
        return set(recorded)


@each_net
def test_every_blob_and_gradient(name, net_of):
    results = passes(net_of(NETS[name]))
    assert assert_recorded(results, name) == set(results)


@each_net
def test_keeping_only_outputs(name, net_of, compiled_if_thorough):
    net = filled(net_of(NETS[name]))
    for _ in range(2):
        net._whole_forward(keeps_all=False)
    assert_recorded({f"data {output}": net.blobs[output].data for output in net.outputs}, name)


@pytest.mark.parametrize("name", ["chosen_rows", "pair_losses", "recurrent", "one_step"])
def test_forward_and_backward_as_one_step(name, net_of, compiled_if_thorough):
    net = filled(net_of(NETS[name]))
    net._whole_forward(keeps_all=False)
    net._runner.forward_and_backward("test", PassWriter.accumulate)
    assert_recorded({f"weight diff {key}": blob.diff for key, blob in weights_of(net).items()}, name)


@each_net
def test_a_layer_at_a_time(name, net_of, interpreted):
    net, seen = net_of(NETS[name]), []
    net.after_forward(seen.append)
    assert_recorded(passes(net), name)
    assert seen == [*range(len(net.layers))] * 2


def test_deep_dream(net_of):
    assert len(assert_recorded(dreamed(net_of(INCEPTION, caffe.TEST)), "dream")) == 3


def test_the_nets_cover_the_layers_of_caffe_that_read_no_file():
    elsewhere = "Data DummyData HDF5Data HDF5Output ImageData MemoryData Python WindowData".split()  # noqa: SIM905
    covered = {kind for kind in caffe.layer_type_list() if any(f'"{kind}"' in text for text in NETS.values())}
    assert len(covered) + len(elsewhere) == 59
