"""What 8 bits cost a small residual net in accuracy, on Fashion-MNIST: python benchmarks/quantization.py"""

import argparse
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import headrace
from headrace import fluid
from headrace.fluid import layers
from headrace.fluid.contrib.slim.quantization import QuantizationFreezePass, QuantizationTransformPass
from headrace.inference.quantizing import METHODS

BATCH_SIZE = 64
WEIGHTS = "channel_wise_abs_max"


def normalised(x, filters, size, stride=1, act=None):
    return layers.batch_norm(layers.conv2d(x, filters, size, stride, size // 2, bias_attr=False), act=act)


def network(x, widths):
    x = normalised(x, widths[0], 3, 2, "relu")
    for stage, filters in enumerate(widths):
        shortcut = normalised(x, filters, 1, 2) if stage else x
        x = layers.relu(shortcut + normalised(normalised(x, filters, 3, 2 if stage else 1, "relu"), filters, 3))
    return layers.fc(layers.pool2d(x, pool_type="avg", global_pooling=True), 10)


def fit(executor, program, data, steps, rate):
    """The rate falls evenly to 0."""
    random = np.random.default_rng(steps)
    for step in range(steps):
        chosen = random.integers(len(data["label"]), size=BATCH_SIZE)
        feed = {name: array[chosen] for name, array in data.items()}
        executor.run(program, {**feed, "rate": np.float32([rate * (1 - step / steps)])})


def save_models(folder, data, widths, steps, tuning_steps, seed=1):
    """Trains the net and saves it as `float`, then fine-tunes it with fake quantization and saves it as `aware`."""
    main, startup, executor, place = fluid.Program(), fluid.Program(), fluid.Executor(), fluid.CPUPlace()
    main.random_seed = startup.random_seed = seed
    with fluid.program_guard(main, startup), fluid.unique_name.guard(), fluid.scope_guard(scope := fluid.Scope()):
        logits = network(fluid.data("image", [None, *data["image"].shape[1:]]), widths)
        test = main.clone(for_test=True)
        loss = layers.mean(layers.softmax_with_cross_entropy(logits, fluid.data("label", [None, 1], "int64")))
        fluid.optimizer.Adam(fluid.data("rate", [1])).minimize(loss)
        executor.run(startup)
        fit(executor, main, data, steps, 5e-3)
        fluid.io.save_inference_model(folder / "float", ["image"], [logits], executor, test)
        if not tuning_steps:
            return

        graphs = [fluid.framework.IrGraph(fluid.core.Graph(each.desc), each is test) for each in (main, test)]
        for graph in graphs:
            QuantizationTransformPass(scope, place, 8, 8, "moving_average_abs_max", WEIGHTS).apply(graph)
        fit(executor, fluid.CompiledProgram(graphs[0].graph), data, tuning_steps, 1e-4)
        frozen = QuantizationFreezePass(scope, place, weight_quantize_type=WEIGHTS).apply(graphs[1]).to_program()
        fluid.io.save_inference_model(folder / "aware", ["image"], [logits], executor, frozen)


def scores(folder, images):
    model = headrace.load(folder)
    return np.concatenate([model(images[start : start + 100]) for start in range(0, len(images), 100)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist", help="default: %(default)s")
    parser.add_argument("--steps", type=int, default=2000, help="of training in float (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1, help="from 1 (default: %(default)s)")
    args = parser.parse_args()
    load = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "fashion_mnist.py"))["load"]
    train, test = load(args.data, "train"), load(args.data, "t10k")

    with tempfile.TemporaryDirectory() as name:
        save_models(folder := Path(name), train, (16, 32, 64), args.steps, args.steps // 10, args.seed)
        np.save(folder / "images.npy", train["image"][:512])
        for method in METHODS:
            command = "quantize", folder / "float", "--data", folder / "images.npy", "-o", folder / method
            subprocess.run(
                [sys.executable, "-m", "headrace", *command, "--method", method], check=True, stdout=subprocess.DEVNULL
            )
        print("| Model | Accuracy | Answers as in float | Relative error of the scores | Size |\n|---|---|---|---|---|")
        exact = scores(folder / "float", test["image"])
        for model in ("float", *METHODS, "aware"):
            found = scores(folder / model, test["image"])
            right, same = (np.mean(found.argmax(1) == each) for each in (test["label"][:, 0], exact.argmax(1)))
            error = np.linalg.norm(found - exact) / np.linalg.norm(exact)
            size = sum(file.stat().st_size for file in (folder / model).iterdir())
            print(f"| {model} | {right:.2%} | {same:.2%} | {error:.2%} | {size / 1000:.0f} kB |")


if __name__ == "__main__":
    main()
