"""Small programs that build on headrace and on the original alike. Run on the original, this records what they give:

$FLUID_PYTHON tests/fluid/programs.py record
"""

import json
import sys
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parent / "recorded"
LISTED_ATTRIBUTES = (
    *("op_role", "op_role_var", "value", "scale", "bias", "min", "max", "mean", "std", "seed", "mu"),
    *("use_nesterov", "beta1", "beta2", "epsilon", "axes", "starts", "ends", "decrease_axis", "fp32_values"),
)


def arithmetic(fluid):
    x, y = fluid.data("x", [None, 3]), fluid.layers.data("y", [3])
    whole, fixed = fluid.data("whole", [3], "int64"), fluid.data("fixed", [2, 3])
    with_numbers = [x + 1, 2 + x, x - 1, 2 - x, x * 2, 3 * x, x / 2, 2 / x, x**2, 2**x, 2 / fixed, -x]
    integers = [whole * 2, whole / 2, whole // 2, whole % 2, x + whole, x.astype("int64"), x * np.float32(2)]
    comparisons = [x < y, x <= y, x > 0.5, x >= y, x == y, x != 1]
    return [*with_numbers, *integers, *comparisons, x + y, x - y, x * y, x / y]


def slices(fluid):
    x = fluid.data("x", [None, 3, 4])
    return [x[1:], x[:, 1], x[-1], x[0, 1, 2], x[:, :2, -3:-1], x[:, -1, 1:], x[:], x[::-1], x[::-1, 0]]


def initializers(fluid):
    kinds = fluid.initializer
    fluid.default_startup_program().random_seed = 7
    for shape in ([6], [2, 3], [2, 1, 4, 4]):
        for each in (kinds.Xavier(), kinds.Xavier(False, fan_out=9), kinds.MSRA(), kinds.MSRA(False, 5, seed=3)):
            fluid.layers.create_parameter(shape, "float32", default_initializer=each)
    given = kinds.NumpyArrayInitializer(np.arange(18, dtype="float32").reshape(1, 2, 3, 3))
    plain = [kinds.Constant(2), kinds.Uniform(-2, 3), kinds.Normal(1, 2), kinds.TruncatedNormal(1, 2, 5)]
    for each in (*plain, kinds.Bilinear(), given):
        fluid.layers.create_parameter([1, 2, 3, 3], "float32", default_initializer=each)
    return []


def regression(fluid):
    x, y = fluid.data("x", [None, 3]), fluid.data("y", [None, 1])
    loss = fluid.layers.mean(fluid.layers.square_error_cost(fluid.layers.fc(x, 1), y))
    fluid.optimizer.SGD(0.1).minimize(loss)
    return [loss]


def shared_weights(fluid):
    layers = fluid.layers
    shared = fluid.ParamAttr("w", learning_rate=2.0, regularizer=fluid.regularizer.L1Decay(0.1))
    hidden = layers.fc(fluid.data("x", [None, 3]), 3, param_attr=shared, bias_attr=fluid.ParamAttr(trainable=False))
    hidden = layers.fc(hidden, 3, param_attr=shared, act="tanh")
    first, _, _ = layers.split(hidden, 3, 1)
    unused = layers.exp(hidden)
    loss = layers.mean(hidden * hidden + hidden) + layers.mean(first)
    fluid.optimizer.Adam(0.1, beta1=0.8, regularization=fluid.regularizer.L2Decay(0.2)).minimize(loss)
    return [loss, unused]


def cut_gradients(fluid):
    layers = fluid.layers
    x = fluid.data("x", [None, 3])
    stopped, excluded, unlisted = layers.fc(x, 2), layers.fc(x * 2, 2), layers.fc(x, 2)
    stopped.stop_gradient = True
    loss = layers.reduce_mean(layers.fc([stopped, excluded, unlisted], 2, act="sigmoid"))
    rate = layers.create_global_var([1], 0.3, "float32", persistable=True, name="rate")
    listed = [each.name for each in fluid.default_main_program().all_parameters() if each.name != "fc_2.w_0"]
    optimizer = fluid.optimizer.Momentum(rate, 0.9, use_nesterov=True, name="heavy")
    optimizer.apply_gradients(optimizer.backward(loss, parameter_list=listed, no_grad_set={excluded.name}))
    return [loss]


def two_losses(fluid):
    layers = fluid.layers
    hidden = layers.fc(fluid.data("x", [None, 3]), 2, act="tanh")
    first, second = layers.mean(hidden), layers.mean(layers.square(hidden))
    fluid.optimizer.SGD(0.1).minimize(first)
    fluid.optimizer.SGD(0.2).minimize(second)
    return [first, second]


def classifier(fluid):
    layers = fluid.layers
    image, label = fluid.data("image", [None, 1, 6, 6]), fluid.data("label", [None, 1], "int64")
    hidden = layers.batch_norm(layers.conv2d(image, 2, 3, bias_attr=False), act="relu")
    hidden = layers.dropout(layers.pool2d(hidden, 2, "max", 2), 0.0)
    prediction = layers.fc(hidden, 3, act="softmax")
    loss = layers.mean(layers.cross_entropy(prediction, label))
    accuracy = layers.accuracy(prediction, label)
    fluid.optimizer.Momentum(0.1, 0.9).minimize(loss)
    return [prediction, loss, accuracy]


def volumes(fluid):
    layers = fluid.layers
    x = layers.conv3d(fluid.data("volume", [None, 2, 4, 5, 6]), 3, 3, padding=1, act="tanh")
    x = layers.conv3d_transpose(layers.pool3d(x, 2, pool_stride=2, ceil_mode=True), 2, filter_size=2, stride=2)
    x = layers.resize_trilinear(x, [3, 7, 5], align_corners=False, align_mode=0)
    loss = layers.mean(layers.square(layers.adaptive_pool3d(x, [2, 3, 2], "avg") - 1))
    fluid.optimizer.LarsMomentum(0.5, 0.9, 0.1, 0.01).minimize(loss)
    return [x, loss]


def sparse_tables(fluid):
    layers, optimizers = fluid.layers, fluid.optimizer
    ids, column = fluid.data("ids", [None, 2], "int64"), fluid.data("column", [None, 1], "int64")
    updates = {
        "sgd": optimizers.SGD(0.1),
        "decayed": optimizers.SGD(0.1, regularization=fluid.regularizer.L2Decay(0.2)),
        "momentum": optimizers.Momentum(0.1, 0.9),
        "adagrad": optimizers.Adagrad(0.1, 0.01, initial_accumulator_value=0.5),
        "lazy": optimizers.Adam(0.1, lazy_mode=True),
        "adadelta": optimizers.Adadelta(0.1, 0.01, 0.8),
        "ftrl": optimizers.Ftrl(0.1, l1=0.01, l2=0.01),  # alike, since Fluid uses l1 for both
    }
    losses = []
    for name in updates:
        first = fluid.embedding(ids, [5, 3], is_sparse=True, padding_idx=1, param_attr=name)
        second = layers.embedding(column, [5, 3], is_sparse=name not in ("adadelta", "ftrl"), param_attr=name)
        losses.append(layers.mean(layers.tanh(first)) * layers.mean(second))
    loss = layers.sums(losses)
    for param, grad in fluid.backward.append_backward(loss):
        updates[param.name].apply_gradients([(param, grad)])
    return [loss]


def sparse_arithmetic(fluid):
    layers = fluid.layers
    rows = fluid.embedding(fluid.data("ids", [None, 2], "int64"), [5, 3], is_sparse=True)
    [(table, grad)] = fluid.backward.append_backward(layers.reduce_sum(layers.tanh(rows)))
    twice = layers.sums([grad, grad])
    halved = layers.elementwise_mul(twice, layers.fill_constant([1], "float32", 0.5))
    sparse = [grad, twice, halved, layers.merge_selected_rows(grad), layers.clip(grad, 0.0, 2.0), layers.assign(grad)]
    sparse += [layers.square(grad), layers.sqrt(twice), layers.abs(grad)]
    listed = [layers.get_tensor_from_selected_rows(each) for each in sparse]
    for each in listed:
        each.desc.set_shape([-1, 3])  # Fluid declares the height of the table
    return [*listed, layers.sums([grad, table, twice])]


def averaged(fluid):
    losses, layers = regression(fluid), fluid.layers
    param = fluid.default_main_program().all_parameters()[0]
    for shortest, longest, fraction in [(1, 9, 0.0), (2, 9, 0.0), (1, 9, 0.7), (3, 9, 0.0), (1, 2, 5.0), (4, 4, 0.0)]:
        state = {f"sum_{number}": (param.shape, 0.0, "float32") for number in (1, 2, 3)}
        state.update({name: ([1], 0, "int64") for name in ("num_accumulates", "old_num_accumulates", "num_updates")})
        state = {name: layers.create_global_var(*each, persistable=True) for name, each in state.items()}
        inputs, outputs = ({side + name: var for name, var in state.items()} for side in ("in_", "out_"))
        attrs = {"min_average_window": shortest, "max_average_window": longest, "average_window": fraction}
        param.block.append_op(
            type="average_accumulates", inputs=dict(inputs, param=param), outputs=outputs, attrs=attrs
        )
    return losses


PROGRAMS = [arithmetic, slices, initializers, regression, shared_weights, cut_gradients, two_losses, classifier]
PROGRAMS += [sparse_tables, volumes, sparse_arithmetic, averaged]


@contextmanager
def fresh(fluid):
    """New default programs, names and global scope."""
    programs = fluid.program_guard(fluid.Program(), fluid.Program())
    with programs, fluid.unique_name.guard(), fluid.scope_guard(fluid.Scope()):
        yield


def values_for(var):
    """The same values on every machine, chosen by the variable's name."""
    random = np.random.RandomState(zlib.crc32(var.name.encode()))
    shape = [4 if size < 0 else size for size in var.shape]
    is_integer = "INT" in str(var.dtype)
    return random.randint(3, size=shape).astype("int64") if is_integer else random.uniform(0.1, 1, shape).astype("f4")


def train(fluid, fetches):
    """Run the default program three times from known parameters, and return the last fetches."""
    main, executor = fluid.default_main_program(), fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    for parameter in main.all_parameters():
        if parameter.trainable:
            fluid.global_scope().var(parameter.name).get_tensor().set(values_for(parameter) - 0.5, fluid.CPUPlace())
    feed = {var.name: values_for(var) for var in main.list_vars() if var.is_data}
    return [executor.run(main, feed, fetches) for _ in range(3)][-1]


def listing(program):
    """A line for each operator, and then for each variable."""

    def slots(names, variables):
        return [f"{slot}={','.join(variables(slot))}" for slot in sorted(names) if variables(slot)]

    def shown(value):
        if isinstance(value, list):
            return ",".join(map(shown, value))
        return value if isinstance(value, str) else f"{value if isinstance(value, float) else int(value):.6g}"

    lines = []
    for op in program.global_block().ops:
        attrs = [f"{name}:{shown(op.attr(name))}" for name in LISTED_ATTRIBUTES if op.has_attr(name) and op.attr(name)]
        attrs += ["is_test"] if op.type in ("batch_norm", "dropout") and op.attr("is_test") else []
        words = [op.type, *slots(op.input_names, op.input), "->", *slots(op.output_names, op.output), *attrs]
        lines.append(" ".join(word for word in words if word != "op_role:0"))
    for var in sorted(program.list_vars(), key=lambda var: var.name):
        marks = " persistable" * var.persistable + " stop_gradient" * var.stop_gradient
        lines.append(f"{var.name}: {var.dtype!s}{list(var.shape)}{marks}")
    return lines


def describe(fluid, build):
    """The programs that `build` makes, and its fetches and persistable variables after training."""
    with fresh(fluid):
        fetches, main = build(fluid), fluid.default_main_program()
        programs = {"main": main, "startup": fluid.default_startup_program()}
        if any(op._is_optimize_op() for op in main.global_block().ops):
            programs["test"] = main.clone(for_test=True)
        listings = {name: listing(program) for name, program in programs.items()}
        values = dict(zip([var.name for var in fetches], train(fluid, fetches)))
        for var in main.list_vars():
            if var.persistable and fetches:
                values[var.name] = np.array(fluid.global_scope().find_var(var.name).get_tensor())
    return listings, values


def predict(fluid, folder, model_filename=None, params_filename=None):
    with fresh(fluid):
        executor = fluid.Executor(fluid.CPUPlace())
        program, feeds, fetches = fluid.io.load_inference_model(str(folder), executor, model_filename, params_filename)
        feed = {name: values_for(program.global_block().var(name)) for name in feeds}
        return executor.run(program, feed, fetches)[0]


def save_classifier(fluid, folder):
    """Train the classifier, and save it in every form."""
    with fresh(fluid):
        fetches, executor = classifier(fluid), fluid.Executor(fluid.CPUPlace())
        train(fluid, fetches)
        fluid.io.save_inference_model(str(folder / "split"), ["image"], fetches[:1], executor)
        fluid.io.save_inference_model(
            str(folder / "combined"), ["image"], fetches[:1], executor, None, "model", "params"
        )
        fluid.io.save_persistables(executor, str(folder), filename="persistables")


def record(fluid):
    for build in PROGRAMS:
        listings, values = describe(fluid, build)
        (RECORDED / f"{build.__name__}.json").write_text(json.dumps(listings, indent=0) + "\n")
        if values:
            np.savez_compressed(str(RECORDED / f"{build.__name__}.npz"), **values)
    save_classifier(fluid, RECORDED / "saved")
    for path in (RECORDED / "saved" / "split" / "__model__", RECORDED / "saved" / "combined" / "model"):
        program = fluid.Program.parse_from_string(path.read_bytes())
        for op in program.global_block().ops:
            op._remove_attr("op_callstack")  # which holds the paths of this machine
        # Fluid writes out an edited block only if it has also gained a variable.
        program.global_block()._remove_var(program.global_block().create_var().name)
        path.write_bytes(program.desc.serialize_to_string())
    np.save(str(RECORDED / "saved" / "prediction.npy"), predict(fluid, RECORDED / "saved" / "split"))


def predict_both(fluid, folder):
    """Leave the predictions of both forms of the saved classifier beside them."""
    both = [predict(fluid, folder / "split"), predict(fluid, folder / "combined", "model", "params")]
    np.save(str(folder / "predictions.npy"), both)


if __name__ == "__main__":
    from paddle import fluid as original

    command = {"record": record, "save": save_classifier, "predict": predict_both}[sys.argv[1]]
    command(original, *map(Path, sys.argv[2:]))
