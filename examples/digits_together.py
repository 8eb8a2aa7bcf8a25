"""Train on scikit-learn's handwritten digits in several processes.

headrace launch --nproc 2 examples/digits_together.py
headrace launch --servers 2 --trainers 2 examples/digits_together.py
"""

import os
import sys

import numpy as np
from sklearn.datasets import load_digits

from headrace import fluid
from headrace.fluid import layers
from headrace.fluid.incubate.fleet import collective
from headrace.fluid.incubate.fleet.parameter_server import distribute_transpiler

EPOCHS, BATCH_SIZE = 15, 64

fleet = distribute_transpiler.fleet if "PADDLE_PSERVERS_IP_PORT_LIST" in os.environ else collective.fleet
fleet.init()

fluid.default_startup_program().random_seed = 1
image, label = fluid.data("image", [None, 64]), fluid.data("label", [None, 1], "int64")
scores = layers.fc(layers.fc(image, 256, act="relu"), 10)
loss, accuracy = layers.mean(layers.softmax_with_cross_entropy(scores, label)), layers.accuracy(scores, label)
test_program = fluid.default_main_program().clone(for_test=True)
fleet.distributed_optimizer(fluid.optimizer.Adam(0.005)).minimize(loss)

if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
    sys.exit()

pixels, labels = load_digits(return_X_y=True)
random = np.random.default_rng(1)  # the same in every worker, so that they agree on each batch
test_rows, train_rows = np.split(random.permutation(len(labels)), [len(labels) // 5])


def feed(rows):
    return {"image": (pixels[rows] / 16).astype("float32"), "label": labels[rows, None].astype("int64")}


executor = fluid.Executor(fluid.CPUPlace())
fleet.init_worker()
executor.run(fleet.startup_program)
for _ in range(EPOCHS):
    for batch in np.array_split(random.permutation(train_rows), len(train_rows) // BATCH_SIZE):
        executor.run(fleet.main_program, feed(batch[fleet.worker_index() :: fleet.worker_num()]))
if fleet.is_first_worker():
    [value] = executor.run(test_program, feed(test_rows), [accuracy])
    print(f"Accuracy on {len(test_rows)} held-out images: {value.item():.1%}")
fleet.stop_worker()
