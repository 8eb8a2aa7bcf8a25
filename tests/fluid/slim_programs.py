"""Slim's quantization on either system. Run on the original, this records what it gives:

$FLUID_PYTHON tests/fluid/slim_programs.py
"""

import importlib
import re
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

RECORDING = Path(__file__).parent / "recorded" / "slim.npz"
NOTED = (
    r"quantization_type|skip_quant|activation_bits|quantize_weight_bits|max_range|out_\w+|.*(\.min|\.max|_quant_scale)"
)


def slim(fluid):
    return importlib.import_module(fluid.__name__ + ".contrib.slim.quantization")


def network(fluid):
    layers, random = fluid.layers, np.random.RandomState(0)

    def weights(*shape):
        return fluid.initializer.NumpyArrayInitializer(random.normal(0, 0.3, shape).astype("float32"))

    x = fluid.data("x", [None, 2, 4, 4])
    x.stop_gradient = False
    first = layers.conv2d(x, 3, 3, padding=1, param_attr=weights(3, 2, 3, 3), act="tanh")
    second = layers.conv2d(first, 3, 3, padding=1, groups=3, param_attr=weights(3, 1, 3, 3), bias_attr=False)
    pooled = layers.pool2d(layers.batch_norm(second, act="relu") + first, 2, "avg", 2)
    hidden = layers.fc(pooled, 4, param_attr=weights(12, 4))
    with fluid.name_scope("skip_quant"):
        return layers.fc(hidden, 2, param_attr=weights(4, 2))


def images(count, scale=1):
    return np.random.RandomState(count).normal(0, scale, (count, 2, 4, 4)).astype("float32")


def described(program, key):
    """Fluid takes operators in no fixed order, so the numbers in the names of their states are left out."""

    def plain(name):
        return re.sub(r"(state@?|accum@?|scales|channel_scale)_\d+$", r"\1", name)

    lines, numbers = [], []
    for op in sorted(program.global_block().ops, key=lambda op: (op.type, sorted(map(plain, op.output_arg_names)))):
        noted = {name: op.attr(name) for name in sorted(op.attr_names) if re.fullmatch(NOTED, name)}
        words = [value if isinstance(value, str) else name for name, value in noted.items()]
        names = [*sorted(map(plain, op.input_arg_names)), "->", *sorted(map(plain, op.output_arg_names))]
        if "abs_max" in op.type or (op.type != "batch_norm" and not op.attr("op_role") & 3):
            lines.append(" ".join([op.type, *names, *words]))
        numbers += [each for value in noted.values() if not isinstance(value, str) for each in np.ravel(value)]
    saved = sorted(plain(var.name) for var in program.list_vars() if var.persistable)
    return {key + " operators": np.array(lines), key + " numbers": np.array(numbers), key + " saved": np.array(saved)}


def clipped(fluid, x):
    """At a bound that is learnt."""
    bound = fluid.layers.create_parameter(
        [1], "float32", x.name + "_bound", None, False, fluid.initializer.Constant(0.5)
    )
    return x - fluid.layers.relu(x - bound)


def trained(fluid, data, weights, places=1, everything=False, bits=(7, 6), **functions):
    passes, place, main, startup = slim(fluid), fluid.CPUPlace(), fluid.Program(), fluid.Program()
    with fluid.program_guard(main, startup):
        out = network(fluid)
        loss = fluid.layers.mean(fluid.layers.square(out))
        test = main.clone(for_test=True)
        fluid.optimizer.SGD(0.05, regularization=fluid.regularizer.L2Decay(0.01)).minimize(loss)
    executor, scope = fluid.Executor(place), fluid.global_scope()
    executor.run(startup)
    graphs = [fluid.framework.IrGraph(fluid.core.Graph(each.desc), for_test=each is test) for each in (main, test)]
    extras = {name: partial(function, fluid) for name, function in functions.items()}
    extras.update(optimizer_func=partial(fluid.optimizer.SGD, 0.5), executor=executor)
    for graph in graphs:
        passes.QuantizationTransformPass(scope, place, *bits, data, weights, window_size=3, **extras).apply(graph)
        if everything:
            passes.AddQuantDequantPass(scope, place, moving_rate=0.5).apply(graph)
            passes.OutScaleForTrainingPass(scope, place).apply(graph)
    found = described(graphs[0].to_program(), "training")

    strategy = fluid.BuildStrategy()
    strategy.memory_optimize = strategy.enable_inplace = strategy.fuse_all_reduce_ops = False
    compiled = fluid.CompiledProgram(graphs[0].graph).with_data_parallel(loss.name, strategy, places=[place] * places)
    steps = [images(6, scale) for scale in (1, 3, 1, 0.5, 0.4, 0.3, 1)]
    found["losses"] = np.array([executor.run(compiled, {"x": x}, [loss.name])[0] for x in steps])
    [found["tested"]] = executor.run(graphs[1].to_program(), {"x": images(5)}, [out.name])
    if "weight_preprocess_func" in functions or "act_quantize_func" in functions or weights == data != "abs_max":
        return found  # which Fluid cannot freeze, or freezes without clipping

    if everything:
        passes.OutScaleForInferencePass(scope).apply(graphs[1])
    passes.QuantizationFreezePass(scope, place, *bits, weights).apply(graphs[1])
    [found["frozen"]] = executor.run(graphs[1].to_program(), {"x": images(5)}, [out.name])
    found.update(described(graphs[1].to_program(), "frozen"))
    passes.ConvertToInt8Pass(scope, place).apply(graphs[1])
    passes.TransformForMobilePass().apply(graphs[1])
    found["codes"] = np.array(scope.find_var("conv2d_0.w_0.int8").get_tensor())
    fluid.io.save_inference_model("mobile", ["x"], [out], executor, graphs[1].to_program())
    return dict(found, **described(graphs[1].to_program(), "mobile"))


def save_float_model(fluid):
    executor = fluid.Executor(fluid.CPUPlace())
    with fluid.program_guard(fluid.Program(), fluid.Program()):
        out = network(fluid)
        executor.run(fluid.default_startup_program())
        fluid.io.save_inference_model("float", ["x"], [out], executor)
    return executor


def outputs_of(fluid, folder, executor):
    with fluid.scope_guard(fluid.Scope()):
        program, _, fetches = fluid.io.load_inference_model(folder, executor)
        return executor.run(program, {"x": images(5)}, fetches)[0]


def calibrated(fluid, **options):
    executor = save_float_model(fluid)
    if "batch_size" in options:
        options["sample_generator"] = lambda: ((image,) for image in images(300))
    else:
        options["batch_generator"] = lambda: ([images(count)] for count in range(20, 30))
    quantization = slim(fluid).PostTrainingQuantization(executor, model_dir="float", **options)
    found = described(quantization.quantize(), "calibrated")
    quantization.save_quantized_model("quantized")
    return dict(found, outputs=outputs_of(fluid, "quantized", executor))


def compressed(fluid, **options):
    executor = save_float_model(fluid)
    slim(fluid).WeightQuantization("float").quantize_weight_to_int("small", generate_test_model=True, **options)
    program = fluid.Program.parse_from_string(Path("small/quantized_model/__model__").read_bytes())
    found = {key: x for key, x in described(program, "compressed").items() if "operators" not in key}
    found["file"] = np.frombuffer(Path("small/quantized_model/fc_0.w_0").read_bytes(), "uint8")
    return dict(found, outputs=outputs_of(fluid, "small/test_model", executor))


def halved(fluid, x):
    return x * 0.5


AVERAGE, BY_CHANNEL = "moving_average_abs_max", "channel_wise_abs_max"
CASES = {
    "abs_max": partial(trained, data="abs_max", weights="abs_max"),
    "range": partial(trained, data="range_abs_max", weights=BY_CHANNEL),
    "stored weight scales": partial(trained, data=AVERAGE, weights=AVERAGE),
    "every pass": partial(trained, data=AVERAGE, weights=BY_CHANNEL, everything=True),
    "two places": partial(trained, data=AVERAGE, weights=BY_CHANNEL, everything=True, places=2),
    "learnt clipping": partial(trained, data=AVERAGE, weights="abs_max", act_preprocess_func=clipped),
    "own rounding": partial(trained, data=AVERAGE, weights="abs_max", act_quantize_func=halved),
    "changed weights": partial(trained, data=AVERAGE, weights="abs_max", bits=(6, 6), weight_preprocess_func=halved),
    "KL": partial(calibrated, batch_size=32),
    "KL of everything": partial(calibrated, is_full_quantize=True, activation_quantize_type=AVERAGE),
    "largest": partial(calibrated, algo="abs_max", batch_nums=3, weight_quantize_type="abs_max", weight_bits=6),
    "extremes": partial(calibrated, algo="min_max"),
    "weights by channel": partial(compressed, weight_bits=16),
    "weights clipped": partial(compressed, weight_quantize_type="abs_max", threshold_rate=0.1),
}


def results(fluid, case):
    """It writes in the working folder."""
    with fluid.scope_guard(fluid.Scope()), fluid.unique_name.guard():
        return CASES[case](fluid)


if __name__ == "__main__":
    import os

    from paddle import fluid

    recording = RECORDING.resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        np.savez_compressed(
            recording, **{f"{case}/{key}": x for case in CASES for key, x in results(fluid, case).items()}
        )
