"""Runs the nets of nets.txt, and solvers of every kind. Run under Caffe 1.0, this records them:

    /path/to/python-with-caffe tests/caffe/recording.py

It must stay valid Python 3.6.
"""

import re
import tempfile
import zlib
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_name("recorded")

SOLVERS = {
    "SGD": 'momentum: 0.9 lr_policy: "step" stepsize: 2 gamma: 0.5 clip_gradients: 0.2',
    "Nesterov": 'momentum: 0.8 lr_policy: "multistep" stepvalue: 1 stepvalue: 4 gamma: 0.3 iter_size: 2',
    "AdaGrad": 'lr_policy: "inv" gamma: 0.2 power: 0.75 regularization_type: "L1" delta: 0.01',
    "RMSProp": 'lr_policy: "exp" gamma: 0.9 rms_decay: 0.9 delta: 0.01 iter_size: 3 clip_gradients: 0.5',
    "AdaDelta": 'momentum: 0.95 lr_policy: "poly" power: 2 max_iter: 10 delta: 0.01',
    "Adam": 'momentum: 0.9 lr_policy: "sigmoid" gamma: -0.5 stepsize: 3 delta: 0.001',
}
TRAINED = """trained: x=4,2,5,5 label=4 unforced
Convolution x -> a | convolution_param { num_output: 3 kernel_size: 2 bias_term: false } param { lr_mult: 2 }
BatchNorm a -> a
Scale a -> a | scale_param { bias_term: true } param { lr_mult: 0 } param { decay_mult: 0 }
ReLU a -> a
InnerProduct a -> b | inner_product_param { num_output: 3 }
InnerProduct b -> unused | inner_product_param { num_output: 1 }
SoftmaxWithLoss b label -> loss"""


def prototxt(paragraph):
    heading, *lines = paragraph.strip().splitlines()
    layers = [] if "unforced" in heading else ["force_backward: true"]
    for name, sizes in re.findall(r"(\w+)=([\d,]+)", heading):
        shape = " ".join(f"dim: {size}" for size in sizes.split(","))
        layers.append(f'layer {{ name: "{name}" type: "Input" top: "{name}" input_param {{ shape {{ {shape} }} }} }}')
    for number, line in enumerate(lines):
        kind, bottoms, tops, fields = re.fullmatch(r"(\w+)(.*?)->([^|]*)\|?(.*)", line).groups()
        blobs = [f'{side}: "{name}"' for side, names in (("bottom", bottoms), ("top", tops)) for name in names.split()]
        layers.append(f'layer {{ name: "{kind.lower()}{number}" type: "{kind}" {" ".join(blobs)} {fields} }}')
    return "\n".join(layers) + "\n"


_PARAGRAPHS = Path(__file__).with_name("nets.txt").read_text().split("\n\n")[1:]
NETS = {paragraph.partition(":")[0]: prototxt(paragraph) for paragraph in _PARAGRAPHS}


def drawn(name, shape):
    random = np.random.RandomState(zlib.crc32(name.encode()))
    if name in ("label", "flag"):
        return random.permutation(int(np.prod(shape))).reshape(shape) % (3 if name == "label" else 2)
    return random.uniform(0.1 if name == "p" else -1, 1, shape)


def weights_of(net):
    return {f"{name} {at}": blob for name, blobs in net.params.items() for at, blob in enumerate(blobs)}


def filled(net):
    for name, blob in [*((name, net.blobs[name]) for name in net.inputs), *weights_of(net).items()]:
        blob.data[...] = drawn(name, blob.data.shape)
    return net


def passes(net):
    """Every blob after two forward passes and a backward one."""
    filled(net).forward()
    net.forward()
    results = {f"data {name}": blob.data.copy() for name, blob in net.blobs.items()}
    for name in net.outputs:
        if not net.blob_loss_weights[name]:
            net.blobs[name].diff[...] = drawn(name, net.blobs[name].diff.shape)
    net.backward()
    results.update({f"diff {name}": net.blobs[name].diff.copy() for name in net.inputs})
    for name, blob in weights_of(net).items():
        results.update({f"weight {name}": blob.data.copy(), f"weight diff {name}": blob.diff.copy()})
    return results


INCEPTION = """inception: x=1,3,12,12
Convolution x -> a | convolution_param { num_output: 8 kernel_size: 3 stride: 2 pad: 1 }
ReLU a -> a
LRN a -> b | lrn_param { local_size: 3 alpha: 0.1 }
Convolution b -> c | convolution_param { num_output: 4 kernel_size: 3 pad: 1 }
ReLU c -> c
Pooling b -> d | pooling_param { kernel_size: 3 pad: 1 }
Concat c d -> concat6
Pooling concat6 -> e | pooling_param { kernel_size: 2 stride: 2 }
Sigmoid concat6 -> f"""


def dreamed(net):
    """Gradient ascent on an inner blob's energy, at several sizes, as DeepDream does it."""
    source, target, images = filled(net).blobs["x"], net.blobs["concat6"], {}
    for size in (9, 14), (13, 20), (18, 28):
        source.reshape(1, 3, *size)
        source.data[0] = drawn("image", (3, *size))
        for _ in range(2):
            net.forward(end="concat6")
            target.diff[:] = target.data
            net.backward(start="concat6")
            source.data[:] += 0.1 / np.abs(source.diff[0]).mean() * source.diff[0]
        images[str(size)] = source.data.copy()
    return images


def solver_file(folder, kind, more=""):
    net, path = Path(folder, "trained.prototxt"), Path(folder, "solver.prototxt")
    net.write_text(prototxt(TRAINED))
    path.write_text(f'net: "{net}" type: "{kind}" base_lr: 0.1 weight_decay: 0.05 {SOLVERS[kind]} {more}')
    return str(path)


def trained(solver, steps=(5,)):
    filled(solver.net)
    for count in steps:
        solver.step(count)
    results = {f"weight {name}": blob.data.copy() for name, blob in weights_of(solver.net).items()}
    results.update({f"change {name}": blob.diff.copy() for name, blob in weights_of(solver.net).items()})
    return dict(results, loss=solver.net.blobs["loss"].data.copy(), inner=solver.net.blobs["a"].data.copy())


if __name__ == "__main__":
    import caffe

    with tempfile.TemporaryDirectory() as folder:
        for name, text in NETS.items():
            Path(folder, "net.prototxt").write_text(text)
            np.savez_compressed(RECORDED / name, **passes(caffe.Net(f"{folder}/net.prototxt", caffe.TRAIN)))
        Path(folder, "net.prototxt").write_text(prototxt(INCEPTION))
        np.savez_compressed(RECORDED / "dream", **dreamed(caffe.Net(f"{folder}/net.prototxt", caffe.TEST)))
        for kind in SOLVERS:
            np.savez_compressed(RECORDED / kind, **trained(caffe.get_solver(solver_file(folder, kind))))
