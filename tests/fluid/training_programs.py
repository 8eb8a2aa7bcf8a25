"""Ways to train, which build on headrace and on the original alike. Run on the original, this records what they give:

cd tests && $FLUID_PYTHON -m fluid.training_programs
"""

import json
import warnings

import numpy as np
from fluid.programs import RECORDED, fresh, values_for

STEPS = 7
CASES = {}
"""Each builds the default programs, and returns what to fetch."""


def case(build):
    CASES[build.__name__] = build
    return build


def model(fluid, is_sparse=False, bias=None):
    layers = fluid.layers
    rows = fluid.embedding(fluid.data("ids", [None, 2], "int64"), [3, 3], is_sparse=is_sparse, param_attr="table")
    hidden = layers.fc(rows, 4, act="tanh", bias_attr=bias)
    return layers.mean(layers.square(layers.fc(hidden, 1) - fluid.data("y", [None, 1]))), hidden


def _scheduled(text):
    def build(fluid):
        loss, _ = model(fluid)
        rate = eval(text, vars(fluid.layers).copy())
        fluid.optimizer.SGD(rate).minimize(loss)
        return [rate]

    return build


def _optimized(text, is_sparse):
    def build(fluid):
        loss, _ = model(fluid, is_sparse, fluid.ParamAttr(learning_rate=0.5))
        eval(text, {**vars(fluid.optimizer), **vars(fluid.clip), "fluid": fluid}).minimize(loss)
        return [loss]

    return build


SCHEDULES = [
    "piecewise_decay([2, 3, 5], [0.4, 0.3, 0.2, 0.1])",
    "exponential_decay(0.1, 3, 0.5)",
    "exponential_decay(0.1, 3, 0.5, staircase=True)",
    "natural_exp_decay(0.1, 2, 0.5)",
    "inverse_time_decay(0.1, 2, 0.5, staircase=True)",
    "polynomial_decay(0.1, 4, 0.01, power=2.0)",
    "polynomial_decay(0.1, 2, 0.01, cycle=True)",
    "noam_decay(16, 3, 0.5)",
    "cosine_decay(0.1, 2, 5)",
    "linear_lr_warmup(0.1, 3, 0.01, 0.2)",
    "linear_lr_warmup(piecewise_decay([5], [0.2, 0.1]), 3, 0.0, 0.2)",
    "linear_lr_warmup(noam_decay(16, 3), 3, 0.0, 0.2)",
    "0.1 / (1 + learning_rate_scheduler._decay_step_counter())",
]
DENSE_ONLY = [
    "Adamax(0.05, 0.8, 0.9, 0.01)",
    "DecayedAdagrad(0.05, 0.8, 0.01, name='named')",
    "Dpsgd(0.1, 0.3, 2.0, 0.0)",
    "Adam(0.05, fluid.layers.polynomial_decay(0.8, 4, 0.5), fluid.layers.fill_constant([1], 'float32', 0.9))",
]
SPARSE_TOO = [
    "RMSProp(0.01)",
    "RMSPropOptimizer(0.01, 0.8, 0.01, 0.5, centered=True)",
    "Lamb(0.05, 0.1, 0.8, 0.9, exclude_from_weight_decay_fn=lambda param: '.b_' in param.name)",
    "SGD(0.2, grad_clip=GradientClipByValue(0.05, -0.02))",
    "SGD(0.2, grad_clip=GradientClipByNorm(0.05, need_clip=lambda param: param.name != 'fc_0.w_0'))",
    "Momentum(0.2, 0.5, grad_clip=GradientClipByGlobalNorm(0.5), regularization=fluid.regularizer.L2Decay(0.1))",
    "Adagrad(0.2, grad_clip=GradientClipByGlobalNorm(0.1, need_clip=lambda param: param.name != 'fc_0.w_0'))",
    "fluid.contrib.extend_with_decoupled_weight_decay(Momentum)(0.1, lambda name: 'w' in name,"
    " learning_rate=0.1, momentum=0.5)",
    "LookaheadOptimizer(Momentum(0.2, 0.5), 0.3, 3)",
]
CASES.update({text: _scheduled(text) for text in SCHEDULES})
CASES.update({text: _optimized(text, False) for text in DENSE_ONLY + SPARSE_TOO})
CASES.update({f"sparse {text}": _optimized(text, True) for text in SPARSE_TOO})


@case
def clip_set_beforehand(fluid):
    loss, _ = model(fluid, is_sparse=True)
    fluid.clip.set_gradient_clip(fluid.clip.GradientClipByGlobalNorm(0.3))
    fluid.optimizer.SGD(0.2).minimize(loss)
    return [loss]


@case
def error_clip(fluid):
    loss, hidden = model(fluid)
    hidden._set_error_clip(fluid.clip.ErrorClipByValue(0.02, -0.01))
    fluid.optimizer.SGD(0.2).minimize(loss + fluid.layers.mean(hidden))
    return [hidden.name + "@GRAD"]


@case
def own_optimizer(fluid):
    class Heavy(fluid.optimizer.Optimizer):
        def _create_accumulators(self, block, parameters):
            for param in parameters:
                self._add_accumulator("speed", param, fill_value=0.1)

        def _append_optimize_op(self, block, param_and_grad):
            param, grad = param_and_grad
            speed, rate = self._get_accumulator("speed", param), self._create_param_lr(param_and_grad)
            inputs = {"Param": param, "Grad": grad, "Velocity": speed, "LearningRate": rate}
            outputs = {"ParamOut": param, "VelocityOut": speed}
            return block.append_op(type="momentum", inputs=inputs, outputs=outputs, attrs={"mu": 0.5})

    loss, _ = model(fluid)
    Heavy(0.1).minimize(loss)
    return [loss]


def _with_average(fluid, make):
    loss, _ = model(fluid, bias=fluid.ParamAttr(do_model_average=False))
    fluid.optimizer.SGD(0.2).minimize(loss)
    fluid.default_main_program().average = make()
    return [loss]


@case
def model_average(fluid):
    return _with_average(fluid, lambda: fluid.optimizer.ModelAverage(0.5, 2, 3))


@case
def moving_average(fluid):
    fetches = _with_average(fluid, lambda: fluid.optimizer.ExponentialMovingAverage(0.8, name="slow_"))
    fluid.default_main_program().average.update()
    return fetches


@case
def scheduled_moving_average(fluid):
    steps = fluid.layers.learning_rate_scheduler._decay_step_counter()
    fetches = _with_average(fluid, lambda: fluid.optimizer.ExponentialMovingAverage(0.3, steps))
    fluid.default_main_program().average.update()
    return fetches


@case
def recompute(fluid):
    loss, hidden = model(fluid)
    optimizer = fluid.optimizer.RecomputeOptimizer(fluid.optimizer.Momentum(0.1, 0.5))
    optimizer._set_checkpoints([hidden])
    optimizer.minimize(loss)
    return [loss]


@case
def gradients_of_inputs(fluid):
    layers = fluid.layers
    x, weights, unused = (fluid.data(name, [None, 3]) for name in ("x", "weights", "unused"))
    x.stop_gradient = unused.stop_gradient = False
    hidden = layers.fc(x, 3, act="tanh")
    first, second = layers.square(hidden), layers.exp(hidden) * x
    weighted, nothing = fluid.gradients([first, second], [x, unused], [weights, None])
    assert nothing is None
    return [weighted, fluid.backward.calc_gradient(first, hidden)]


@case
def gradient_penalty(fluid):
    layers = fluid.layers
    image = fluid.data("image", [None, 2, 4, 4])
    image.stop_gradient = False
    hidden = layers.leaky_relu(layers.conv2d(image, 3, 3, padding=1), 0.2)
    hidden = layers.relu(layers.conv2d(hidden, 2, 2, stride=2))
    score = layers.fc(layers.square(hidden), 1)
    [slope] = fluid.gradients(score, image)
    norm = layers.sqrt(layers.reduce_sum(layers.square(slope), [1, 2, 3]) + 1e-6)
    penalty = layers.reduce_mean(layers.square(norm - 1))
    fluid.optimizer.SGD(0.02).minimize(penalty + layers.reduce_mean(score))
    return [slope, penalty]


def _stored(fluid, variables):
    return {var.name: np.array(fluid.global_scope().find_var(var.name).get_tensor()) for var in variables}


def outcome(fluid, build):
    """The fetches of every step; then each persistable variable; and the parameters while any average is applied."""
    with fresh(fluid), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fetches, main = build(fluid), fluid.default_main_program()
        executor, persistables = fluid.Executor(fluid.CPUPlace()), [v for v in main.list_vars() if v.persistable]
        executor.run(fluid.default_startup_program())
        for param in main.all_parameters():
            for name in filter(main.global_block().has_var, (param.name, param.name + "@SLOW")):
                fluid.global_scope().var(name).get_tensor().set(values_for(param) - 0.5, fluid.CPUPlace())
        feed = {var.name: values_for(var) for var in main.list_vars() if var.is_data}
        steps = [executor.run(main, feed, fetches) for _ in range(STEPS)]
        values = {f"fetch {number}": np.array(each) for number, each in enumerate(zip(*steps))}
        values.update(_stored(fluid, persistables))
        if hasattr(main, "average"):
            with main.average.apply(executor):
                values.update({f"average {name}": each for name, each in _stored(fluid, main.all_parameters()).items()})
            values.update({f"restored {name}": each for name, each in _stored(fluid, main.all_parameters()).items()})
    return values


def clones_for_testing(fluid, build):
    """The operators of a clone for testing, made of the program that trains, and of one with only the schedule."""
    with fresh(fluid):
        build(fluid)
        trained = fluid.default_main_program().clone(for_test=True)
    with fresh(fluid):
        fluid.layers.piecewise_decay([1], [0.2, 0.1])
        untrained = fluid.default_main_program().clone(for_test=True)
    return [[op.type for op in program.global_block().ops] for program in (trained, untrained)]


if __name__ == "__main__":
    from paddle import fluid as original

    arrays = {f"{name}|{key}": each for name, build in CASES.items() for key, each in outcome(original, build).items()}
    np.savez_compressed(str(RECORDED / "training.npz"), **arrays)
    lines = [f"{json.dumps(text)}: {json.dumps(clones_for_testing(original, CASES[text]))}" for text in SCHEDULES]
    (RECORDED / "training.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
