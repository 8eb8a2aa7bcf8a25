"""Small models, and a server for them in this process."""

import asyncio
import http.client
import json
import threading
import time
from contextlib import contextmanager

import numpy as np

from headrace import fluid
from headrace.fluid import layers
from headrace.serving.server import new_loop, serving
from headrace.serving.settings import Settings

TABLE = np.arange(12, dtype="float32").reshape(6, 2)


def given(values):
    return fluid.ParamAttr(initializer=fluid.initializer.NumpyArrayInitializer(np.asarray(values, "float32")))


@contextmanager
def new_program():
    with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.scope_guard(fluid.Scope()):  # noqa: SIM117
        with fluid.unique_name.guard():
            yield


def saved(folder, build, **files):
    with new_program():
        outputs = build()
        feeds = [var.name for var in fluid.default_main_program().global_block().vars.values() if var.is_data]
        (executor := fluid.Executor()).run(fluid.default_startup_program())
        fluid.io.save_inference_model(str(folder), feeds, outputs, executor, **files)
    return folder


def scaling(factor=2):
    return lambda: layers.fc(fluid.data("x", [None, 2]), 2, param_attr=given(factor * np.eye(2)))


def words(lod_level=1):
    rows = layers.embedding(fluid.data("ids", [None, 1], "int64", lod_level), [6, 2], param_attr=given(TABLE))
    return [layers.sequence_pool(rows, "sum"), rows]


def tensor(name, data, datatype="FP32"):
    return {"name": name, "datatype": datatype, "shape": list(np.shape(data)), "data": data}


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Client:
    def __init__(self, http, grpc=None, repository=None):
        self.http, self.grpc, self.repository = http, grpc, repository

    def send(self, path, body=None, headers=None, method=None):
        connection = http.client.HTTPConnection(self.http, timeout=60)
        try:
            body = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
            response = connection.getresponse()
            is_json = response.headers["Content-Type"] == "application/json"
            return response.status, (json.load(response) if is_json else response.read().decode())
        finally:
            connection.close()

    def infer(self, model, *inputs):
        return self.send(f"/v2/models/{model}/infer", {"inputs": inputs})

    def factor(self, model):
        """The version that answers, and what it multiplies by."""
        status, answer = self.infer(model, tensor("x", [[1, 1]]))
        assert status == 200, answer
        return answer["model_version"], answer["outputs"][0]["data"][0]

    def metric(self, name, **labels):
        return self.repository.metrics._registry.get_sample_value(f"headrace_{name}", labels) or 0

    @contextmanager
    def gathering(self, model, count):
        """The model waits until the block has queued so many requests."""
        with self.repository.models[model].batcher.paused(60):
            yield
            until(lambda: self.metric("queued_requests", model=model) == count)


@contextmanager
def server(path, name=None, **settings):
    """Unless it is told to poll, it looks for changes only at `repository.update`."""
    thread = threading.Thread(target=(loop := new_loop()).run_forever, daemon=True)
    thread.start()
    context = serving(
        [path], name, Settings(**{"port": 0, "poll_seconds": 0, "threads": 1, "grace_seconds": 0, **settings})
    )
    try:
        running = asyncio.run_coroutine_threadsafe(context.__aenter__(), loop).result()
        try:
            yield Client(running.http, running.grpc, running.repository)
        finally:
            asyncio.run_coroutine_threadsafe(context.__aexit__(None, None, None), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
