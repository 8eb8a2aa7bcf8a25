"""The usual first job: image files, `convert_imageset`, and LeNet with the settings that Caffe suggests."""

import re
import runpy
from pathlib import Path

import cv2
import pytest
from caffe.recording import prototxt
from caffe.test_command import run

DATA = Path("/usr/share/datasets/fashion-mnist")
READ = """data_param {{ source: "{}" backend: LMDB batch_size: {} }} transform_param {{ scale: 0.00390625 }}"""
LEARNED = """weight_filler { type: "xavier" } } param { lr_mult: 1 } param { lr_mult: 2 }"""
NET = f"""lenet: unforced
Data -> data label | {READ.format("train", 64)} include {{ phase: TRAIN }}
Data -> data label | {READ.format("t10k", 100)} include {{ phase: TEST }}
Convolution data -> a | convolution_param {{ num_output: 20 kernel_size: 5 {LEARNED}
Pooling a -> b | pooling_param {{ kernel_size: 2 stride: 2 }}
Convolution b -> c | convolution_param {{ num_output: 50 kernel_size: 5 {LEARNED}
Pooling c -> d | pooling_param {{ kernel_size: 2 stride: 2 }}
InnerProduct d -> e | inner_product_param {{ num_output: 500 {LEARNED}
ReLU e -> e
InnerProduct e -> f | inner_product_param {{ num_output: 10 {LEARNED}
Accuracy f label -> accuracy | include {{ phase: TEST }}
SoftmaxWithLoss f label -> loss"""
SOLVER = """net: "net.prototxt" test_iter: 100 test_interval: 5000 max_iter: 10000 random_seed: 1
base_lr: 0.01 momentum: 0.9 weight_decay: 0.0005 lr_policy: "inv" gamma: 0.0001 power: 0.75"""


@pytest.mark.slow
@pytest.mark.skipif(not DATA.is_dir(), reason="needs dataset-fashion-mnist")
def test_lenet_reaches_89_percent_on_fashion_mnist(tmp_path):
    read_idx = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "fashion_mnist.py"))["read_idx"]
    (tmp_path / "images").mkdir()
    for part in ("train", "t10k"):
        images, labels = (read_idx(DATA / f"{part}-{kind}-ubyte.gz") for kind in ("images-idx3", "labels-idx1"))
        for number, image in enumerate(images):
            cv2.imwrite(str(tmp_path / "images" / f"{part} {number}.png"), image)
        (tmp_path / "list.txt").write_text("".join(f"{part} {at}.png {label}\n" for at, label in enumerate(labels)))
        run(tmp_path, "convert_imageset", "-gray", "images/", "list.txt", part)
    (tmp_path / "net.prototxt").write_text(prototxt(NET))
    (tmp_path / "solver.prototxt").write_text(SOLVER)
    assert float(re.findall(r"accuracy = (.*)", run(tmp_path, "train", "-solver", "solver.prototxt"))[-1]) >= 0.89
