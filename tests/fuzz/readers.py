"""What a user does with the files in a folder. An AssertionError is a fault that is not an exception."""

import ctypes
import json
import math
import pickle
import tempfile
import traceback
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path

import grpc
import numpy as np
from deploying.running import Library
from fluid import checkpoints as training_job
from fluid.programs import fresh
from fuzz import samples
from fuzz.folders import write_files
from fuzz.limits import TooSlow
from recovery.runs import new_process, values
from serving import models as served

import headrace
from headrace import fluid, kvstore
from headrace.cli.checking import reports
from headrace.deploying.interface import Status
from headrace.distributed.messages import Refusal, decode
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.inference import Port
from headrace.inference.quantizing.data import DataFiles
from headrace.models.runs import Run
from headrace.program.caffe.blobs import read_blob
from headrace.serving.samples import Guess, made_up
from headrace.theano.misc import pkl_utils

_MOST_FED = 10**5

_lasting = ExitStack()
"""For what is kept until the process ends."""


class Declined(Exception):
    """A refusal that need not name a file, such as the status of a server or a library."""


@contextmanager
def _first_run():
    """Its error may blame what is fed. And a sound program may ask for any amount of work, though not to be traced."""
    try:
        yield
    except ProgramError as error:
        raise Declined(error) from None
    except (MemoryError, TooSlow) as error:
        calls = {(Path(frame.filename).name, frame.name) for frame in traceback.extract_tb(error.__traceback__)}
        if ("step.py", "run") not in calls or calls & {("trace.py", "trace"), ("native.py", "find")}:
            raise


@contextmanager
def _all_or_nothing(state):
    before = state()
    try:
        yield
    except ProgramError:
        assert state() == before, "a load that failed has changed the state"
        raise


def _feed(port):
    is_small = len(port.shape) < 9 and math.prod(max(size, 2) for size in port.shape) < _MOST_FED
    usable = port if is_small and 0 <= port.lod_level < 4 else port._replace(shape=(1,), lod_level=0)
    return made_up(usable, 2, Guess(2, False), np.random.default_rng(0))


def _call(model, folder, is_compiled=False):
    given = pickle.loads(path.read_bytes()) if (path := folder / samples.FEEDS).exists() else {}
    feeds = [given[port.name] if port.name in given else _feed(port) for port in model.inputs]
    with nullcontext() if is_compiled else interpreting(), _first_run():
        model(*feeds)


def model(folder):
    _call(headrace.load(folder), folder)


def compiled_model(folder):
    _call(headrace.load(folder), folder, is_compiled=True)


def fluid_model(folder):
    reports([folder / "__model__"])
    with fresh(fluid):
        program, _, _ = fluid.io.load_inference_model(str(folder), fluid.Executor())
        str(program.clone(for_test=True))
    model(folder)


@cache
def _started(build):
    with fresh(fluid), interpreting():
        build(fluid)
        fluid.Executor().run(fluid.default_startup_program())
        return fluid.default_main_program(), fluid.global_scope()


def fluid_checkpoint(folder):
    program, scope = _started(training_job.build)
    reports([folder / "job.pdopt"])
    with fluid.scope_guard(scope), _all_or_nothing(values):
        fluid.load(program, str(folder / "job"))
    with fresh(fluid), _first_run():
        fluid.set_program_state(program, fluid.load_program_state(str(folder / "job")))


def job_checkpoint(folder):
    with new_process(), interpreting():
        fluid.layers.create_global_var([2], 0, "float32", persistable=True, name="count")
        fluid.Executor().run(fluid.default_startup_program())
        checkpoints = fluid.Checkpoints(folder)
        with _all_or_nothing(values):
            checkpoints.restore()
        with _first_run():
            next(checkpoints.resume(["a", "b", "c"], epochs=2), None)
        checkpoints.save()


def caffe_snapshot(folder):
    def weights():
        return [blob.data.tobytes() for blobs in solver.net.params.values() for blob in blobs], solver.iter

    [state], [model] = folder.glob("*.solverstate*"), folder.glob("*.caffemodel*")
    with interpreting():
        solver = samples.caffe_solver(folder)
        solver.net.params["conv"][0].data[...] = 1
        with _all_or_nothing(weights):
            solver.restore(str(state))
        _call(headrace.load(folder / "net.prototxt", model), folder)


def mean_image(folder):
    read_blob(folder / "mean.binaryproto")


def optimizer_states(folder):
    store = kvstore.create()
    store.init(4, kvstore.nd.zeros(2))
    store.set_optimizer(kvstore.optimizer.SGD())
    store.load_optimizer_states(folder / "states_version_1.npz")
    with _first_run():
        store.pushpull(4, out := kvstore.nd.ones(2))
        out.asnumpy()


def run_folder(folder):
    run = Run(folder)
    with interpreting(), _first_run():
        list(run.predict(["red apple"]))


def calibration_data(folder):
    list(DataFiles([folder], [Port("x", np.dtype("float32"), (-1, 2), 0)]))


def theano_archive(folder):
    try:
        pkl_utils.load(folder / "model.zip")
    except TypeError as error:  # Theano's error for a value that does not suit its variable
        assert str(error).startswith(__file__), error
        raise Declined(error) from None


def server_message(folder):
    try:
        decode((folder / "message").read_bytes())
    except Refusal as error:
        raise Declined(error) from None


def _lasting_folder():
    return Path(_lasting.enter_context(tempfile.TemporaryDirectory()))


@cache
def _server():
    served.saved((root := _lasting_folder()) / "words/1", served.words)
    client = _lasting.enter_context(served.server(root, grpc_port=0))
    channel = _lasting.enter_context(grpc.insecure_channel(client.grpc, [("grpc.enable_http_proxy", 0)]))
    return client, channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")


def http_request(folder):
    [body], tensors = folder.glob("body.*"), folder / "tensors"
    data, headers = body.read_bytes(), {"Content-Encoding": "gzip"} if body.suffix == ".gz" else {}
    if tensors.exists():
        data, headers = data + tensors.read_bytes(), {"Inference-Header-Content-Length": str(len(data))}
    connection = served.http.client.HTTPConnection(_server()[0].http)
    connection.request("POST", "/v2/models/words/infer", data, headers)
    status, answer = (response := connection.getresponse()).status, response.read()
    connection.close()
    if status in (400, 404, 504):  # with a timeout of a microsecond, a request is rightly too late
        raise Declined(json.loads(answer)["error"])
    assert status == 200, (status, answer)


def grpc_request(folder):
    try:
        _server()[1]((folder / "request").read_bytes())
    except grpc.RpcError as error:
        assert error.code().name in ("INVALID_ARGUMENT", "NOT_FOUND", "DEADLINE_EXCEEDED"), error.details()
        raise Declined(error.details()) from None


@cache
def _library():
    write_files(folder := _lasting_folder(), samples.exported_files())
    return Library(folder / "library")


def exported_weights(folder):
    data, library = (folder / "net.weights").read_bytes(), _library()
    memory = np.zeros(len(data) + 64, np.uint8)
    (weights := memory[-memory.ctypes.data % 64 :][: len(data)])[:] = np.frombuffer(data, np.uint8)
    if (status := library.load(weights, ctypes.c_void_p())) != Status.OK:
        raise Declined(status.name)
    assert data == library.weights.tobytes(), "damaged weights were taken"
