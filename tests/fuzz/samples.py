"""Sound files to start from. Each function takes a generator, and gives a folder as a dict."""

import gzip
import io
import json
import pickle
import tempfile
import warnings
from dataclasses import replace
from functools import cache, wraps
from pathlib import Path

import numpy as np
import onnx_models
from deploying import nets
from deploying.running import export
from fluid import nested_programs
from fluid.programs import fresh
from fuzz.folders import files_in
from onnx.backend.test.case.node import collect_testcases
from ops.cases import FORWARD, Case, declarations
from ops.structure import is_part, joined

from headrace import caffe, fluid, theano
from headrace.distributed import messages
from headrace.distributed.values import Rows
from headrace.fluid import layers
from headrace.program import pruning, wire
from headrace.program.caffe.blobs import encode_blob
from headrace.program.desc import BlockDesc, ProgramDesc, VarDesc
from headrace.serving.messages import MESSAGES
from headrace.theano.misc import pkl_utils

TESTS = Path(__file__).parents[1]
FEEDS = ".feeds"
"""A pickle of what to feed a model, by name."""

CAFFE_NET = """
input: "x" input_shape { dim: 2 dim: 1 dim: 3 dim: 3 }
layer { name: "conv" type: "Convolution" bottom: "x" top: "a" convolution_param { num_output: 2 kernel_size: 2 } }
layer { name: "norm" type: "BatchNorm" bottom: "a" top: "b" }
layer { name: "dense" type: "InnerProduct" bottom: "b" top: "c" inner_product_param { num_output: 2 } loss_weight: 1 }
"""


def stored(*folders):
    """Makes a sample of each of those folders of the tests."""
    return lambda random: files_in(TESTS / random.choice(folders))


def written(write):
    """Turns what fills a folder into what gives those files. It runs once."""

    @cache
    @wraps(write)
    def files(*arguments):
        with tempfile.TemporaryDirectory() as folder, fresh(fluid):
            write(Path(folder), *arguments)
            return files_in(Path(folder))

    return files


@written
def saved_model(folder, build):
    outputs = build(fluid)
    feeds = [var.name for var in fluid.default_main_program().list_vars() if var.is_data]
    fluid.io.save_inference_model(str(folder), feeds, outputs, nested_programs.initialize(fluid))


def _tagger(fluid):
    rows = layers.embedding(fluid.data("words", [None, 1], "int64", 1), [9, 6])
    return layers.sequence_pool(layers.dynamic_gru(rows, 2), "max")


def _quantized(fluid):
    out = layers.fc(fluid.data("x", [None, 3]), 2)
    fluid.contrib.QuantizeTranspiler(activation_quantize_type="range_abs_max").training_transpile()
    return out


def _with_table(fluid):
    ids = fluid.data("ids", [None], "int64")
    return fluid.embedding(ids, [9, 2], True, True, param_attr="w")


def fluid_model(random):
    if random.random() < 0.25:
        return random.choice([stored("fluid/recorded/saved/split"), table_model])(random)
    return saved_model(random.choice([*nested_programs.PROGRAMS, _tagger, _quantized]))


@written
def _training_model(folder, build):
    outputs, program = build(fluid), fluid.default_main_program()
    fluid.optimizer.SGD(0.1).minimize(loss := layers.mean(outputs[0]))
    fluid.io.save_persistables(nested_programs.initialize(fluid), str(folder))
    feeds, block = [var.name for var in program.list_vars() if var.is_data], program._desc.blocks[0]
    block.ops = pruning.between_ends(feeds, block.ops, [loss.name])
    (folder / "__model__").write_bytes(wire.serialize(program._desc))


def training_model(random):
    """With the gradients of its loops and branches."""
    builds = [nested_programs.static_rnn, nested_programs.dynamic_rnn, nested_programs.loop_with_arrays]
    return _training_model(random.choice([*builds, nested_programs.everything]))


@written
def _table_model(folder):
    with fresh(fluid):
        out = _with_table(fluid)
        (executor := fluid.Executor()).run(fluid.default_startup_program())
        fluid.io.save_inference_model(str(folder), ["ids"], out, executor)


def table_model(random):
    table = {f"w/{name}": data for name, data in files_in(TESTS / "tables/version_1").items()}
    return {"__model__": _table_model()["__model__"]} | table


def one_operator(random):
    """A model of one of the samples that stand beside the operators."""
    while True:
        operator = random.choice([each for each in FORWARD if each.samples])
        case = Case(operator, random.choice(operator.samples))
        if case.results and not any(name.endswith(":rows") for name in case.feeds):
            break
    feeds = {name: joined(name, case.feeds) for name in case.feeds if not is_part(name)}
    variables = {name: VarDesc(name) for name in case.op.output_names()} | declarations(case.feeds, symbolic=True)
    op = replace(case.op, attrs=operator.default_attributes() | case.op.attrs)
    block = BlockDesc(vars=variables, ops=pruning.between_ends(feeds, [op], case.results))
    return {"__model__": wire.serialize(ProgramDesc([block])), FEEDS: pickle.dumps(feeds)}


@written
def _onnx_model(folder, write):
    write(folder)


def onnx_model(random):
    return _onnx_model(random.choice([onnx_models.convolutional, onnx_models.encoder]))


@cache
def _node_tests():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases() if "expanded" not in case.name]


def one_node(random):
    """One of ONNX's own tests, with its short lists of integers as constants, as real models have them."""
    case = random.choice(_node_tests())
    model, feeds = type(case.model).FromString(case.model.SerializeToString()), {}
    for at, (declared, value) in enumerate(zip(model.graph.input, case.data_sets[0][0])):
        if isinstance(value, np.ndarray) and at and value.ndim <= 1 and value.dtype.kind in "ib":
            model.graph.initializer.append(onnx_models.numpy_helper.from_array(value, declared.name))
        elif isinstance(value, np.ndarray | np.generic):
            feeds[declared.name] = np.asarray(value)
    return {"model.onnx": model.SerializeToString(), FEEDS: pickle.dumps(feeds)}


def caffe_solver(folder, snapshot_format="BINARYPROTO"):
    settings = f'base_lr: 0.1 lr_policy: "step" stepsize: 2 gamma: 0.5 snapshot_format: {snapshot_format}'
    (folder / ".solver").write_text(f'net: "{folder}/net.prototxt" snapshot_prefix: "{folder}/s" {settings}')
    return caffe.SGDSolver(str(folder / ".solver"))


@written
def _snapshot(folder, snapshot_format):
    (folder / "net.prototxt").write_text(CAFFE_NET)
    caffe_solver(folder, snapshot_format).snapshot()


def caffe_snapshot(snapshot_format):
    return lambda random: _snapshot(snapshot_format)


def mean_image(random):
    return {"mean.binaryproto": encode_blob(np.ones((1, 2, 2, 2), "float32"))}


def calibration_data(random):
    save, name = random.choice([(np.save, "x.npy"), (lambda file, x: np.savez_compressed(file, x=x), "data.npz")])
    save(file := io.BytesIO(), np.ones((3, 2), "float32"))
    return {name: file.getvalue()}


def theano_archive(random):
    pkl_utils.dump([theano.shared(np.ones((2, 3)), "W"), theano.shared(0.5)], file := io.BytesIO())
    return {"model.zip": file.getvalue()}


def server_message(random):
    values = {"dense": np.ones((2, 3), "float32"), "sparse": Rows(np.arange(2), np.ones((2, 3)))}
    return {"message": messages.encode(messages.Message({"kind": "push", "trainer": 0, "with": [1]}, values))}


_IDS, _OFFSETS = np.array([[1], [5], [0]]), np.array([0, 2, 3])
_TENSORS = {"ids": _IDS, "ids.offsets": _OFFSETS}


def http_request(random):
    """The body is the JSON, which may be compressed, and then any tensors."""
    inputs = [{"name": name, "datatype": "INT64", "shape": x.shape} for name, x in _TENSORS.items()]
    parameters = {"timeout": 10**8, "binary_data_output": False}
    outputs = [{"name": "save_infer_model/scale_0.tmp_0", "parameters": {"binary_data": True}}]
    form, files = random.choice(["json", "json", "binary", "binary", "gzip"]), {}
    for each, array in zip(inputs, _TENSORS.values()):
        each |= {"parameters": {"binary_data_size": array.nbytes}} if form == "binary" else {"data": array.tolist()}
    text = json.dumps({"id": "1", "inputs": inputs, "outputs": outputs, "parameters": parameters}).encode()
    if form == "binary":
        files["tensors"] = b"".join(array.tobytes() for array in _TENSORS.values())
    return files | ({"body.gz": gzip.compress(text, mtime=0)} if form == "gzip" else {"body.json": text})


def grpc_request(random):
    timeout, is_raw = {"key": "timeout", "value": {"int64_param": 10**8}}, random.random() < 0.5
    message = MESSAGES["Infer"](model_name="words", model_version="1", id=b"1", parameters=[timeout])
    message.outputs.add(name="save_infer_model/scale_0.tmp_0")
    for name, array in _TENSORS.items():
        contents = None if is_raw else {"int64_contents": array.ravel()}
        message.inputs.add(name=name, datatype="INT64", shape=array.shape, contents=contents)
        message.raw_input_contents.extend([array.tobytes()] * is_raw)
    return {"request": message.SerializeToString()}


@written
def exported_files(folder):
    export(nets.saved(folder / "model", nets.dense), folder / "library")


def exported_weights(random):
    return {"net.weights": exported_files()["library/net.weights"]}
