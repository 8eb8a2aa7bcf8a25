"""Entropies, densities and divergences, with their gradients. Run under Fluid 1.8.5, it records them:

    /path/to/python-with-paddle tests/fluid/layers/distribution_programs.py

This file must stay valid Python 3.7.
"""

from pathlib import Path

import numpy as np

RECORDING = Path(__file__).with_name("distributions.npz")
CALLS = [
    "Uniform(a, a + b).entropy()",
    "Uniform(a, a + b).log_prob(a + 0.25)",
    "Uniform(1.0, 3.0).entropy()",
    "Uniform([0.0, 1.0, 2.0], 3.0).entropy()",
    "Uniform(1.0, 1.5).log_prob(fluid.layers.assign(np.float32([1.25])))",
    "Uniform(np.ones((4, 3)), np.full((4, 3), 1.5)).log_prob(fluid.layers.assign(np.float32([[1, 1.2, 2]] * 4)))",
    "Normal(a, b).entropy()",
    "Normal(a, b).log_prob(c)",
    "Normal(a, b).kl_divergence(Normal(c, a))",
    "Normal(0.5, 2.0).log_prob(a)",
    "Normal([[0.0], [1.0]], [1.0, 2.0, 3.0]).entropy()",
    "Normal([0.0, 1.0], 2.0).kl_divergence(Normal(1.0, 0.5))",
    "Categorical(a).entropy()",
    "Categorical(a).kl_divergence(Categorical(b * 100.0))",
    "Categorical([0.5, -1.0, 2.0]).entropy()",
    "MultivariateNormalDiag(v, fluid.layers.eye(3) * v).entropy()",
    "MultivariateNormalDiag(v, fluid.layers.diag(v)).kl_divergence("
    "MultivariateNormalDiag(v * v, fluid.layers.diag(v + 1)))",
]


def results(fluid, call):
    """What the call gives, and the gradient of its sum at each input that it has one for."""
    generator, main = np.random.RandomState(0), fluid.Program()
    shapes = {"a": (4, 3), "b": (4, 3), "c": (4, 3), "v": (3,)}
    feed = {name: generator.uniform(0.5, 2, shapes[name]).astype("float32") for name in sorted(shapes)}
    with fluid.program_guard(main, fluid.Program()):
        inputs = {name: fluid.data(name, [3] if name == "v" else [-1, 3]) for name in feed}
        for var in inputs.values():
            var.stop_gradient = False
        out = eval(call, {**vars(fluid.layers.distributions), **inputs, "fluid": fluid, "np": np})
        fluid.backward.append_backward(fluid.layers.reduce_sum(out))
    names = [name + "@GRAD" for name in feed if main.global_block().has_var(name + "@GRAD")]
    out, *gradients = fluid.Executor(fluid.CPUPlace()).run(main, feed, [out, *names])
    found = {name + "@GRAD": np.zeros_like(array) for name, array in feed.items()}
    return {**found, **dict(zip(names, gradients)), "out": out}


if __name__ == "__main__":
    from paddle import fluid

    recorded = {f"{at}/{name}": array for at, call in enumerate(CALLS) for name, array in results(fluid, call).items()}
    np.savez_compressed(RECORDING, **recorded)
