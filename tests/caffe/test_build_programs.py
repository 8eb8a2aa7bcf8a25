"""`headrace caffe link`, and the lesser programs of a Caffe build."""

import gzip
import os
import struct

import numpy as np
import pytest
from caffe.recording import prototxt
from google.protobuf import text_format
from legacy.launching import HEADRACE, launch, printed, write

from headrace import caffe
from headrace.caffe.data.databases import open_database
from headrace.caffe.proto import caffe_pb2 as pb
from headrace.cli.caffe import _parsed
from headrace.legacy.launchers import CAFFE_PROGRAMS

CAFFE = [*HEADRACE, "caffe"]
LINK = [*CAFFE, "link"]
NET = """net: unforced
Data -> x label | data_param { source: "db" backend: LMDB batch_size: 2 }
InnerProduct x -> y | inner_product_param { num_output: 3 weight_filler { type: "gaussian" std: 0.01 } }
SoftmaxWithLoss y label -> loss"""
IMAGES = np.arange(24, dtype=np.uint8).reshape(4, 2, 3)
MNIST = {
    "images": struct.pack(">4I", 2051, *IMAGES.shape) + IMAGES.tobytes(),
    "labels": struct.pack(">2I4B", 2049, 4, 2, 0, 1, 2),
}


def succeed(folder, *command):
    status, _, log = launch(folder, *command)
    assert status == 0, log
    return log


def records(path):
    pytest.importorskip("lmdb")
    return {bytes(key): pb.Datum.FromString(value) for key, value in open_database(str(path), "lmdb")}


@pytest.mark.parametrize(
    ("words", "tools", "mnist"),
    [
        (["my 'caffe'"], "my 'caffe'/build/tools", "my 'caffe'/build/examples/mnist"),
        (["."], "build/tools", "build/examples/mnist"),
        (["build/"], "build/tools", "build/examples/mnist"),
        (["build/tools/"], "build/tools", "build/tools"),
        (["-flat", "Release"], "Release", "Release"),
    ],
)
def test_where_stand_ins_go(tmp_path, words, tools, mnist):
    assert printed(tmp_path, *LINK, *words)[0].startswith(f"Wrote in {tools}: caffe[.bin], compute_image_mean[.bin]")
    assert os.access(tmp_path / mnist / "convert_mnist_data.bin", os.X_OK)
    usage = printed(tmp_path, f"{tools}/caffe.bin", "train", "-h", PYTHONPATH="", PATH="")
    assert usage[0].startswith("usage: headrace caffe train")


def test_only_stand_ins_are_replaced(tmp_path):
    printed(tmp_path, *LINK, "tools")
    ours = (tmp_path / "tools/caffe").read_bytes()
    write(tmp_path, {"tools/caffe": ours + b"# of another environment", "tools/test_net": b"\x7fELF"})
    for name, target in ("train_net", "train_net.bin"), ("device_query", "absent"):
        (tmp_path / "tools" / name).unlink()
        (tmp_path / "tools" / name).symlink_to(target)
    status, _, errors = launch(tmp_path, *LINK, "tools")
    assert (status, errors.splitlines()[1:-1]) == (1, ["    tools/device_query", "    tools/test_net"])
    assert [(tmp_path / "tools" / name).read_bytes() for name in ("caffe", "test_net")] == [ours, b"\x7fELF"]
    assert (tmp_path / "tools/train_net").is_symlink() and not (tmp_path / "tools/device_query").exists()


def test_a_build_that_is_a_broken_link(tmp_path):
    (tmp_path / "build").symlink_to("gone/build")
    status, _, errors = launch(tmp_path, *LINK, ".")
    assert status == 1 and "build is a link to gone/build, which does not exist" in errors
    (tmp_path / "build").unlink()
    (tmp_path / "build").symlink_to(".build_release")
    printed(tmp_path, *LINK, ".")
    assert (tmp_path / ".build_release/tools/caffe").is_file()


@pytest.mark.parametrize("name", [name for names in CAFFE_PROGRAMS.values() for name in names if name != "caffe"])
def test_every_program_works_or_says_why_not(name, capsys):
    with pytest.raises(SystemExit) as end:
        _parsed([name, "-h"])
    is_refused = str(end.value.code).startswith(f"headrace does not have Caffe's {name}: ")
    assert is_refused or capsys.readouterr().out.startswith(f"usage: headrace caffe {name}")


def test_from_mnist_to_features_by_path(tmp_path):
    pytest.importorskip("lmdb")
    solver = 'net: "net.prototxt" base_lr: 0.001 lr_policy: "fixed" max_iter: 2 snapshot: 1 snapshot_prefix: "run"'
    job = """
        set -e
        build/examples/mnist/convert_mnist_data.bin images labels db --backend=lmdb
        TOOLS=./build/tools
        $TOOLS/train_net.bin solver.prototxt
        $TOOLS/train_net.bin solver.prototxt run_iter_1.solverstate
        $TOOLS/finetune_net.bin solver.prototxt run_iter_1.caffemodel
        $TOOLS/test_net.bin net.prototxt run_iter_2.caffemodel 3 CPU
        $TOOLS/extract_features.bin run_iter_2.caffemodel net.prototxt y,label ys,labels_db 2 lmdb
    """
    write(tmp_path, {**MNIST, "net.prototxt": prototxt(NET), "solver.prototxt": solver, "job.sh": job})
    printed(tmp_path, *LINK, ".")
    log = succeed(tmp_path, "sh", "job.sh")
    assert "Resuming from run_iter_1.solverstate" in log and "Finetuning from run_iter_1.caffemodel" in log
    assert "Running for 3 iterations" in log

    data, features = records(tmp_path / "db"), records(tmp_path / "ys")
    assert (list(data), list(features)) == ([b"%08d" % at for at in range(4)], [b"%010d" % at for at in range(4)])
    np.testing.assert_array_equal([caffe.io.datum_to_array(each) for each in data.values()], IMAGES[:, None])
    assert [each.float_data[0] for each in records(tmp_path / "labels_db").values()] == [2, 0, 1, 2]
    saved = pb.NetParameter.FromString((tmp_path / "run_iter_2.caffemodel").read_bytes())
    weights, bias = (caffe.io.blobproto_to_array(blob) for layer in saved.layer for blob in layer.blobs)
    expected = (IMAGES.reshape(4, 6) @ weights.T + bias)[..., None, None]
    np.testing.assert_allclose([caffe.io.datum_to_array(each) for each in features.values()], expected, atol=1e-5)

    status, _, log = launch(
        tmp_path, *CAFFE, "extract_features", "run_iter_2.caffemodel", "net.prototxt", "z", "zs", "1", "lmdb"
    )
    assert status == 1 and "the net has no blob 'z'" in log


@pytest.mark.parametrize(
    ("images", "words"),
    [(gzip.compress(MNIST["images"]), "gunzip"), (MNIST["images"][:-1], "need 24 bytes, got 23"), (b"", "is not a")],
    ids=["packed", "cut off", "empty"],
)
def test_faulty_mnist_files(tmp_path, images, words):
    write(tmp_path, {**MNIST, "images": images})
    status, _, log = launch(tmp_path, *CAFFE, "convert_mnist_data", "images", "labels", "db")
    assert status == 1 and words in log and not (tmp_path / "db").exists()


def test_cifar(tmp_path):
    pytest.importorskip("lmdb")
    rows = np.random.default_rng(0).integers(0, 10, (6, 2, 3073), np.uint8)
    names = [*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"]
    write(tmp_path, {name: some.tobytes() for name, some in zip(names, rows)})
    succeed(tmp_path, *CAFFE, "convert_cifar_data", ".", ".", "lmdb")
    train, test = records(tmp_path / "cifar10_train_lmdb"), records(tmp_path / "cifar10_test_lmdb")
    assert list(test) == [b"00000", b"00001"] and test[b"00000"].channels == 3
    assert b"".join(bytes([each.label]) + each.data for each in (*train.values(), *test.values())) == rows.tobytes()


def test_upgrades(tmp_path):
    old = 'layers { name: "a" type: INNER_PRODUCT blobs_lr: 2 blobs { data: 0.5 } }'
    new = 'layer { name: "a" type: "InnerProduct" param { lr_mult: 2 } blobs { data: 0.5 } }'
    binary = text_format.Parse(old, pb.NetParameter()).SerializeToString()
    write(tmp_path, {"net_proto_text": old, "net_proto_binary": binary, "solver_proto_text": "solver_type: ADAGRAD"})
    for name in ("net_proto_text", "net_proto_binary", "solver_proto_text"):
        succeed(tmp_path, *CAFFE, f"upgrade_{name}", name, name)
    assert (tmp_path / "net_proto_text").read_text().split() == new.split()
    assert str(pb.NetParameter.FromString((tmp_path / "net_proto_binary").read_bytes())).split() == new.split()
    assert (tmp_path / "solver_proto_text").read_text() == 'type: "AdaGrad"\n'
