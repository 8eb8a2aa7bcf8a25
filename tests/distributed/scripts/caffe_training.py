"""Ways in which scripts use Caffe's solvers. Each runs alone too, which gives the expected values."""

import multiprocessing
import os
import sys
from json import dumps

import caffe
import numpy as np


class Doubling(caffe.Layer):
    """With a weight that each process draws for itself."""

    def setup(self, bottom, top):
        self.blobs.add_blob(1)
        self.blobs[0].data[...] = 2 + caffe.solver_rank()

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        top[0].data[...] = bottom[0].data * self.blobs[0].data

    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] = top[0].diff * self.blobs[0].data
        self.blobs[0].diff[...] += np.vdot(top[0].diff, bottom[0].data)


def report(solver, part="data"):
    blobs = [getattr(blob, part).ravel() for blobs in solver.net.params.values() for blob in blobs]
    os.write(1, f"REPORT {dumps([solver.iter, *np.concatenate(blobs).tolist()])}\n".encode())


def stepping(*paths):
    for path in paths:
        solver = caffe.get_solver(path)
        solver.step(4)
        report(solver)


def meddling(path):
    solver = caffe.SGDSolver(path)
    if caffe.solver_rank() == 0:  # which alone is not fused
        solver.add_callback(lambda: None, lambda: None)
    solver.step(3)
    solver.net.params["innerproduct2"][0].data[::2] = 0
    solver.param.base_lr = 0.2
    solver.step(2)
    report(solver)
    solver.net.clear_param_diffs()
    solver.net.forward()
    solver.net.backward()
    solver.apply_update()
    report(solver)


def changing_momentum(path):
    solver = caffe.get_solver(path)
    solver.param.momentum = 0.5
    solver.step(1)


def first_batches(path):
    solver = caffe.get_solver(path)
    solver.net.forward()
    print("REPORT", dumps([solver.net.blobs[name].data.ravel().tolist() for name in ("x", "dropped")]))


def with_nccl(path):
    uid = caffe.NCCL.new_uid()
    processes = [multiprocessing.Process(target=_one_of_two, args=(path, uid, rank), daemon=True) for rank in (0, 1)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0]


def _one_of_two(path, uid, rank):
    caffe.set_solver_count(2)
    caffe.set_solver_rank(rank)
    caffe.set_multiprocess(True)
    solver = caffe.SGDSolver(path)
    nccl = caffe.NCCL(solver, uid)
    nccl.bcast()
    solver.add_callback(nccl)
    solver.net.after_backward(nccl)
    solver.step(4)
    report(solver)


if __name__ == "__main__":
    caffe.init_log(1)
    globals()[sys.argv[1]](*sys.argv[2:])
