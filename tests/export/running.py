"""Runs exported models in ONNX Runtime, with sequences as headrace takes and gives them."""

import numpy as np
import onnx
import onnxruntime

from headrace import Sequences, fluid
from headrace.inference import Trained
from headrace.onnx.writing import export


def built(build):
    """`build` gives the outputs. Whatever `fluid.data` makes is an input. No weight stays at 0 or 1."""
    with fluid.program_guard(main := fluid.Program(), startup := fluid.Program()), fluid.unique_name.guard():
        outputs = build()
    outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
    with fluid.scope_guard(scope := fluid.Scope()):
        fluid.Executor().run(startup)
    generator = np.random.default_rng(0)
    for parameter in main.all_parameters():
        if (tensor := scope.find(parameter.name)).storage is not None:
            tensor.assign(tensor.storage.array + generator.uniform(-0.3, 0.3, parameter.shape).astype("float32"))
    main = main.clone(for_test=True)
    fluid.io.prepend_feed_ops(main, [name for name, var in main.global_block().vars.items() if var.is_data])
    fluid.io.append_fetch_ops(main, [each.name for each in outputs])
    return Trained(main._desc, scope, "the model")


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def checked_export(trained):
    content = export(trained)[0].serialized()
    onnx.checker.check_model(content, full_check=True)
    return content


def flattened(named):
    arrays = {}
    for name, given in named.items():
        arrays[name] = given.rows if isinstance(given, Sequences) else given
        for depth, level in enumerate(reversed(given.levels) if isinstance(given, Sequences) else (), 1):
            arrays[name + ".offsets" * depth] = np.asarray(level, "int64")
    return arrays


def run(session, feeds):
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, flattened(feeds))))
