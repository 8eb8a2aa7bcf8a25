"""Run jobs at their usual size and at ten times that, and print how CPU time and memory grow.

    python benchmarks/growth.py
    python benchmarks/growth.py chain rnn --times 30

Each size runs in two new processes, with an empty code cache and then with a full one. Memory is the first one's peak,
less what it had after its imports. A ratio is left out where the larger job takes too little to measure.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from caffe_nets import Writer

from headrace import caffe, fluid, theano

layers, T = fluid.layers, theano.tensor
WIDTH = 32
PHASES = "build", "backward", "save", "startup", "cold step", "warm step", "step", "memory"
LEAST = dict.fromkeys(PHASES, 20) | {"step": 0, "memory": 0}
figures = {}
random = np.random.RandomState(0)


@contextmanager
def phase(name):
    start = time.process_time()
    yield
    figures[name] = 1e3 * (time.process_time() - start)


def floats(*shape):
    return random.uniform(-1, 1, shape).astype("float32")


def vectors(name="x", batch=16):
    return fluid.data(name, [None, WIDTH]), {name: floats(batch, WIDTH)}


def chain(count):
    x, feed = vectors()
    for _ in range(count):
        x = layers.fc(x, WIDTH, act="tanh")
    return x, feed


def residual(count, batch=4):
    x = fluid.data("x", [None, 16, 8, 8])
    for _ in range(count):
        y = layers.batch_norm(layers.conv2d(x, 16, 3, padding=1, bias_attr=False), act="relu")
        x = x + layers.batch_norm(layers.conv2d(y, 16, 1, bias_attr=False))
    return x, {"x": floats(batch, 16, 8, 8)}


def branches(count):
    x, feed = vectors()
    x = layers.fc(x, WIDTH)
    return layers.sums([layers.fc(x, WIDTH, act="tanh") for _ in range(count)]), feed


def slots(count, shared="table"):
    """As click-through models are written: a feed and a look-up for each slot, side by side."""
    ids = [fluid.data(f"slot{number}", [None], "int64") for number in range(count)]
    rows = [fluid.embedding(each, [1000, 8], is_sparse=True, param_attr=shared) for each in ids]
    return layers.fc(layers.concat(rows, 1), WIDTH), {each.name: random.randint(0, 1000, 16) for each in ids}


def rnn(count):
    x = fluid.data("x", [None, count, WIDTH])
    state = layers.fill_constant_batch_size_like(x, [-1, WIDTH], "float32", 0)
    for word in layers.unstack(x, 1):
        state = layers.fc([word, state], WIDTH, param_attr=["input", "recurrent"], bias_attr="bias", act="tanh")
    return state, {"x": floats(16, count, WIDTH)}


def sliced(count):
    """Each word is cut from a tensor that has a gradient."""
    x = layers.fc(fluid.data("x", [None, count, WIDTH]), WIDTH, num_flatten_dims=2)
    state = layers.fill_constant_batch_size_like(x, [-1, WIDTH], "float32", 0)
    for at in range(count):
        state = layers.tanh(layers.fc(state, WIDTH, param_attr="recurrent", bias_attr=False) + x[:, at])
    return state, {"x": floats(16, count, WIDTH)}


def conditions(count):
    x, feed = chain(1)
    for _ in range(count):
        x = layers.cond(layers.mean(x) > 0, partial(layers.tanh, x), partial(layers.scale, x, 0.5))
    return x, feed


def elementwise(count):
    x, feed = chain(1)
    for number in range(count):
        x = layers.tanh(x) if number % 2 else layers.scale(x, 1.01, 0.1)
    return x, feed


def lstm(length):
    x = fluid.data("x", [None, WIDTH], lod_level=1)
    hidden, _ = layers.dynamic_lstm(layers.fc(x, 4 * WIDTH), 4 * WIDTH)
    words = fluid.create_lod_tensor(floats(16 * length, WIDTH), [[length] * 16], fluid.CPUPlace())
    return layers.sequence_pool(hidden, "average"), {"x": words}


def loop(length):
    """A While, whose gradient needs a tape."""
    x, feed = chain(1)
    state, count, end = layers.assign(x), layers.zeros([1], "int64"), layers.fill_constant([1], "int64", length)
    more = layers.less_than(count, end)
    with layers.While(more).block():
        layers.assign(layers.fc(state, WIDTH, act="tanh"), state)
        layers.less_than(layers.increment(count), end, cond=more)
    return state, feed


def table(rows, **kind):
    ids = fluid.data("ids", [None], "int64")
    return fluid.embedding(ids, [rows, 16], **kind), {"ids": random.randint(0, rows, 4096)}


def growing_table(rows):
    """It has all its rows after one step."""
    return table(rows, is_distributed=True)[0], {"ids": np.arange(rows)}


def plain_sgd():
    return fluid.optimizer.SGD(1e-4)


def clipped_adam():
    return fluid.optimizer.Adam(1e-4, grad_clip=fluid.clip.GradientClipByGlobalNorm(1.0))


def in_fluid(model, size, optimizer=plain_sgd):
    program, executor = fluid.default_main_program(), fluid.Executor(fluid.CPUPlace())
    with phase("build"):
        out, feed = model(size)
        loss = layers.mean(out * out)
    with phase("backward"):
        optimizer().minimize(loss)
    with phase("startup"):
        executor.run(fluid.default_startup_program())
    with phase("save"):
        program.clone(for_test=True)
        fluid.io.save_inference_model("model", list(feed), [out], executor)
        fluid.io.load_inference_model("model", executor)
    return partial(executor.run, program, feed, [loss], use_program_cache=True)


def in_caffe(count):
    net, x = Writer(), "x"
    for _ in range(count):
        x = net.add("Eltwise", x, net.relu(net.dense(x, WIDTH)), eltwise_param="coeff: 0.5 coeff: 0.5")
    net.add("EuclideanLoss", x, "x")
    Path("net.prototxt").write_text("\n".join([f'input: "x" input_shape {{ dim: 16 dim: {WIDTH} }}', *net.layers]))
    Path("solver.prototxt").write_text('net: "net.prototxt" base_lr: 0.0001 lr_policy: "fixed" momentum: 0.9')
    with phase("build"):
        solver = caffe.SGDSolver("solver.prototxt")
    with phase("save"):
        solver.net.save("net.caffemodel")
        solver.net.copy_from("net.caffemodel")
    return partial(solver.step, 1)


def in_theano(count):
    with phase("build"):
        x = y = T.fmatrix()
        weights = [theano.shared(floats(WIDTH, WIDTH) / 4) for _ in range(count)]
        for each in weights:
            y = T.tanh(T.dot(y, each)) + y
        cost = T.mean(y * y)
    with phase("backward"):
        updates = [(each, each - np.float32(1e-6) * grad) for each, grad in zip(weights, T.grad(cost, weights))]
    with phase("startup"):
        train = theano.function([x], cost, updates=updates)
    return partial(train, floats(16, WIDTH))


JOBS = {  # The usual size of the first twelve is about 200 operators, with the gradients and updates.
    "chain": (partial(in_fluid, chain), 25),
    "residual": (partial(in_fluid, residual), 12),
    "branches": (partial(in_fluid, branches), 25),
    "slots": (partial(in_fluid, slots), 50),
    "tables": (partial(in_fluid, partial(slots, shared=None), optimizer=clipped_adam), 15),
    "sliced": (partial(in_fluid, sliced), 20),
    "conditions": (partial(in_fluid, conditions), 8),
    "rnn": (partial(in_fluid, rnn), 20),
    "adam": (partial(in_fluid, chain, optimizer=clipped_adam), 15),
    "elementwise": (partial(in_fluid, elementwise), 100),
    "caffe": (in_caffe, 20),
    "theano": (in_theano, 25),
    "batch": (partial(in_fluid, partial(residual, 4)), 64),
    "lstm": (partial(in_fluid, lstm), 200),
    "loop": (partial(in_fluid, loop), 500),
    "table": (partial(in_fluid, partial(table, is_sparse=True)), 200_000),
    "growing": (partial(in_fluid, growing_table), 100_000),
}


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(name, times):
    prepare, size = JOBS[name]
    before = peak_megabytes()
    step = prepare(size * times)
    with phase("cold step"):
        step()
    steps = []
    while len(steps) < 3 or sum(steps) < 200:
        with phase("step"):
            step()
        steps.append(figures["step"])
    return figures | {"step": 1e3 * min(steps), "memory": peak_megabytes() - before}


def cold_and_warm(name, times):
    with tempfile.TemporaryDirectory() as folder:
        # Threads that wait for work spin, which would count as CPU time.
        settings = os.environ | {
            "HEADRACE_CACHE_DIR": f"{folder}/cache",
            "HEADRACE_THREADS": "1",
            "GLOG_minloglevel": "2",
        }
        command = [sys.executable, Path(__file__).resolve(), name, "--times", str(times), "--once"]
        cold, warm = (json.loads(subprocess.check_output(command, cwd=folder, env=settings)) for _ in range(2))
    return cold | {"warm step": warm["cold step"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=JOBS, help=", ".join(JOBS))
    parser.add_argument("--times", type=int, default=10, help="how much larger the larger job is")
    parser.add_argument("--once", action="store_true", help="run only the larger job, here, and print JSON")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"there is no job {min(unknown)}")
    if options.once:
        return print(json.dumps(measure(*options.jobs, options.times)))
    print("The step is in microseconds, memory in MB and the rest in milliseconds.")
    print(f"{'':18}" + "".join(f"{each:>11}" for each in PHASES))
    for name in options.jobs:
        usual, large = (cold_and_warm(name, times) for times in (1, options.times))
        ratios = {key: large[key] / usual[key] for key in large if large[key] >= LEAST[key] and usual[key]}
        for label, row in (f"{name:12}1x", usual), (f"{'':12}{options.times}x", large), (f"{'':12}ratio", ratios):
            print(
                f"{label:18}" + "".join(f"{row[key]:11.1f}" if key in row else " " * 11 for key in PHASES), flush=True
            )


if __name__ == "__main__":
    main()
