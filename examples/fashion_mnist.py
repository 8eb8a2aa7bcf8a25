"""Train a convolutional net on Fashion-MNIST, Zalando Research's 70,000 labelled pictures of clothes."""

import argparse
import gzip
import sys
import zlib
from pathlib import Path

import numpy as np
from rich.progress import track

from headrace import fluid
from headrace.fluid import layers

BATCH_SIZE = 64
LEARNING_RATES = [2e-3, 1e-3, 2e-4]  # one for each epoch


def read_idx(path):
    """An IDX file holds a 4-byte header that ends with the rank, then the sizes, then the data."""
    try:
        data = gzip.decompress(path.read_bytes())
        shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
        return np.frombuffer(data, "uint8", offset=4 + shape.nbytes).reshape(shape)
    except (OSError, EOFError, zlib.error, ValueError, IndexError) as error:
        hint = "Run `apt install dataset-fashion-mnist`, or give --data a folder with the data set's four .gz files."
        sys.exit(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}\n{hint}")


def load(folder, part):
    images = read_idx(folder / f"{part}-images-idx3-ubyte.gz")
    labels = read_idx(folder / f"{part}-labels-idx1-ubyte.gz")
    return {"image": images[:, None].astype("float32") / 255, "label": labels[:, None].astype("int64")}


def batches(data, order):
    for start in range(0, len(order), BATCH_SIZE):
        yield {name: array[order[start : start + BATCH_SIZE]] for name, array in data.items()}


def network(x):
    for filters in (16, 32):
        x = fluid.nets.img_conv_group(x, [filters], 2, conv_act="relu", conv_with_batchnorm=True, pool_stride=2)
    return layers.fc(layers.dropout(layers.fc(x, 128, act="relu"), 0.2), 10)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist", help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=1, help="from 1: Fluid takes 0 for no seed (default: 1)")
    args = parser.parse_args()
    train, test = load(args.data, "train"), load(args.data, "t10k")

    fluid.default_startup_program().random_seed = fluid.default_main_program().random_seed = args.seed
    logits = network(fluid.data("image", [None, 1, 28, 28]))
    loss = layers.mean(layers.softmax_with_cross_entropy(logits, fluid.data("label", [None, 1], "int64")))
    test_program = fluid.default_main_program().clone(for_test=True)
    fluid.optimizer.Adam(learning_rate=fluid.data("rate", [1])).minimize(loss)

    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    random = np.random.default_rng(args.seed)
    for epoch, rate in enumerate(LEARNING_RATES, 1):
        order = random.permutation(len(train["label"]))
        for batch in track(batches(train, order), f"Epoch {epoch}", total=len(order) / BATCH_SIZE, transient=True):
            executor.run(feed={**batch, "rate": [rate]})

        in_order = np.arange(len(test["label"]))
        scores = np.concatenate([executor.run(test_program, batch, [logits])[0] for batch in batches(test, in_order)])
        print(f"Epoch {epoch}, accuracy on the test set: {np.mean(scores.argmax(axis=1) == test['label'][:, 0]):.1%}")


if __name__ == "__main__":
    main()
