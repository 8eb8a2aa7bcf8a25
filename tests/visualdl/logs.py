"""Logs as TensorBoard's own reader sees them, and programs to draw."""

import io

import numpy as np
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import STORE_EVERYTHING_SIZE_GUIDANCE, EventAccumulator

from headrace import fluid
from headrace.fluid import layers


def read(folder):
    return EventAccumulator(str(folder), STORE_EVERYTHING_SIZE_GUIDANCE).Reload()


def scalars(folder, tag):
    return [(event.step, event.value) for event in read(folder).Scalars(tag)]


def images(folder, tag):
    """The last of each step."""
    events = read(folder).Images(tag)
    return {event.step: np.asarray(Image.open(io.BytesIO(event.encoded_image_string))) for event in events}


def classifier():
    program = fluid.Program()
    with fluid.program_guard(program, fluid.Program()), fluid.unique_name.guard():
        hidden, label = fluid.data("image", [None, 1, 28, 28]), layers.data("label", [1], dtype="int64")
        with fluid.name_scope("features"):
            for filters in (8, 16):
                hidden = layers.pool2d(layers.conv2d(hidden, filters, 3, act="relu"), 2, pool_stride=2)
        scores = layers.fc(hidden, 10, act="softmax")
        fluid.optimizer.Adam().minimize(layers.mean(layers.cross_entropy(scores, label)))
    return program


def loop():
    program = fluid.Program()
    with fluid.program_guard(program, fluid.Program()), fluid.unique_name.guard():
        count, limit = layers.fill_constant([1], "int64", 0), layers.fill_constant([1], "int64", 3)

        def step(count, state):
            return count + 1, layers.cond(count < 1, lambda: layers.fc(state, 4, act="tanh"), lambda: state * 2)

        _, state = layers.while_loop(lambda count, _: count < limit, step, [count, fluid.data("x", [None, 4]) + 1])
        layers.mean(state)
    return program
