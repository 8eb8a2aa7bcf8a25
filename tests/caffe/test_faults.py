"""Bad nets, files and calls are named, with the file, line and layer."""

import re
import tracemalloc

import h5py
import numpy as np
import pytest
from caffe.recording import filled, prototxt

from headrace import caffe
from headrace.errors import ProgramError
from headrace.program.caffe.schema import pb
from headrace.program.caffe.weights import read_state, read_weights


def refused(text):
    return pytest.raises(ProgramError, match=re.escape(text))


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ("ReLU x -> y | relu_param { negativ_slope: 1 }", "net.prototxt:3: layer 'relu0': Message type"),
        ("ReLU x -> y | relu_param { negativ_slope: 1 }", "hint: did you mean negative_slope?"),
        ("Pooling x -> y | pooling_param { pool: MEAN }", "net.prototxt:3: layer 'pooling0': Enum type"),
        ("ReLU xx -> y", "net.prototxt:3: layer 'relu0' (ReLU): Unknown bottom blob 'xx'\nhint: did you mean 'x'?"),
        ("ReLU x -> y\nTanH x -> y", "net.prototxt:4: layer 'tanh1' (TanH): Top blob 'y' produced by multiple"),
        ("ReLU x x -> y", "takes 1 bottom blob(s), and has 2"),
        ("Convolution x -> y | convolution_param { num_output: 2 }", "(Convolution): needs a kernel_size"),
        ("Convolution x -> y | convolution_param { num_output: 2 kernel_size: 9 }", "(Convolution): conv2d(x: float32"),
        ("Convolution x -> y | convolution_param { num_output: 2 kernel_size: 1 group: 2 }", "its 3 channels"),
        ("InnerProduct x -> y | inner_product_param { num_output: 2000000000 }", "cannot have weights of shape"),
        ('PReLU x -> y | prelu_param { filler { type: "xaver" } }', "there is no filler 'xaver'"),
        ("Flatten x -> y\nEltwise x y -> z", "needs bottoms of one shape"),
        ("Flatten x -> x", "cannot turn [2, 3, 4, 4] into [2, 48] in place"),
        ("Softmax x -> y | softmax_param { axis: 4 }", "with no axis 4"),
        ("SoftmaxWithLoss x x -> y", "needs one label for each prediction"),
        ("ReLU x -> y | param { lr_mult: 1 }", "has 1 param entries, but only 0 blobs"),
        ("ReLU x -> y | include { phase: TEST } exclude { phase: TEST }", "both include and exclude"),
        ('Python x -> y | python_param { module: "no_such" layer: "A" }', "add its folder to PYTHONPATH"),
        ('Python x -> y | python_param { module: "os" layer: "abort" }', "no subclass of caffe.Layer"),
        (
            'PReLU x -> y | param { name: "w" }\nBias x -> z | param { name: "w" } bias_param { axis: 0 }',
            "Cannot share",
        ),
    ],
)
def test_bad_layers(net_of, layer, message):
    with refused(message):
        net_of(f"bad: x=2,3,4,4\n{layer}")


@pytest.mark.parametrize("fields", ["", "| fancy_param { size: 3 }"])
def test_all_unknown_layers_are_listed(net_of, fields):
    with pytest.raises(ProgramError) as caught:
        net_of(f"bad: x=2\nFancy x -> y {fields}\nReLU y -> y\nFancier y -> z")
    assert re.findall(r":(\d): layer '\w+' \((\w+)\)", str(caught.value)) == [("3", "Fancy"), ("5", "Fancier")]


def test_a_bad_label_names_its_layer(net_of):
    net = net_of("labels: x=2,3 label=2\nSoftmaxWithLoss x label -> loss")
    with pytest.raises(ProgramError, match=r"net.prototxt:4: layer 'softmaxwithloss0' .* 3"):
        net.forward(x=np.zeros((2, 3)), label=[0, 3])


DENSE = "dense: x=2,3\nInnerProduct x -> y | inner_product_param { num_output: 4 }\nPReLU y -> y"


def test_bad_calls(net_of):
    net = net_of(DENSE)
    for call, message in [
        (lambda: net.forward(end="y"), "start and end name layers, and that is a blob"),
        (lambda: net.forward(z=0), "takes the data of ['x'], and got that of ['z']"),
        (lambda: net.forward(x=np.zeros((5, 3))), "x has the shape [2, 3], and got [5, 3]"),
        (lambda: net.backward(), "cannot go backward before it has gone forward"),
        (lambda: net.blobs["x"].reshape(2, -1), "cannot have the shape [2, -1]"),
        (lambda: net.blobs["x"].reshape(2.5), "must be integers"),
        (lambda: caffe.Net("net.prototxt"), "needs a phase"),
    ]:
        with pytest.raises(ProgramError, match=f"(?s)^{re.escape(__file__)}:.*{re.escape(message)}"):
            call()


def test_an_input_that_no_longer_suits_the_weights(net_of):
    net = net_of(DENSE)
    net.forward()
    net.blobs["x"].reshape(2, 5)
    with refused(
        "layer 'innerproduct0' (InnerProduct): x [2, 5] would need weights of shape [4, 5], but it has [4, 3]"
    ):
        net.forward()


@pytest.mark.parametrize("save", [caffe.Net.save, caffe.Net.save_hdf5])
def test_weights_that_do_not_fit_change_nothing(net_of, tmp_path, save):
    save(filled(net_of(DENSE)), tmp_path / "weights")
    net = net_of(DENSE.replace("x=2,3", "x=2,5"))
    with refused("net.prototxt:3: layer 'innerproduct0' (InnerProduct): shape mismatch: blob 0 has the shape [4, 5]"):
        net.copy_from(tmp_path / "weights")
    assert (net.params["prelu1"][0].data == 0.25).all()


@pytest.mark.parametrize("save", [caffe.Net.save, caffe.Net.save_hdf5])
def test_files_that_are_cut_off(net_of, tmp_path, save):
    net, path = net_of(DENSE), tmp_path / "weights"
    save(net, path)
    whole = path.read_bytes()
    for length in (0, 9, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ProgramError, match=r"weights: .*cut off"):
            net.copy_from(path)
    with refused("is the file cut off?"):
        net_of(prototxt(DENSE)[:-3])


@pytest.mark.parametrize("shape", [[1] * 70, [0, 2**62, 2**62], [-1, -1]])
def test_a_blob_of_an_impossible_shape(net_of, tmp_path, shape):
    blob = {"shape": {"dim": shape}, "data": [1] * all(shape)}
    (tmp_path / "weights").write_bytes(pb.NetParameter(layer=[{"name": "a", "blobs": [blob]}]).SerializeToString())
    with refused("weights: layer 'a' is damaged: a blob cannot have the shape ["):
        net_of(DENSE).copy_from(tmp_path / "weights")


def test_hdf5_may_be_compressed_but_must_hold_what_it_declares(tmp_path):
    with h5py.File(path := tmp_path / "weights.h5", "w") as file:
        file.create_dataset("data/a/0", data=np.zeros(2**20, "float32"), compression=9)
    assert read_weights(path)["a"][0].shape == (2**20,)
    with h5py.File(path, "a") as file:
        file.create_dataset("data/a/1", [2**28], "float32")
    with refused("/data/a/1 has the shape [268435456], but the file holds too little of it"):
        read_weights(path)


@pytest.mark.parametrize("dataset", [{"shape": [0]}, {"shape": [2**40]}, {"data": [np.inf]}])
def test_an_hdf5_state_with_no_usable_iteration(tmp_path, dataset):
    with h5py.File(path := tmp_path / "state.h5", "w") as file:
        file.create_group("history")
        file.create_dataset("iter", dtype="float32", **dataset)
        file["current_step"] = [0]
    with refused("state.h5: is cut off, damaged, or not a solver state"):
        read_state(path)


def test_an_empty_file_takes_no_memory(tmp_path):
    (path := tmp_path / "weights").touch()
    tracemalloc.start()
    try:
        with refused("it is empty"):
            read_weights(path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 25
    finally:
        tracemalloc.stop()


def test_files_in_the_wrong_places(net_of, tmp_path):
    net_of(DENSE).save(weights := tmp_path / "net.caffemodel")
    (solver := tmp_path / "solver.prototxt").write_text("base_lr: 0.1")
    text = tmp_path / "net.prototxt"
    for call, message in [
        (lambda: caffe.Net(weights, text, caffe.TEST), "the arguments may be swapped"),
        (lambda: caffe.Net(text, text, caffe.TEST), "net.prototxt: is text, and not a caffemodel"),
        (lambda: caffe.Net(solver, caffe.TEST), "this looks like the definition of a solver"),
        (lambda: caffe.get_solver(text), "this looks like the definition of a net"),
        (lambda: caffe.Net(tmp_path / "absent", caffe.TEST), "absent: cannot read the net definition: No such file"),
        (lambda: caffe.Net(text, tmp_path, caffe.TEST), "cannot read the caffemodel: Is a directory"),
        (lambda: net_of(DENSE).save(tmp_path / "absent" / "weights"), "cannot write"),
    ]:
        with refused(message):
            call()


def test_weights_for_other_layers_are_warned_of(net_of, tmp_path):
    net_of("other: x=2,3\nBias x -> y").save(tmp_path / "weights")
    with pytest.warns(UserWarning, match="nothing was loaded"):
        net_of(DENSE, weights=tmp_path / "weights")
