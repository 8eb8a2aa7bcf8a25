"""The forms that nets and weights have had, and files as people save them."""

import struct

import numpy as np
import pytest
from caffe.recording import NETS, filled, weights_of
from numpy.testing import assert_array_equal

from headrace import caffe
from headrace.caffe.proto import caffe_pb2
from headrace.program.caffe.blobs import decode_blob
from headrace.program.caffe.upgrades import upgraded_layer

OLD = """
name: "old"
input: "x" input_dim: 1 input_dim: 1 input_dim: 1 input_dim: 2
layers { name: "fc" type: INNER_PRODUCT bottom: "x" top: "y" blobs_lr: 0 blobs_lr: 2 weight_decay: 3
         inner_product_param { num_output: 2 } }  # a comment with a } and "quotes
layers { name: "act" type: TANH bottom: "y" top: "y" }
"""


def test_the_old_form_of_nets(net_of):
    net = net_of(OLD)
    assert [(layer.type, name) for name, layer in net.layer_dict.items()] == [
        ("Input", "input"),
        ("InnerProduct", "fc"),
        ("TanH", "act"),
    ]
    assert [(each.spec.lr_mult, each.spec.decay_mult) for each in net._wiring.weights] == [(0, 3), (2, 1)]
    assert [node.origin.line for node in net._nodes] == [None, 4, 6]


def test_every_old_type_has_a_new_one():
    names = set(caffe_pb2.V1LayerParameter.LayerType.keys()) - {"NONE"}
    assert {upgraded_layer(caffe_pb2.V1LayerParameter(type=name)).type for name in names} <= set(
        caffe.layer_type_list()
    )


def test_text_as_people_save_it(tmp_path):
    path = tmp_path / "网 络.prototxt"
    path.write_bytes(b"\xef\xbb\xbf" + "# 注释\n\n".encode("gbk") + OLD.replace("\n", " \t\r\n").encode())
    assert [node.origin.line for node in caffe.Net(path, caffe.TEST)._nodes] == [None, 6, 8]


@pytest.mark.parametrize("save", [caffe.Net.save, caffe.Net.save_hdf5])
@pytest.mark.parametrize("name", ["dense", "in_place", "arithmetic"])
def test_weights_come_back(net_of, tmp_path, save, name):
    text = NETS[name].replace('name: "innerproduct', 'name: "in/ner')
    save(saved := filled(net_of(text)), tmp_path / "weights")
    loaded = weights_of(caffe.Net(tmp_path / "net.prototxt", str(tmp_path / "weights"), caffe.TEST))
    for key, blob in weights_of(saved).items():
        assert_array_equal(loaded[key].data, blob.data)


def test_layers_with_one_name_or_none(net_of, tmp_path):
    net = net_of(OLD.replace('name: "act"', ""))
    filled(net).save_hdf5(tmp_path / "weights")
    assert_array_equal(net_of(OLD, weights=tmp_path / "weights").params["fc"][0].data, net.params["fc"][0].data)
    with pytest.warns(UserWarning, match="has the same name as .*:4"):
        net_of(
            OLD + 'layers { name: "fc" type: INNER_PRODUCT bottom: "y" top: "z" inner_product_param { num_output: 2 } }'
        )


VALUES = [1, 2, 3, 4.5]
UNPACKED = caffe_pb2.BlobProto(shape={"dim": [2, 2]}).SerializeToString()
UNPACKED += b"".join(b"\x2d" + struct.pack("<f", value) for value in VALUES)


@pytest.mark.parametrize(
    "blob",
    [
        {"num": 1, "channels": 1, "height": 2, "width": 2, "data": VALUES},
        {"shape": {"dim": [2, 2]}, "double_data": VALUES},
        {"shape": {"dim": [2, 2]}, "raw_data_type": "FLOAT", "raw_data": np.float32(VALUES).tobytes()},
        {"shape": {"dim": [2, 2]}, "raw_data_type": "FLOAT16", "raw_data": np.float16(VALUES).tobytes()},
        {"shape": {"dim": [2, 2]}, "raw_data": np.float64(VALUES).tobytes()},
    ],
)
@pytest.mark.parametrize("form", ["layer", "layers"])
def test_the_forms_of_weights(net_of, tmp_path, form, blob):
    layer = {"name": "fc", "blobs": [blob, {"shape": {"dim": [2]}, "data": [5, 6]}]}
    (tmp_path / "weights").write_bytes(caffe_pb2.NetParameter(**{form: [layer]}).SerializeToString())
    assert net_of(OLD, weights=tmp_path / "weights").params["fc"][0].data.ravel().tolist() == VALUES


def test_numbers_that_are_not_packed():
    assert decode_blob(UNPACKED).tolist() == [VALUES[:2], VALUES[2:]]
