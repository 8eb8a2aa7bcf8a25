"""Quantization-aware training on either system. Run on the original, this records what it gives:

$FLUID_PYTHON tests/fluid/quantized_programs.py
"""

from pathlib import Path

import numpy as np

RECORDING = Path(__file__).parent / "recorded" / "quantized.npz"
METHODS = ["abs_max", "range_abs_max", "moving_average_abs_max"]


def results(fluid, method):
    """The losses of some steps, the frozen model's output, and the names in that model."""
    layers, random = fluid.layers, np.random.RandomState(0)
    main, startup, place = fluid.Program(), fluid.Program(), fluid.CPUPlace()

    def weights(*shape):
        return fluid.initializer.NumpyArrayInitializer(random.normal(0, 0.3, shape).astype("float32"))

    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        image = layers.conv2d(fluid.data("x", [None, 2, 4, 4]), 3, 3, param_attr=weights(3, 2, 3, 3), act="tanh")
        out = layers.fc(image, 2, param_attr=weights(12, 2))
        loss = layers.mean(layers.square(out))
        test = main.clone(for_test=True)
        fluid.optimizer.SGD(0.05).minimize(loss)
    transpiler = fluid.contrib.QuantizeTranspiler(5, 6, activation_quantize_type=method, window_size=3)
    for program, initialiser in ((main, startup), (test, fluid.Program())):
        with fluid.unique_name.guard():
            transpiler.training_transpile(program, initialiser)

    executor, scope = fluid.Executor(place), fluid.Scope()
    executor.run(startup, scope=scope)
    feeds = [{"x": random.normal(0, scale, (5, 2, 4, 4)).astype("float32")} for scale in (1, 3, 1, 0.5, 0.4, 0.3, 1)]
    losses = [executor.run(main, feed, [loss], scope=scope)[0] for feed in feeds]
    transpiler.freeze_program(test, place, scope)
    [frozen] = executor.run(test, feeds[0], [out.name], scope=scope)
    return {"losses": np.array(losses), "frozen": frozen, "names": np.array(sorted(test.global_block().vars))}


if __name__ == "__main__":
    from paddle import fluid

    np.savez(RECORDING, **{f"{each}/{key}": x for each in METHODS for key, x in results(fluid, each).items()})
