"""Scripts that run on MXNet 1.9.1 and on headrace alike. Each takes the library and a store, and yields values.

python cases.py mxnet|headrace.kvstore KIND   prints them as JSON, which is how record.py uses it.
"""

import importlib
import json
import sys

import numpy as np

SHAPE = (5, 2)


def numbers(seed, shape=SHAPE):
    return np.random.RandomState(seed).uniform(-1, 1, shape).astype("float32")


def some_rows(mx, seed, ids):
    return mx.nd.sparse.row_sparse_array((numbers(seed, (len(ids), SHAPE[1])), ids), shape=SHAPE)


def pulled(mx, kv, key, dtype="float32"):
    out = mx.nd.zeros(SHAPE, dtype=dtype)
    kv.pull(key, out=out)
    return out.asnumpy()


def rows_pulled(mx, kv, key, ids=(0, 1, 2, 3, 4)):
    out = mx.nd.sparse.zeros("row_sparse", SHAPE)
    kv.row_sparse_pull(key, out=out, row_ids=mx.nd.array(ids))
    return [out.indices.asnumpy(), out.data.asnumpy(), out.asnumpy()]


def double_and_add(key, summed, stored):
    stored += summed * 2


def assigning(mx, kv):
    kv.init(3, mx.nd.array(numbers(0)))
    yield pulled(mx, kv, 3)
    kv.push(3, [mx.nd.ones(SHAPE, mx.cpu(device)) * device for device in range(4)], priority=-1)
    yield pulled(mx, kv, 3)
    kv.push([3, 3], [mx.nd.full(SHAPE, 2), mx.nd.array(numbers(1))])
    yield pulled(mx, kv, 3)
    kv.push(3, some_rows(mx, 2, [1, 4]))
    yield pulled(mx, kv, 3)


def updating_lists(mx, kv):
    keys = [5, 7, 9]
    kv.init(keys, [mx.nd.ones(SHAPE)] * 3)
    kv._set_updater(double_and_add)
    kv.push(keys, [mx.nd.array(numbers(key)) for key in keys])
    shared = [mx.nd.empty(SHAPE)] * 3
    kv.pull(keys, out=shared)
    yield shared[1].asnumpy()
    each = [[mx.nd.ones(SHAPE, mx.cpu(device)) for device in range(2)] for _ in keys]
    kv.push(keys, each)
    kv.pull(keys, out=each)
    yield [[out.asnumpy() for out in outs] for outs in each]


def string_keys(mx, kv):
    def update(key, summed, stored):
        stored[:] = stored * len(key) - summed

    out, value = mx.nd.zeros(SHAPE), mx.nd.array(numbers(1))
    kv.broadcast("weight", mx.nd.array(numbers(0)), out)
    yield out.asnumpy()
    kv._set_updater(update)
    kv.pushpull("weight", value, out)
    yield [value.asnumpy(), out.asnumpy()]
    kv.pushpull("weight", value)
    yield value.asnumpy()


def sparse_rows(mx, kv):
    kv.init("table", some_rows(mx, 0, [0, 2]))
    yield from rows_pulled(mx, kv, "table", [4, 2, 2, 0])
    kv.push("table", [some_rows(mx, 1, [1]), some_rows(mx, 2, [1, 3])])
    yield from rows_pulled(mx, kv, "table")


def updating_sparse_rows(mx, kv):
    kv.init("table", some_rows(mx, 0, [1, 3]))
    kv._set_updater(double_and_add)
    kv.push("table", [some_rows(mx, 3, [0, 3]), some_rows(mx, 4, [0])])
    outs = [some_rows(mx, 5, [4]), some_rows(mx, 6, [4])]
    kv.row_sparse_pull("table", out=outs, row_ids=[mx.nd.array([3]), mx.nd.array([[1, 0], [0, 1]])])
    yield [out.asnumpy() for out in outs]
    kv.row_sparse_pull("table", out=outs, row_ids=mx.nd.array([3, 1]))
    kv.pull("table", out=outs[0])
    kv.pull("table", out=outs[1], ignore_sparse=False)
    yield from (out.indices.asnumpy() for out in outs)
    yield pulled(mx, kv, "table")


def mistakes(mx, kv):
    one = mx.nd.ones(SHAPE)
    kv.init(1, one)
    for mistake in [
        lambda: kv.init(1, one),
        lambda: kv.init("a", one),
        lambda: kv.init(2.5, one),
        lambda: kv.init(4, [one, one]),
        lambda: kv.push(2, one),
        lambda: kv.pull(2, out=one),
        lambda: kv.pull(1),
        lambda: kv.push([1], [one, one]),
        lambda: kv.pull(1, out=mx.nd.ones((3,))),
        lambda: kv.set_gradient_compression({"type": "2bit"}),
        lambda: mx.optimizer.create("nothing"),
    ]:
        try:
            mistake()
            yield 0
        except Exception:
            yield 1


def schedules(mx, kv):
    module, warm = mx.lr_scheduler, {"base_lr": 0.5, "warmup_steps": 3, "warmup_begin_lr": 0.1}
    for schedule in [
        module.FactorScheduler(2, 0.5, 0.05, **warm),
        module.MultiFactorScheduler([4, 7], 0.1, warmup_mode="constant", **warm),
        module.PolyScheduler(9, pwr=3, final_lr=0.01, **warm),
        module.CosineScheduler(9, final_lr=0.01, **warm),
    ]:
        yield [schedule(count) for count in range(12)]


def scheduled_keys(mx, kv):
    """The rate follows whichever key has had the most updates, and the multipliers go by key or by name."""
    schedule = mx.lr_scheduler.FactorScheduler(2, 0.5, base_lr=0.3)
    names = {0: "fc_weight", 1: "fc_bias", 2: "bn_gamma"}
    optimizer = mx.optimizer.SGD(lr_scheduler=schedule, wd=0.2, param_idx2name=names, begin_num_update=1)
    optimizer.set_lr_mult({"fc_bias": 2, 2: 0.5})
    optimizer.set_wd_mult({"bn_gamma": 3})
    kv.init([0, 1, 2], [mx.nd.ones(SHAPE)] * 3)
    kv.set_optimizer(optimizer)
    for seed, key in enumerate([0, 1, 0, 0, 2, 0, 1, 2]):
        kv.push(key, mx.nd.array(numbers(seed)))
    yield [pulled(mx, kv, key) for key in range(3)]


def changing_the_rate(mx, kv):
    kv.init(0, mx.nd.ones(SHAPE))
    optimizer = mx.optimizer.Adam()
    kv.set_optimizer(optimizer)
    for seed in range(4):
        kv.push(0, mx.nd.array(numbers(seed)))
        optimizer.set_learning_rate(0.1 * seed)
    yield pulled(mx, kv, 0)


def own_optimizer(mx, kv):
    class Trailing(mx.optimizer.Optimizer):
        def create_state(self, index, weight):
            return mx.nd.zeros(weight.shape)

        def update(self, index, weight, grad, state):
            self._update_count(index)
            weight[:] -= self._get_lr(index) * state / self.num_update
            state[:] = grad

    kv.init(0, mx.nd.ones(SHAPE))
    kv.set_optimizer(Trailing(learning_rate=0.5))
    for seed in range(3):
        kv.push(0, mx.nd.array(numbers(seed)))
    yield pulled(mx, kv, 0)


def half_precision(mx, kv):
    kv.init(0, mx.nd.ones(SHAPE, dtype="float16"))
    kv.set_optimizer(mx.optimizer.SGD(momentum=0.5, learning_rate=1e-4, multi_precision=True))
    for _ in range(20):
        kv.push(0, mx.nd.ones(SHAPE, dtype="float16"))
    yield pulled(mx, kv, 0, "float16")


ALL = {"learning_rate": 0.1, "wd": 0.3, "rescale_grad": 0.7, "clip_gradient": 0.5}
OPTIMIZERS = {
    "sgd": ALL,
    "sgd momentum": {**ALL, "momentum": 0.8},
    "sgd eager": {**ALL, "momentum": 0.8, "lazy_update": False},
    "nag": ALL,
    "nag momentum": {**ALL, "momentum": 0.8},
    "adam": {**ALL, "beta1": 0.6, "beta2": 0.9, "epsilon": 0.01},
    "adam eager": {**ALL, "lazy_update": False},
    "adagrad": {**ALL, "wd": 0, "eps": 0.01},
    "rmsprop": {**ALL, "gamma1": 0.7, "epsilon": 0.01, "clip_weights": 0.8},
    "rmsprop centred": {**ALL, "centered": True, "gamma2": 0.5},
    "adadelta": {**ALL, "rho": 0.7, "epsilon": 0.01},
    "ftrl": {**ALL, "lamda1": 0.3, "beta": 0.5},
    "test": {"rescale_grad": 2},
}


def optimizing(name, settings, weight, grad):
    def case(mx, kv, key=0):
        kv.init(key, mx.nd.array(numbers(kv.rank)).tostype(weight))
        kv.set_optimizer(mx.optimizer.create(name.split()[0], **settings))
        kv._barrier()
        for turn, ids in enumerate([[0, 3], [1], [0, 1, 3]]):
            seed = 10 * turn + kv.rank
            kv.push(key, mx.nd.array(numbers(seed)) if grad == "default" else some_rows(mx, seed, ids))
            # Without a pull between them, MXNet's distributed pushes can overtake each other.
            latest = pulled(mx, kv, key) if weight == "default" else rows_pulled(mx, kv, key)[-1]
        yield latest
        kv._barrier()

    return case


LOCAL = {
    case.__name__: case
    for case in [
        *(assigning, updating_lists, string_keys, sparse_rows, updating_sparse_rows, mistakes),
        *(schedules, scheduled_keys, changing_the_rate, own_optimizer, half_precision),
    ]
}
LOCAL["adagrad with decay"] = optimizing("adagrad", ALL, "default", "default")
for name, settings in OPTIMIZERS.items():
    LOCAL[f"{name.split()[0]}: as it comes"] = optimizing(name, {}, "default", "default")
    for weight, grad in [("default", "default"), ("default", "row_sparse"), ("row_sparse", "row_sparse")]:
        # With a row-sparse weight, MXNet's Test fails, and its NAG decays otherwise than with a dense one.
        if weight == "default" or name not in ("test", "nag momentum"):
            LOCAL[f"{name}: {weight} by {grad}"] = optimizing(name, settings, weight, grad)


def assigning_together(mx, kv):
    """Each sparse sum lists every row, since MXNet's servers read past a value that does not."""
    kv.init([100, 101], [mx.nd.array(numbers(kv.rank)), some_rows(mx, kv.rank, [0, 1, 2, 3, 4])])
    yield pulled(mx, kv, 100)
    yield from rows_pulled(mx, kv, 101, [4, 1, 4])
    kv._barrier()
    for turn in range(2):
        kv.push(100, [mx.nd.array(numbers(turn + kv.rank)), mx.nd.ones(SHAPE)])
        kv.push(101, some_rows(mx, kv.rank, [(kv.rank + turn) % 4, 4]))
        yield pulled(mx, kv, 100)
        yield from rows_pulled(mx, kv, 101)
    kv._barrier()


def run(mx, kind):
    if kind == "local":
        return {name: list(case(mx, mx.kv.create())) for name, case in LOCAL.items()}
    kv = mx.kv.create(kind)
    values = {"assigning": list(assigning_together(mx, kv))}
    for number, name in enumerate(["sgd momentum", "adam", "adagrad", "rmsprop centred", "ftrl"]):
        for key, stype in enumerate(["default", "row_sparse"], 2 * number):
            values[f"{name}: {stype}"] = list(optimizing(name, OPTIMIZERS[name], stype, stype)(mx, kv, key))
    return values


if __name__ == "__main__":
    found = run(importlib.import_module(sys.argv[1]), sys.argv[2])
    print("REPORT", json.dumps(found, default=lambda array: np.round(array.astype(float), 8).tolist()))
