"""Ways of joining a job that need no transpiler in the script."""

import json
import os
import sys

import numpy as np
import paddle.fluid as fluid
from paddle.fluid.layers import collective

own, layers = int(os.getenv("PADDLE_TRAINER_ID", "0")), fluid.layers
points = np.array([[own + 1]], "float32")


def model():
    first = fluid.ParamAttr("w", fluid.initializer.Constant(5 if own and sys.argv[1] != "trainer" else 0))
    return layers.mean(layers.fc(fluid.data("x", [None, 1]), 1, param_attr=first, bias_attr=False))


def weight(scope):
    return np.array(scope.find_var("w").get_tensor()).item()


def parallel_executor():
    fluid.optimizer.SGD(1.0).minimize(loss := model())
    fluid.Executor().run(fluid.default_startup_program())
    strategy = fluid.BuildStrategy()
    strategy.gradient_scale_strategy = getattr(fluid.BuildStrategy.GradientScaleStrategy, sys.argv[2])
    fluid.ParallelExecutor(False, loss.name, build_strategy=strategy, num_trainers=2, trainer_id=own).run(
        [], {"x": points}
    )
    return weight(fluid.global_scope())


def trainer():
    made = fluid.contrib.Trainer(model, lambda: fluid.optimizer.SGD(1.0))
    made.train(1, lambda event: None, lambda: [[points]], ["x"])
    return weight(made.scope)


def collectives():
    x = fluid.data("x", [2, 1])
    x.stop_gradient = False
    gathered = collective._c_allgather(x, 2)
    [gradient] = fluid.gradients(layers.reduce_sum(layers.square(gathered)), x)
    others = [collective._c_allreduce(x, reduce_type="max"), collective._c_reducescatter(x, 2)]
    others += [collective._allreduce(x, reduce_type="prod"), collective._c_broadcast(x + 0, root=1)]
    results = fluid.Executor().run(
        feed={"x": points * np.float32([[1], [10]])}, fetch_list=[gathered, gradient, *others]
    )
    return [each.ravel().tolist() for each in results]


print("REPORT", json.dumps(globals()[sys.argv[1]]()))
