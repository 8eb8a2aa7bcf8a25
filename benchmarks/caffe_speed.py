"""Training and inference beside Caffe 1.0 and OpenCV 4, on the same cores and weights.

CAFFE_PYTHON=... OPENCV4_PYTHON=... python benchmarks/caffe_speed.py [NET...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from caffe_nets import NETS, prototxt

from headrace import caffe

WORKER = Path(__file__).with_name("with_caffe.py").absolute()
SOLVER = 'net: "train.prototxt" base_lr: 0.001 lr_policy: "fixed" momentum: 0.9 weight_decay: 0.0005'


def prepare(folder, name):
    """The weights have been through one forward pass, so that batch norms have statistics."""
    _, image, batch = NETS[name]
    (folder / "solver.prototxt").write_text(SOLVER)
    (folder / "train.prototxt").write_text(prototxt(name, batch, is_training=True))
    images = np.random.default_rng(0).standard_normal((batch, *image), np.float32)
    np.save(folder / "train.npy", images)
    net = caffe.Net(folder / "train.prototxt", caffe.TRAIN)
    net.forward(data=images, label=np.zeros(batch))
    net.save(folder / "net.caffemodel")
    return images


def measure(folder, python, *job):
    command = [os.environ[python]] if python else [sys.executable, "-m", "headrace", "run"]
    environment = os.environ | {"GLOG_minloglevel": "2"}
    done = subprocess.run([*command, WORKER, *job], cwd=folder, env=environment, stdout=subprocess.PIPE, check=True)
    return float(done.stdout), np.load(folder / "result.npy")


def compare(folder, peer, ours, theirs, rounds):
    """The best time of each. Inference must give the same probabilities, and training a finite loss."""
    runs = [(measure(folder, None, *ours), measure(folder, peer, *theirs)) for _ in range(rounds)]
    (_, found), (_, expected) = runs[0]
    if ours[0] == "train":
        assert np.isfinite(found) and np.isfinite(expected)
    else:
        np.testing.assert_allclose(found, expected, atol=1e-3 * expected.max())
    return [min(seconds for seconds, _ in side) for side in zip(*runs)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nets", nargs="*", default=list(NETS))
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--jobs", nargs="*", default=["train", "forward", "dnn"])
    options = parser.parse_args()
    caffe.init_log(2)
    caffe.set_random_seed(0)
    ratios = {}
    for name in options.nets:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            images = prepare(folder, name)
            jobs = [(f"step({steps})", len(images), ("train", steps), ("train", "1")) for steps in ("20", "1")]
            jobs += [(job, batch, (job,), (job,)) for job in ("forward", "dnn") for batch in (1, 8)]
            for title, batch, ours, theirs in (job for job in jobs if job[2][0] in options.jobs):
                (folder / "deploy.prototxt").write_text(prototxt(name, batch, is_training=False))
                np.save(folder / "images.npy", images[:batch])
                peer = "OPENCV4_PYTHON" if title == "dnn" else "CAFFE_PYTHON"
                mine, other = compare(folder, peer, ours, theirs, options.rounds)
                ratios.setdefault(title, []).append(other / mine)
                times = f"{mine * 1e3:9.3f} ms, {peer.partition('_')[0].lower():7} {other * 1e3:9.3f} ms"
                print(f"{name:10} {title:9} batch {batch:2}: {times} {other / mine:6.2f}x", flush=True)
    for title, each in ratios.items():
        print(f"{title}: geometric mean {np.exp(np.log(each).mean()):.2f}x")


if __name__ == "__main__":
    main()
