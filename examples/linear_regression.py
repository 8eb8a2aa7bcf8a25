"""A first Fluid program, as it was written in 2019: fit a line to five points.

headrace run examples/linear_regression.py
"""

import matplotlib.pyplot as plt
import numpy as np
import paddle.fluid as fluid

x_train = np.array([[0.5], [0.6], [0.8], [1.1], [1.4]]).astype("float32")
y_train = np.array([[5.0], [5.5], [6.0], [6.8], [6.8]]).astype("float32")

# Define the network
x = fluid.layers.data(name="x", shape=[1], dtype="float32")
y = fluid.layers.data(name="y", shape=[1], dtype="float32")
y_predict = fluid.layers.fc(input=x, size=1, act=None)
cost = fluid.layers.square_error_cost(input=y_predict, label=y)
avg_cost = fluid.layers.mean(cost)
fluid.optimizer.SGD(learning_rate=0.01).minimize(avg_cost)

# Train
exe = fluid.Executor(fluid.CPUPlace())
exe.run(fluid.default_startup_program())
losses = []
for step in range(200):
    outs = exe.run(feed={"x": x_train, "y": y_train}, fetch_list=[y_predict.name, avg_cost.name])
    loss = outs[1]
    losses.append(float(loss))
    if step % 20 == 0:
        print("step %d, loss %f" % (step, loss))

# Predict. This is still the training program, so it wants some y
x_test = np.linspace(0.4, 1.5, 10).reshape(10, 1).astype("float32")
y_dummy = np.zeros((10, 1)).astype("float32")
y_test = exe.run(feed={"x": x_test, "y": y_dummy}, fetch_list=[y_predict.name])[0]
for i in range(10):
    print("x = %.2f, y = %f" % (x_test[i], y_test[i]))

# Plot
plt.figure(figsize=(9, 4))
plt.subplot(1, 2, 1, title="Training loss", xlabel="step", ylabel="mean squared error")
plt.plot(losses)
plt.subplot(1, 2, 2, title="Fitted line", xlabel="x", ylabel="y")
plt.plot(x_test, y_test, label="prediction")
plt.plot(x_train, y_train, "o", label="training data")
plt.legend()
plt.tight_layout()
plt.savefig("linear_regression.png")
plt.show()
