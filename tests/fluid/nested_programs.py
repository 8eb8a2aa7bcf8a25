"""Programs with loops and branches that build on headrace and on the original alike. To record what it gives:

PYTHONPATH=tests $FLUID_PYTHON -m fluid.nested_programs record
"""

import json
import sys
from pathlib import Path

import numpy as np
from fluid.programs import RECORDED, fresh, values_for

RECORDING = RECORDED / "nested_programs.json"
LENGTHS = [1, 3]
LISTED_ATTRIBUTES = ("is_scalar_condition", "has_states", "ex_states", "states", "level", "use_stack", "value")


def integer(layers, value):
    return layers.fill_constant([1], "int64", value)


def static_rnn(fluid):
    layers, rnn = fluid.layers, fluid.layers.StaticRNN()
    x, start = fluid.data("x", [5, None, 3]), fluid.data("start", [None, 3])
    with rnn.step():
        word = rnn.step_input(x)
        hidden, total = rnn.memory(start), rnn.memory(shape=[-1, 3], batch_ref=word, init_value=2.0)
        updated = layers.fc([word, hidden], 3, act="tanh")
        rnn.update_memory(total, total + hidden)
        rnn.update_memory(hidden, updated)
        rnn.output(updated, total)
    return rnn()


def dynamic_rnn(fluid):
    layers, rnn = fluid.layers, fluid.layers.DynamicRNN()
    x, start = fluid.data("x", [None, 3], lod_level=1), fluid.data("start", [len(LENGTHS), 3])
    with rnn.block():
        word, context = rnn.step_input(x), rnn.static_input(start)
        hidden, total = rnn.memory(start, need_reorder=True), rnn.memory(shape=[3], value=2.0)
        updated = layers.fc([word, hidden, context], 3, act="tanh")
        rnn.update_memory(hidden, updated)
        rnn.update_memory(total, total + hidden)
        rnn.output(updated, total)
    return rnn()


def loop_with_arrays(fluid):
    layers = fluid.layers
    x, step, count = layers.fc(fluid.data("x", [2, 3]), 3), integer(layers, 0), integer(layers, 3)
    history, squares = layers.array_write(x, step), layers.create_array("float32")

    def body(step, x, history):
        layers.array_write(layers.square(layers.array_read(history, step)), step, squares)
        return step + 1, layers.tanh(x), layers.array_write(x * 2, step + 1, history)

    _, x, history = layers.while_loop(lambda step, *_: step < count, body, [step, x, history])
    stacked, joined = (layers.tensor_array_to_tensor(squares, use_stack=each)[0] for each in (True, False))
    by_other_names = [layers.concat([squares]), layers.stack(history)]
    return [x, layers.array_length(history), stacked, joined, layers.array_read(history, count), *by_other_names]


def branches(fluid):
    layers, x = fluid.layers, fluid.data("x", [2, 3])
    yes, no = layers.mean(x) > 0, layers.mean(x) > 1
    pair = layers.cond(no, lambda: (layers.tanh(x), x), lambda: (layers.fc(x, 3), x * 2))
    first = layers.case([(no, lambda: x + 1), (yes, lambda: x + 2), (yes, lambda: x + 3)], lambda: x)
    last = layers.case([(no, lambda: x + 1), (no, lambda: x + 2)])
    index = layers.fill_constant([1], "int32", 2)
    highest = layers.switch_case(index, {3: lambda: x * 3, 1: lambda: x})
    return [
        *pair,
        first,
        last,
        highest,
        layers.switch_case(index, [lambda: x, lambda: x * 2, lambda: x * 3], x.__neg__),
    ]


def switch(fluid):
    layers = fluid.layers
    size, rate = layers.mean(fluid.data("x", [2, 3])), layers.zeros([1], "float32")
    with layers.Switch() as cases:
        for bound in (0, 1, 2):
            with cases.case(size < bound):
                layers.assign(size + bound, rate)
        with cases.default():
            layers.assign(size, rate)
    return [rate]


def if_else(fluid):
    layers, x = fluid.layers, fluid.data("x", [None, 3])
    means = layers.reduce_mean(x, 1, keep_dim=True)
    rows = layers.IfElse(means > layers.mean(means))
    with rows.true_block():
        rows.output(layers.fc(rows.input(x), 3))
    with rows.false_block():
        rows.output(rows.input(x) * 2)
    return rows()


def rank_tables(fluid):
    parts, x = fluid.layers.control_flow, fluid.data("x", [None, 3], lod_level=1)
    table, step = parts.lod_rank_table(x), integer(fluid.layers, 1)
    ordered, steps = fluid.layers.reorder_lod_tensor_by_rank(x, table), parts.lod_tensor_to_array(x, table)
    mask = fluid.layers.cast(fluid.layers.assign(np.array([[0], [1]], "int32")), "bool")
    chosen, others = parts.split_lod_tensor(x, mask)
    restored = [parts.array_to_lod_tensor(steps, table), parts.merge_lod_tensor(chosen, others, x, mask)]
    return [parts.max_sequence_len(table), parts.shrink_memory(ordered, step, table), chosen, *restored]


def everything(fluid):
    """A DynamicRNN, and then a While with a cond in it."""
    layers = fluid.layers
    hidden, step = layers.fc(dynamic_rnn(fluid)[0], 3), integer(layers, 0)
    going = step < 3
    with layers.While(going).block():
        layers.assign(layers.cond(step < 1, lambda: layers.fc(hidden, 3), lambda: layers.tanh(hidden)), hidden)
        layers.less_than(layers.increment(step), integer(layers, 3), cond=going)
    return [hidden]


PROGRAMS = [static_rnn, dynamic_rnn, loop_with_arrays, branches, switch, if_else, rank_tables, everything]


def listing(program):
    """For each block, a line for each operator and then for each variable."""

    def slots(op, names, variables):
        in_any_order = op.type in ("while", "conditional_block")
        lists = {slot: (sorted if in_any_order or slot == "parameters" else list)(variables(slot)) for slot in names}
        return [f"{slot}={','.join(lists[slot])}" for slot in sorted(lists) if lists[slot]]

    lines = []
    for block in program.blocks:
        lines.append(f"block {block.idx} in {block.parent_idx}")
        for op in block.ops:
            attrs = [f"{name}:{op.attr(name)}" for name in LISTED_ATTRIBUTES if op.has_attr(name) and op.attr(name)]
            attrs += [f"block:{op._block_attr_id('sub_block')}"] if op.has_attr("sub_block") else []
            words = [*slots(op, op.input_names, op.input), "->", *slots(op, op.output_names, op.output), *attrs]
            lines.append(" ".join([op.type, *words]))
        for name, var in sorted(block.vars.items()):
            # Fluid declares some selections of rows with the number of rows that they select from.
            declared = f" {var.dtype!s}{list(var.shape[1:])}" if "TENSOR" in str(var.type) else ""
            lines.append(f"{name}: {var.type!s}{declared}" + " stop_gradient" * var.stop_gradient)
    return lines


def initialize(fluid):
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    for parameter in fluid.default_main_program().all_parameters():
        fluid.global_scope().var(parameter.name).get_tensor().set(values_for(parameter) - 0.5, fluid.CPUPlace())
    return executor


def run(fluid, program, fetches):
    """The values and lengths of `fetches`, as lists."""
    feed, place = {}, fluid.CPUPlace()
    for var in (program.global_block().vars.get(name) for name in ("x", "start")):
        if var is not None:
            rows = values_for(var)
            feed[var.name] = fluid.create_lod_tensor(rows, [LENGTHS], place) if var.lod_level else rows
    results = fluid.Executor(place).run(program, feed, fetches, return_numpy=False)
    return [[np.array(result).tolist(), result.recursive_sequence_lengths()] for result in results]


def describe(fluid, build):
    with fresh(fluid):
        fetches, main = build(fluid), fluid.default_main_program()
        initialize(fluid)
        return {"listing": listing(main), "results": run(fluid, main, fetches)}


def record(fluid):
    def line(name, each):
        return f"{json.dumps(name)}: {json.dumps(each)}"

    lines = [line(build.__name__, describe(fluid, build)) for build in PROGRAMS]
    RECORDING.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def save(fluid, folder):
    for build in PROGRAMS:
        with fresh(fluid):
            fetches = build(fluid)
            feeds = [var.name for var in fluid.default_main_program().list_vars() if var.is_data]
            fluid.io.save_inference_model(str(folder / build.__name__), feeds, fetches, initialize(fluid))


def predictions(fluid, folder):
    results = {}
    for build in PROGRAMS:
        with fresh(fluid):
            executor = fluid.Executor(fluid.CPUPlace())
            program, _, fetches = fluid.io.load_inference_model(str(folder / build.__name__), executor)
            results[build.__name__] = run(fluid, program, fetches)
    return results


def predict(fluid, folder):
    (folder / "predictions.json").write_text(json.dumps(predictions(fluid, folder)))


if __name__ == "__main__":
    from paddle import fluid as original

    {"record": record, "save": save, "predict": predict}[sys.argv[1]](original, *map(Path, sys.argv[2:]))
