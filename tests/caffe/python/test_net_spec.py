import copy
import sys

import numpy as np
import pytest

from headrace import caffe
from headrace.caffe import coord_map
from headrace.caffe import layers as L
from headrace.errors import ProgramError


def test_a_net_may_be_deeper_than_the_stack():
    top, depth = L.Input(), sys.getrecursionlimit() + 1
    for _ in range(depth):
        top = L.TanH(top)
    assert top.to_proto().layer[-1].name == f"TanH{depth}"


def test_a_spec_can_be_asked_and_copied():
    spec = caffe.NetSpec()
    spec.data = L.Input()
    other = copy.deepcopy(spec)
    other.out = L.ReLU(other.data, negative_slope=0.5)
    assert not hasattr(spec, "out")
    assert other.to_proto().layer[1].relu_param.negative_slope == 0.5
    with pytest.raises(KeyError):
        spec["out"]


def test_tuples_arrays_and_numpy_scalars_are_values():
    given = L.Convolution(kernel_size=(1, 2), pad=np.array([3, 4]), stride=[], bias_term=np.False_, group=True)
    plain = L.Convolution(kernel_size=[1, 2], pad=[3, 4], bias_term=False, group=1)
    assert given.to_proto() == plain.to_proto()


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda: L.Convolution(num_outputs=3), "did you mean num_output"),
        (lambda: L.Convolution(weight_filler={"typ": "xavier"}), "did you mean type"),
        (lambda: L.Convolution(weight_filler="xavier"), "takes a dict"),
        (lambda: L.Convolution(num_output=2.5), r"num_output cannot be 2\.5"),
        (lambda: L.Deconvolution(num_output=3), r"convolution_param=dict\(num_output"),
        (lambda: L.ReLU(in_place=True), "needs a bottom"),
    ],
)
def test_a_bad_keyword_is_reported_at_its_layer(layer, message):
    with pytest.raises(ProgramError, match=message) as raised:
        layer().to_proto()
    assert str(raised.value).startswith(f"{__file__}:{layer.__code__.co_firstlineno}:")


def test_several_tops_are_not_one():
    spec = caffe.NetSpec()
    spec.data = L.Data(ntop=2)
    with pytest.raises(TypeError, match="ReLU input 0 is not a Top"):
        L.ReLU(spec.data)
    with pytest.raises(ProgramError, match="'data' is a tuple"):
        spec.to_proto()


def test_coordinates_follow_nested_and_oblong_windows():
    data = L.Input()
    pool = L.Pooling(data, pooling_param={"kernel_h": 3, "kernel_w": 5, "stride": 2, "pad_w": 2})
    assert np.hstack(coord_map.coord_map_from_to(pool, data)).tolist() == [1, 2, 1, 0]


@pytest.mark.parametrize(
    ("layer", "kind", "message"),
    [
        (lambda x: L.Pooling(x, kernel_size=2, stride=2), AssertionError, "scales"),
        (lambda x: L.Convolution(x, kernel_size=3), AssertionError, "offsets"),
        (lambda x: L.Convolution(x, kernel_size=2, pad=3), AssertionError, "offsets"),
        (lambda x: L.Pooling(x, global_pooling=True), RuntimeError, "do not come from one blob"),
        (lambda x: L.Crop(L.Crop(x, x, axis=3), x), coord_map.AxisMismatchException, "axis 2"),
    ],
)
def test_tops_that_cannot_be_aligned(layer, kind, message):
    data = L.Input()
    with pytest.raises(kind, match=message):
        coord_map.crop(layer(data), data)
