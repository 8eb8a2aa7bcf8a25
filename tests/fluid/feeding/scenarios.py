"""Scripts that use loaders and several places. Run on the original, this records what they give:

    $FLUID_PYTHON tests/fluid/feeding/scenarios.py

Each yields arrays, LoDTensors and lists of them. This file must stay valid Python 3.7.
"""

import json
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_name("scenarios.json")


def start(fluid):
    """An executor, after the startup program, with parameters that are the same on both systems."""
    exe = fluid.Executor(fluid.CPUPlace())
    exe.run(fluid.default_startup_program())
    random = np.random.RandomState(1)
    for parameter in sorted(fluid.default_main_program().all_parameters(), key=lambda each: each.name):
        if parameter.trainable:
            values = random.uniform(-1, 1, parameter.shape).astype("float32")
            fluid.global_scope().find_var(parameter.name).get_tensor().set(values, fluid.CPUPlace())
    return exe


def state(fluid):
    names = sorted(var.name for var in filter(fluid.io.is_persistable, fluid.default_main_program().list_vars()))
    return [np.array(fluid.global_scope().find_var(name).get_tensor()) for name in names]


def rows(count, seed=0):
    random = np.random.RandomState(seed)
    return {"x": random.randn(count, 3).astype("float32"), "y": random.randn(count, 1).astype("float32")}


def inputs(fluid):
    return [fluid.data("x", [None, 3]), fluid.data("y", [None, 1])]


def regression(fluid, x, y, normalised=False):
    hidden = fluid.layers.fc(x, 2, bias_attr=False)
    output = fluid.layers.fc(fluid.layers.batch_norm(hidden, momentum=0.5) if normalised else hidden, 1)
    return output, fluid.layers.mean(fluid.layers.square_error_cost(output, y))


def on_places(fluid, count, loss=None, program=None, **options):
    compiled = fluid.CompiledProgram(program or fluid.default_main_program())
    return compiled.with_data_parallel(None if loss is None else loss.name, places=fluid.cpu_places(count), **options)


def until_the_end(fluid, reader, run):
    reader.start()
    try:
        while True:
            yield run()
    except fluid.core.EOFException:
        reader.reset()


def batches(*sizes):
    return lambda: ([rows(size, seed)["x"], rows(size, seed)["y"]] for seed, size in enumerate(sizes))


def listing(program):
    ops = [[op.type, op.input_arg_names, op.output_arg_names] for op in program.global_block().ops]
    return json.dumps([ops, sorted([var.name, int(var.type), var.persistable] for var in program.list_vars())])


def batch_norm_and_a_schedule(fluid):
    output, loss = regression(fluid, *inputs(fluid), normalised=True)
    test = fluid.default_main_program().clone(for_test=True)
    rate = 0.1 / fluid.layers.increment(fluid.layers.create_global_var([1], 0.0, "float32", True, name="count"))
    fluid.optimizer.Momentum(rate, 0.9, regularization=fluid.regularizer.L2Decay(0.1)).minimize(loss)
    largest = fluid.layers.reduce_max(output)
    exe, train = start(fluid), on_places(fluid, 3, loss)
    for seed, size in enumerate([9, 8, 11]):
        yield exe.run(train, rows(size, seed), [loss, output, rate, largest, "fc_0.w_0", "fc_1.w_0@GRAD"])
    yield state(fluid)
    yield exe.run(on_places(fluid, 3, program=test, share_vars_from=train), rows(6), [output])
    yield exe.run(on_places(fluid, 3, program=test), rows(6), [output])


def gradient_scales(fluid):
    _, loss = regression(fluid, *inputs(fluid))
    fluid.optimizer.SGD(0.1).minimize(loss)
    exe, strategy = start(fluid), fluid.BuildStrategy()
    strategy.gradient_scale_strategy = strategy.GradientScaleStrategy.One
    yield exe.run(on_places(fluid, 2, loss, build_strategy=strategy), [rows(2), rows(3, 1)], [loss])
    strategy = fluid.BuildStrategy()
    strategy.gradient_scale_strategy = strategy.GradientScaleStrategy.Customized
    feed = dict(rows(4), **{loss.name + "@GRAD": np.array([0.25, 2], "float32")})
    yield exe.run(on_places(fluid, 2, loss, build_strategy=strategy), feed, [loss])
    strategy = fluid.BuildStrategy()
    strategy.reduce_strategy = strategy.ReduceStrategy.Reduce
    yield exe.run(on_places(fluid, 2, loss, build_strategy=strategy), rows(4), [loss])
    yield state(fluid)


def sparse_sequences(fluid):
    words = fluid.layers.data("words", [1], dtype="int64", lod_level=1)
    vectors = fluid.layers.embedding(words, [8, 2], is_sparse=True)
    loss = fluid.layers.mean(fluid.layers.square(fluid.layers.sequence_pool(vectors, "sum")))
    fluid.optimizer.Adam(0.1, lazy_mode=True).minimize(loss)
    exe, train = start(fluid), on_places(fluid, 2, loss)
    for sentences in ([[1, 2], [2], [3, 1, 1]], [[5], [1, 6], [6], [6, 0]]):
        feed = {"words": fluid.create_lod_tensor(sentences, [list(map(len, sentences))], fluid.CPUPlace())}
        yield exe.run(train, feed, [loss, vectors], return_numpy=False)
    yield state(fluid)


def two_optimizers(fluid):
    x, y = inputs(fluid)
    _, first = regression(fluid, x, y)
    fluid.optimizer.SGD(0.1).minimize(first)
    again = fluid.layers.fc(x, 2, param_attr="fc_0.w_0", bias_attr=False)
    second = fluid.layers.mean(fluid.layers.square(fluid.layers.fc(again, 1, param_attr="own", bias_attr=False)))
    fluid.optimizer.SGD(0.05).minimize(second, parameter_list=["own"])
    exe, train = start(fluid), on_places(fluid, 2, first)
    for seed in range(2):
        yield exe.run(train, rows(4, seed), [first, second])
    yield state(fluid)


def running_totals_and_a_fed_rate(fluid):
    x, y = inputs(fluid)
    _, loss = regression(fluid, x, y)
    total, rate = (fluid.layers.create_global_var([1], 0.0, "float32", True, name=name) for name in ("total", "rate"))
    fluid.layers.assign(total + fluid.layers.reduce_sum(x), total)
    loss.persistable = True
    fluid.optimizer.SGD(rate).minimize(loss)
    exe, train = start(fluid), on_places(fluid, 2, loss)
    for rates in ([0.1], [0.2, 0.2]):
        yield exe.run(train, dict(rows(4), rate=np.array(rates, "float32")), [loss, total])
    yield state(fluid)


def inference_with_few_samples(fluid):
    doubled = fluid.layers.scale(fluid.layers.data("x", [3], lod_level=2), 2.0)
    exe, program = start(fluid), on_places(fluid, 4)
    for size in (1, 5, 8):
        yield exe.run(program, {"x": rows(size)["x"]}, [doubled], return_merged=False)
    yield exe.run(program, [{"x": rows(2)["x"]}, {"x": rows(1)["x"]}], [doubled])
    nested = fluid.create_lod_tensor(rows(7)["x"], [[2, 1, 1], [1, 2, 3, 1]], fluid.CPUPlace())
    for is_merged in (True, False):
        yield exe.run(program, {"x": nested}, [doubled], return_numpy=False, return_merged=is_merged)


def iterable_loaders(fluid):
    fields = [fluid.data("x", [None, 2]), fluid.data("words", [None, 1], "int64", lod_level=1)]
    samples = [([n, -n], list(range(n % 3 + 1))) for n in range(7)]
    for drop_last in (True, False):
        loader = fluid.io.DataLoader.from_generator(fields, 2, drop_last=drop_last)
        loader.set_sample_generator(lambda: samples, 3, drop_last=False, places=fluid.cpu_places(2))
        yield [[[feed["x"], feed["words"]] for feed in feeds] for feeds in loader()]
    reader = fluid.io.PyReader(fields[:1], 2, return_list=True)
    reader.decorate_sample_generator(lambda: samples, 3, places=fluid.CPUPlace())
    yield [feeds for feeds in reader]  # noqa: C416


def loader_in_the_program(fluid):
    fields = inputs(fluid)
    loader = fluid.io.DataLoader.from_generator(fields, 2, iterable=False).set_batch_generator(batches(2, 3, 1, 4, 2))
    _, loss = regression(fluid, *fields)
    yield [op.type for op in fluid.default_main_program().global_block().ops[:3]]
    test = fluid.default_main_program().clone(for_test=True)
    fluid.optimizer.SGD(0.1).minimize(loss)
    exe, train = start(fluid), on_places(fluid, 2, loss)
    for _ in range(2):
        yield list(until_the_end(fluid, loader, lambda: exe.run(train, fetch_list=[loss])))
    yield listing(test).count("read")


def loader_that_keeps_the_last(fluid):
    fields = inputs(fluid)
    loader = fluid.io.DataLoader.from_generator(fields, 2, iterable=False, drop_last=False)
    loader.set_batch_generator(batches(2, 3, 1))
    output, _ = regression(fluid, *fields)
    exe, program = start(fluid), on_places(fluid, 2)
    yield list(until_the_end(fluid, loader, lambda: exe.run(program, fetch_list=[output])))


def py_readers(fluid):
    reader = fluid.layers.py_reader(2, [[-1, 3], [-1, 1]], ["float32", "float32"])
    x, y = fluid.layers.read_file(reader)
    other = fluid.layers.create_py_reader_by_data(
        2, [fluid.data("words", [None, 1], "int64", lod_level=1)], name="other", use_double_buffer=False
    )
    words = fluid.layers.read_file(fluid.layers.double_buffer(other))
    yield [listing(fluid.default_main_program()), listing(fluid.default_startup_program())]
    yield [json.dumps([var.shape, int(var.dtype), var.lod_level, var.stop_gradient]) for var in (x, y, words)]
    _, loss = regression(fluid, x, y)
    test = fluid.default_main_program().clone(for_test=True)
    fluid.optimizer.SGD(0.1).minimize(loss)
    exe = start(fluid)
    reader.decorate_tensor_provider(batches(2, 3))
    other.decorate_paddle_reader(lambda: [[([1, 2],), ([3],)]] * 3)
    for program in (fluid.default_main_program(), test):
        other.start()
        yield list(until_the_end(fluid, reader, lambda on=program: exe.run(on, {}, [loss, words], return_numpy=False)))
        other.reset()


def indexed_data_set(fluid):
    class Squares(fluid.dataloader.Dataset):
        def __len__(self):
            return 7

        def __getitem__(self, idx):
            return np.full(3, idx, "float32"), np.array([idx * idx], "float32")

    np.random.seed(3)
    loader = fluid.io.DataLoader(Squares(), inputs(fluid), fluid.cpu_places(1), batch_size=3, shuffle=True)
    yield len(loader)
    for _ in range(2):
        yield [[feeds[0]["x"], feeds[0]["y"]] for feeds in loader()]


def strategies(fluid):
    for strategy in (fluid.BuildStrategy(), fluid.ExecutionStrategy()):
        values = {name: getattr(strategy, name) for name in dir(strategy) if name[0].islower()}
        yield [f"{name}={int(value) if name.endswith('strategy') else value}" for name, value in values.items()]


SCENARIOS = [
    *(batch_norm_and_a_schedule, gradient_scales, sparse_sequences, two_optimizers, running_totals_and_a_fed_rate),
    *(inference_with_few_samples, iterable_loaders, loader_in_the_program, loader_that_keeps_the_last, py_readers),
    *(indexed_data_set, strategies),
]


def plain(value):
    if isinstance(value, list):
        return [plain(each) for each in value]
    if isinstance(value, (str, int)):
        return value
    array = np.array(value)
    lod = value.lod() if hasattr(value, "lod") else []
    return {"type": f"{array.dtype}{list(array.shape)} {lod}", "values": [float(f"{x:.7g}") for x in array.flat]}


def results(fluid, scenario):
    with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.unique_name.guard():  # noqa: SIM117
        with fluid.scope_guard(fluid.Scope()):
            return [plain(each) for each in scenario(fluid)]


if __name__ == "__main__":
    from paddle import fluid as original

    lines = [f'"{each.__name__}": {json.dumps(results(original, each))}' for each in SCENARIOS]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
