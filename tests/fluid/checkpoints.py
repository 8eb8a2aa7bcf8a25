"""Saves or resumes one small training job, on either system: `checkpoints.py save|resume FOLDER`."""

import sys

import numpy as np

FEED = {"x": np.linspace(-1, 1, 12, dtype="float32").reshape(4, 3)}


def build(fluid):
    """It has state of each kind: parameters, running statistics, an optimizer's moments and a counter."""
    x = fluid.data("x", [None, 3])
    hidden = fluid.layers.batch_norm(fluid.layers.fc(x, 4, bias_attr=False))
    loss = fluid.layers.mean(fluid.layers.square(fluid.layers.fc(hidden, 1) - 1))
    steps = fluid.layers.create_global_var([1], 0, "float32", persistable=True, name="steps")
    fluid.layers.increment(steps)
    fluid.optimizer.Adam(0.1).minimize(loss)
    return [loss, steps]


def train(fluid, fetches):
    return np.array([fluid.Executor(fluid.CPUPlace()).run(feed=FEED, fetch_list=fetches) for _ in range(3)])


def save(fluid, folder):
    """Also records how training goes on."""
    fetches = build(fluid)
    fluid.Executor(fluid.CPUPlace()).run(fluid.default_startup_program())
    train(fluid, fetches)
    fluid.save(fluid.default_main_program(), f"{folder}/job")
    np.save(f"{folder}/expected.npy", train(fluid, fetches))


def resume(fluid, folder):
    fetches = build(fluid)
    fluid.load(fluid.default_main_program(), f"{folder}/job", fluid.Executor(fluid.CPUPlace()))
    np.testing.assert_allclose(train(fluid, fetches), np.load(f"{folder}/expected.npy"), rtol=1e-4)
    with open(f"{folder}/job.pdmodel", "rb") as file:
        assert fluid.Program.parse_from_string(file.read()).global_block().has_var("steps")


if __name__ == "__main__":
    from paddle import fluid

    {"save": save, "resume": resume}[sys.argv[1]](fluid, sys.argv[2])
