"""Counts what each task of a kernel does, by running its loops with a counter in place of their arithmetic."""

import ctypes
from dataclasses import replace

import numpy as np
from graphs import backend

from headrace.kernels.expressions import INT64, Buffer, Element, apply, walk
from headrace.kernels.statements import TASK, Assign, If, Kernel, Lanes, Let, Loop, assign, let
from headrace.sizes import Symbol, evaluate

OWNER = Symbol("owner")
COUNT = Element(Buffer("counts", INT64, 0), OWNER)


def counting(block):
    for statement in block:
        match statement:
            case Assign(_, values):
                yield assign(COUNT, apply("add", COUNT, len(walk(values))))
            case Lanes(symbol, start, _, body):
                yield Lanes(symbol, start, 1, list(counting(body)))
            case Loop():
                yield replace(statement, body=list(counting(statement.body)))
            case If(condition, body, otherwise):
                yield If(condition, list(counting(body)), list(counting(otherwise)))
            case Let():
                yield statement


def operations_by_task(kernel, sizes):
    counter, objects = Kernel("count", [let(OWNER, TASK), *counting(kernel.body)]), {}
    symbol = backend().compile(counter, objects)
    library = backend().load(objects)
    counts = np.zeros(evaluate(kernel.tasks, sizes), np.int64)
    arguments = np.array([counts.ctypes.data if each is COUNT.buffer else sizes[each] for each in counter.arguments])
    run = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)(library.addresses[symbol])
    for task in range(len(counts)):
        run(arguments.ctypes.data, task, None)
    return counts


def utilisation(counts, threads):
    """The share of the time that threads are busy, if each takes the next task as soon as it is free."""
    loads = np.zeros(threads)
    for count in counts:
        loads[loads.argmin()] += count
    return loads.mean() / loads.max()
