"""Runs one job on the files in this folder, on Caffe, OpenCV or headrace. Each line of input asks for a timing."""

import sys
import time

import numpy as np


def train():
    import caffe

    solver = caffe.SGDSolver("solver.prototxt")
    solver.net.copy_from("net.caffemodel")
    solver.net.blobs["data"].data[...] = np.load("train.npy")
    solver.net.blobs["label"].data[...] = np.arange(solver.net.blobs["label"].count) % 10

    def run(steps):
        solver.step(steps)
        return solver.net.blobs[solver.net.outputs[0]].data

    return run


def forward():
    import caffe

    net, images = caffe.Net("deploy.prototxt", caffe.TEST, weights="net.caffemodel"), np.load("images.npy")
    return lambda _: net.forward(data=images)[net.outputs[0]]


def dnn():
    import cv2

    net, images = cv2.dnn.readNetFromCaffe("deploy.prototxt", "net.caffemodel"), np.load("images.npy")

    def run(_):
        net.setInput(images)
        return net.forward()

    return run


if __name__ == "__main__":
    run = globals()[sys.argv[1]]()
    for steps in map(int, sys.stdin):
        calls, start = 0, time.perf_counter()
        while time.perf_counter() < start + 0.5:
            result = run(steps)
            calls += 1
        elapsed = time.perf_counter() - start
        np.save(sys.argv[2], result)
        print(elapsed / calls / steps, flush=True)
