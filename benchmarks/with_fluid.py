"""The workloads as Fluid 1.8 programs. Runs on the original, and under `headrace run`."""

import numpy as np
import paddle.fluid as fluid
from workloads import BATCHES, MOBILENET, batches, measure

layers = fluid.layers


def conv_bn(x, filters, kernel, stride=1, act="relu", groups=1):
    x = layers.conv2d(x, filters, kernel, stride, kernel // 2, groups=groups, bias_attr=False)
    return layers.batch_norm(x, act=act)


def residual(x, y, stride):
    if stride != 1 or x.shape[1] != y.shape[1]:
        x = conv_bn(x, y.shape[1], 1, stride, act=None)
    return layers.elementwise_add(x, y, act="relu")


def pooled(x, classes):
    return layers.fc(layers.pool2d(x, pool_type="avg", global_pooling=True), classes)


def mlp(x, s):
    return layers.fc(layers.fc(layers.fc(x, s.width, act="relu"), s.width, act="relu"), 10)


def lenet(x, s):
    for filters in (s.filters, s.filters * 5 // 2):
        x = layers.pool2d(layers.conv2d(x, filters, 5, act="relu"), 2, pool_stride=2)
    return layers.fc(x, 10)


def resnet32(x, s):
    x = conv_bn(x, s.width, 3)
    for stage in range(3):
        for block in range(5):
            width, stride = s.width << stage, 2 if stage and not block else 1
            x = residual(x, conv_bn(conv_bn(x, width, 3, stride), width, 3, act=None), stride)
    return pooled(x, 10)


def resnet50(x, s):
    x = layers.pool2d(conv_bn(x, s.width, 7, 2), 3, pool_stride=2, pool_padding=1)
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            width, stride = s.width << stage, 2 if stage and not block else 1
            y = conv_bn(conv_bn(x, width, 1), width, 3, stride)
            x = residual(x, conv_bn(y, 4 * width, 1, act=None), stride)
    return pooled(x, 1000)


def mobilenet(x, s):
    x = conv_bn(x, s.width, 3, 2)
    for scale, stride in MOBILENET:
        x = conv_bn(conv_bn(x, x.shape[1], 3, stride, groups=x.shape[1]), scale * s.width, 1)
    return pooled(x, 1000)


def lstm(x, s):
    x = layers.embedding(x, [s.vocab, s.embed], is_sparse=True)
    hidden, _ = layers.dynamic_lstm(layers.fc(x, 4 * s.width), 4 * s.width, use_peepholes=False)
    return layers.fc(layers.sequence_last_step(hidden), 10)


def transformer(x, s):
    def dense(x, width, act=None):
        return layers.fc(x, width, num_flatten_dims=2, act=act)

    def heads(x):
        split = layers.reshape(dense(x, s.width), [0, 0, s.heads, s.width // s.heads])
        return layers.transpose(split, [0, 2, 1, 3])

    x = fluid.embedding(x, [s.vocab, s.width])
    for _ in range(s.depth):
        scores = layers.matmul(heads(x), heads(x), transpose_y=True, alpha=(s.width // s.heads) ** -0.5)
        mixed = layers.transpose(layers.matmul(layers.softmax(scores), heads(x)), [0, 2, 1, 3])
        x = layers.layer_norm(x + dense(layers.reshape(mixed, [0, 0, s.width]), s.width), begin_norm_axis=2)
        x = layers.layer_norm(x + dense(dense(x, 4 * s.width, "relu"), s.width), begin_norm_axis=2)
    return layers.fc(layers.reduce_mean(x, dim=1), 10)


def ctr(x, s):
    x = fluid.embedding(x, [s.vocab, s.embed], is_sparse=True)
    for _ in range(3):
        x = layers.fc(x, s.width, act="relu")
    return layers.fc(x, 2)


def optimizer(name):
    if name in ("mlp", "lenet", "transformer"):
        return fluid.optimizer.Adam(1e-4)
    return fluid.optimizer.Adagrad(1e-3) if name in ("lstm", "ctr") else fluid.optimizer.Momentum(1e-4, 0.9)


def sample_of(weight):
    """Some of a weight's values, mostly early ones: those rows of a table are the most used."""
    values = np.array(fluid.global_scope().find_var(weight).get_tensor()).ravel()
    return values[(np.linspace(0, 1, 1024) ** 3 * (values.size - 1)).astype("int64")]


def mean_flops(step):
    """The multiplications and additions that headrace really does in a step: fewer, with Winograd's algorithm."""
    with fluid.profiler.Profile() as profile:
        for i in range(BATCHES):
            step(i)
    return profile.flops / BATCHES


def prepare(name, size, args):
    place = fluid.CPUPlace()
    data = list(batches(name, size))
    sample, lengths, _ = data[0]
    x = fluid.data("x", (None, *sample.shape[1:]), sample.dtype, lod_level=int(lengths is not None))
    label = fluid.data("label", [None, 1], "int64")
    loss = layers.mean(layers.softmax_with_cross_entropy(globals()[name](x, size), label))
    optimizer(name).minimize(loss)
    executor = fluid.Executor(place)
    executor.run(fluid.default_startup_program())

    # The same weights everywhere, so that the first steps of two implementations can be compared.
    before = {}
    for i, parameter in enumerate(fluid.default_main_program().global_block().all_parameters()):
        if len(parameter.shape) > 1:
            fan_in = np.prod(parameter.shape[1:]) if len(parameter.shape) == 4 else min(parameter.shape[0], 1024)
            value = np.random.RandomState(i).uniform(-1, 1, parameter.shape) * fan_in**-0.5
            fluid.global_scope().find_var(parameter.name).get_tensor().set(value.astype("float32"), place)
            before[parameter.name] = sample_of(parameter.name)

    feeds = [
        {"x": x if lengths is None else fluid.create_lod_tensor(x, [lengths.tolist()], place), "label": y}
        for x, lengths, y in data
    ]

    def step(i):
        return float(executor.run(feed=feeds[i], fetch_list=[loss], use_program_cache=True)[0][0])

    step.changes = lambda: {weight: (sample_of(weight) - old).tolist() for weight, old in before.items()}
    if hasattr(fluid.profiler, "Profile"):
        step.flops = lambda: mean_flops(step)
    return step


if __name__ == "__main__":
    measure(prepare)
