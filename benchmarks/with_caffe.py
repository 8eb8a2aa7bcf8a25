"""Times one job on the files in this folder, and prints seconds and a result. Runs on Caffe, OpenCV and headrace."""

import sys
import time

import numpy as np


def median_seconds(run, seconds=2.0):
    run()
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def train(steps):
    import caffe

    solver = caffe.SGDSolver("solver.prototxt")
    solver.net.copy_from("net.caffemodel")
    solver.net.blobs["data"].data[...] = np.load("train.npy")
    solver.net.blobs["label"].data[...] = np.arange(solver.net.blobs["label"].count) % 10
    return median_seconds(lambda: solver.step(int(steps))) / int(steps), solver.net.blobs[solver.net.outputs[0]].data


def forward():
    import caffe

    net, images = caffe.Net("deploy.prototxt", caffe.TEST, weights="net.caffemodel"), np.load("images.npy")
    return median_seconds(lambda: net.forward(data=images)), net.blobs[net.outputs[0]].data


def dnn():
    import cv2

    net, images = cv2.dnn.readNetFromCaffe("deploy.prototxt", "net.caffemodel"), np.load("images.npy")

    def run():
        net.setInput(images)
        return net.forward()

    return median_seconds(run), run()


if __name__ == "__main__":
    elapsed, result = globals()[sys.argv[1]](*sys.argv[2:])
    np.save("result.npy", result)
    print(elapsed)
