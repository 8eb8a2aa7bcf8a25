"""Small programs with blocks. Run under the original, this saves each with its gradient operators, and its result."""

import gzip
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_name("recorded")
PROGRAMS = {}

ROWS, NESTED = [[2, 1, 4]], [[2, 1, 3], [1, 2, 3, 1, 1, 2]]


def program(lengths=()):
    """Mark a function of the layers, `x` (with those lengths of sequences) and a matrix `w`."""

    def add(build):
        PROGRAMS[build.__name__] = build, list(lengths)
        return build

    return add


def integer(layers, value):
    return layers.fill_constant([1], "int64", value)


@program()
def overwritten_in_a_loop(layers, x, w):
    def body(i, h):
        return i + 1, layers.tanh(layers.matmul(h, w))

    three = integer(layers, 3)
    return layers.while_loop(lambda i, h: i < three, body, [integer(layers, 0), x * 2])[1] + x


@program()
def written_but_not_read_in_a_loop(layers, x, w):
    def body(i, h, out):
        return i + 1, layers.matmul(h, w), h * x

    two = integer(layers, 2)
    return layers.while_loop(lambda i, h, out: i < two, body, [integer(layers, 0), x * 2, x * 3])[2]


@program()
def an_array_in_a_loop(layers, x, w):
    i, three = integer(layers, 0), integer(layers, 3)
    array, going = layers.array_write(x, i), layers.less_than(i, three)
    first = layers.array_read(array, i)
    with layers.While(going).block():
        h = layers.tanh(layers.matmul(layers.array_read(array, i), w))
        layers.array_write(h, layers.increment(i), array)
        layers.less_than(i, three, cond=going)
    stacked, _ = layers.tensor_array_to_tensor(array, axis=1, use_stack=True)
    return layers.array_read(array, i) * first + layers.reduce_sum(stacked, 1)


@program()
def an_overwritten_entry(layers, x, w):
    zero = integer(layers, 0)
    array = layers.array_write(layers.sin(x), zero)
    layers.array_write(layers.matmul(layers.array_read(array, zero), w), zero, array)
    return layers.array_read(array, zero)


@program()
def branches_in_a_loop(layers, x, w):
    def body(i, h):
        return i + 1, layers.cond(i < 1, lambda: layers.matmul(h, w), lambda: layers.tanh(h * x))

    three = integer(layers, 3)
    return layers.while_loop(lambda i, h: i < three, body, [integer(layers, 0), x * 2])[1]


@program()
def branches_of_different_shapes(layers, x, w):
    def choose(bound):
        return layers.cond(layers.mean(x) < bound, lambda: layers.matmul(x, w), lambda: w * w)

    return layers.concat([choose(5.0), choose(-5.0)], 0)


@program()
def a_switch_that_overwrites(layers, x, w):
    out = x * 3
    with layers.Switch() as switch, switch.case(layers.mean(x) < 5):
        layers.assign(layers.matmul(x, w), out)
    return out * 2


@program()
def rows_sent_two_ways(layers, x, w):
    choice = layers.IfElse(layers.reduce_sum(x, 1, keep_dim=True) > 0)
    with choice.true_block():
        choice.output(layers.matmul(choice.input(x), w))
    with choice.false_block():
        choice.output(layers.sin(choice.input(x)))
    return choice()[0]


@program(ROWS)
def sequences_sent_two_ways(layers, x, w):
    mask = layers.reduce_sum(layers.sequence_first_step(x), 1, keep_dim=True) > 0
    chosen, others = layers.control_flow.split_lod_tensor(x, mask)
    return layers.control_flow.merge_lod_tensor(layers.mul(chosen, w), layers.sin(others), x, mask)


@program()
def one_first_value_for_two_states(layers, x, w):
    rnn, steps, first = layers.StaticRNN(), layers.stack([x, x * x, layers.sin(x)]), x * 0.5
    with rnn.step():
        step, a, b = rnn.step_input(steps), rnn.memory(first), rnn.memory(first)
        h = layers.tanh(layers.matmul(a, w) + step * b)
        rnn.update_memory(a, h)
        rnn.update_memory(b, a + b)
        rnn.step_output(h)
    return rnn()


@program(ROWS)
def a_recurrence_with_a_static_input(layers, x, w):
    rnn, first = layers.DynamicRNN(), layers.sequence_last_step(x)
    with rnn.block():
        step, whole = rnn.step_input(x), rnn.static_input(x)
        previous = rnn.memory(first, need_reorder=True)
        context = layers.sequence_pool(whole * layers.sequence_expand(previous, whole), "sum")
        h = layers.tanh(layers.mul(context, w) + step)
        rnn.update_memory(previous, h)
        rnn.output(h)
    return rnn()


@program(NESTED)
def a_recurrence_over_sentences(layers, x, w):
    rnn = layers.DynamicRNN()
    with rnn.block():
        sentence = rnn.step_input(x)
        rnn.output(layers.sequence_pool(layers.tanh(layers.mul(sentence, w)), "sum"))
    return rnn()


@program(NESTED)
def a_recurrence_that_gives_sentences(layers, x, w):
    rnn = layers.DynamicRNN()
    with rnn.block():
        rnn.output(layers.tanh(layers.mul(rnn.step_input(x), w)))
    return rnn()


@program(NESTED)
def steps_of_the_inner_level(layers, x, w):
    flow = layers.control_flow
    table = flow.lod_rank_table(x, level=1)
    return flow.array_to_lod_tensor(flow.lod_tensor_to_array(layers.mul(x, w), table), table)


@program(NESTED)
def reordered_paragraphs(layers, x, w):
    return layers.reorder_lod_tensor_by_rank(layers.mul(x, w), layers.control_flow.lod_rank_table(x))


def inputs(lengths, dtype="float32"):
    random, shapes = np.random.RandomState(3), {"x": [sum(lengths[-1]) if lengths else 5, 2], "w": [2, 2]}
    return {name: random.uniform(-1, 1, shape).astype(dtype) for name, shape in shapes.items()}


def build(fluid, name):
    """The program, which computes `out`, `loss`, and the gradients of `x` and `w`."""
    function, lengths = PROGRAMS[name]
    main, layers = fluid.Program(), fluid.layers
    with fluid.program_guard(main, fluid.Program()), fluid.unique_name.guard():
        x, w = fluid.data("x", [-1, 2], "float32", len(lengths)), fluid.data("w", [2, 2], "float32")
        x.stop_gradient = w.stop_gradient = False
        out, loss = (main.global_block().create_var(name=each, dtype="float32") for each in ("out", "loss"))
        layers.assign(function(layers, x, w), out)
        layers.assign(layers.reduce_sum(layers.sin(out)), loss)
        forward = main.clone()
        fluid.backward.append_backward(loss)
    return forward, main


def run(fluid, main, arrays, lengths, fetches):
    x = fluid.create_lod_tensor(arrays["x"], lengths, fluid.CPUPlace()) if lengths else arrays["x"]
    return fluid.Executor(fluid.CPUPlace()).run(main, dict(arrays, x=x), fetches, return_numpy=False)


def record(fluid):
    results = {}
    for name, (_, lengths) in PROGRAMS.items():
        forward, main = build(fluid, name)
        for block in main.blocks:
            for op in block.ops:
                op._remove_attr("op_callstack")
        with gzip.GzipFile(str(RECORDED / (name + ".pb.gz")), "wb", mtime=0) as file:
            file.write(main.desc.serialize_to_string())
        [out] = run(fluid, forward, inputs(lengths), lengths, ["out"])
        results[name] = np.array(out)
        results.update({f"{name}/{level}": offsets for level, offsets in enumerate(out.lod())})
    np.savez_compressed(str(RECORDED / "results.npz"), **results)


if __name__ == "__main__":
    from paddle import fluid as original

    record(original)
