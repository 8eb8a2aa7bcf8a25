"""Train a convolutional net on scikit-learn's handwritten digits, then save it, load it again and predict."""

import argparse
import time

import numpy as np
from rich.progress import Progress
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from headrace import fluid
from headrace.fluid import layers

EPOCHS, BATCH_SIZE = 20, 32


def network(image):
    x = image
    for filters in (32, 64):
        x = layers.conv2d(x, filters, filter_size=3, padding=1, bias_attr=False)
        x = layers.batch_norm(x, act="relu")
        x = layers.pool2d(x, pool_size=2, pool_stride=2)
    return layers.fc(layers.dropout(x, 0.25), 10, act="softmax")


def train(images, labels, folder, seed):
    fluid.default_startup_program().random_seed = fluid.default_main_program().random_seed = seed
    image = fluid.data("image", [None, 1, 8, 8])
    label = fluid.data("label", [None, 1], "int64")
    probabilities = network(image)
    loss = layers.mean(layers.cross_entropy(probabilities, label))
    fluid.optimizer.Adam(1e-3).minimize(loss)

    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    random = np.random.default_rng(seed)
    with Progress() as progress:
        bar = progress.add_task("Compiling", total=EPOCHS * len(images))
        for epoch in range(1, EPOCHS + 1):
            for rows in np.array_split(random.permutation(len(images)), len(images) // BATCH_SIZE):
                [value] = executor.run(feed={"image": images[rows], "label": labels[rows, None]}, fetch_list=[loss])
                progress.update(bar, advance=len(rows), description=f"Epoch {epoch:2}, loss {value.item():.4f}")
    fluid.io.save_inference_model(folder, ["image"], [probabilities], executor)


def predict(images, folder):
    executor = fluid.Executor(fluid.CPUPlace())
    with fluid.scope_guard(fluid.Scope()):  # empty, so that every weight comes from the files
        program, [feed_name], outputs = fluid.io.load_inference_model(folder, executor)
        [probabilities] = executor.run(program, feed={feed_name: images}, fetch_list=outputs)
    return probabilities.argmax(axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", default="build/digits", help="where to save the model (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1, help="from 1: Fluid takes 0 for no seed (default: 1)")
    args = parser.parse_args()

    digits = load_digits()
    images, labels = (digits.images[:, None] / 16).astype("float32"), digits.target.astype("int64")
    train_images, test_images, train_labels, test_labels = train_test_split(
        images, labels, test_size=0.2, stratify=labels, random_state=args.seed
    )

    start = time.perf_counter()
    train(train_images, train_labels, args.folder, args.seed)
    print(f"Trained on {len(train_images)} images in {time.perf_counter() - start:.1f} s, saved to {args.folder}")

    predicted = predict(test_images, args.folder)
    print("The reloaded model reads", *predicted[:20])
    print("The true digits are     ", *test_labels[:20])
    print(f"Accuracy on {len(test_images)} held-out images: {np.mean(predicted == test_labels):.1%}")


if __name__ == "__main__":
    main()
