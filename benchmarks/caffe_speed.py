"""Training and inference beside Caffe 1.0 and OpenCV 4, on the same cores and weights.

CAFFE_PYTHON=... OPENCV4_PYTHON=... python benchmarks/caffe_speed.py [NET...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from caffe_nets import NETS, prototxt

from headrace import caffe

WORKER = Path(__file__).with_name("with_caffe.py").absolute()
STEPS = 10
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


def start(folder, job, peer=None):
    command = [os.environ[peer]] if peer else [sys.executable, "-m", "headrace", "run"]
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    environment = os.environ | {"GLOG_minloglevel": "2"}
    return subprocess.Popen([*command, WORKER, job, peer or "ours"], cwd=folder, env=environment, **pipes)


def seconds(worker, steps):
    time.sleep(0.2)  # until the other's threads have stopped spinning
    print(steps, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def compare(folder, job, peer, rounds):
    """Median seconds for the peer, and then for us. The two take turns, so that both meet the same noise."""
    with start(folder, job, peer) as theirs, start(folder, job) as ours:
        turns = [(theirs, 1), (ours, 1)] + [(ours, STEPS)] * (job == "train")
        times = [[seconds(*turn) for turn in turns] for _ in range(1 + rounds)][1:]  # the first compiles
    found, expected = (np.load(folder / f"{name}.npy") for name in ("ours", peer))
    if job == "train":  # the two have taken different numbers of steps
        assert np.isfinite(found) and np.isfinite(expected)
    else:
        np.testing.assert_allclose(found, expected, atol=1e-3 * expected.max())
    return np.median(times, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nets", nargs="*", default=list(NETS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--jobs", nargs="*", default=["train", "forward", "dnn"])
    options = parser.parse_args()
    caffe.init_log(2)
    caffe.set_random_seed(0)
    ratios = {}
    for name in options.nets:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            images = prepare(folder, name)
            jobs = [("train", len(images)), *((job, batch) for job in ("forward", "dnn") for batch in (1, 8))]
            for job, batch in (each for each in jobs if each[0] in options.jobs):
                (folder / "deploy.prototxt").write_text(prototxt(name, batch, is_training=False))
                np.save(folder / "images.npy", images[:batch])
                theirs, *ours = compare(
                    folder, job, "OPENCV4_PYTHON" if job == "dnn" else "CAFFE_PYTHON", options.rounds
                )
                for title, mine in zip(["step(1)", f"step({STEPS})"] if job == "train" else [job], ours):
                    ratios.setdefault(title, []).append(theirs / mine)
                    times = f"{mine * 1e3:9.3f} ms, peer {theirs * 1e3:9.3f} ms"
                    print(f"{name:10} {title:9} batch {batch:2}: {times} {theirs / mine:6.2f}x", flush=True)
    for title, each in ratios.items():
        print(f"{title}: geometric mean {np.exp(np.log(each).mean()):.2f}x")


if __name__ == "__main__":
    main()
