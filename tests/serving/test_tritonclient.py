"""The stock client, over both protocols."""

import queue

import grpc
import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from serving.models import TABLE, server, until
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

X = np.array([[1, 2]], "float32")
IDS, OFFSETS = np.array([[1], [2], [5]]), np.array([0, 2, 2, 3])


class Stock:
    def __init__(self, protocol, running):
        self.library, self.is_grpc = getattr(tritonclient, protocol), protocol == "grpc"
        self.client = self.library.InferenceServerClient(getattr(running, protocol))
        self.as_dict = {"as_json": True} if self.is_grpc else {}

    def inputs(self, tensors, **options):
        inputs = [self.library.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)) for name, x in tensors.items()]
        return [each.set_data_from_numpy(x, **options) for each, x in zip(inputs, tensors.values())]

    def outputs(self, model):
        return [each["name"] for each in self.client.get_model_metadata(model, **self.as_dict)["outputs"]]


@pytest.fixture(params=["http", "grpc"])
def stock(request, client):
    stock = Stock(request.param, client)
    yield stock
    stock.client.close()


def test_health_and_descriptions(stock):
    client = stock.client
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("double") and client.is_model_ready("double", "3")
    assert not client.is_model_ready("double", "2") and not client.is_model_ready("other")
    assert "binary_tensor_data" in client.get_server_metadata(**stock.as_dict)["extensions"]
    metadata = client.get_model_metadata("words", **stock.as_dict)
    assert (metadata["name"], metadata["versions"]) == ("words", ["1"])
    inputs = [(x["name"], x["datatype"], list(map(int, x["shape"]))) for x in metadata["inputs"]]
    assert inputs == [("ids", "INT64", [-1, 1]), ("ids.offsets", "INT64", [-1])]
    config = client.get_model_config("words", **stock.as_dict)
    config = config.get("config", config)
    assert [(x["data_type"], x.get("optional", False)) for x in config["input"]] == [
        ("TYPE_INT64", False),
        ("TYPE_INT64", True),
    ]
    assert "dynamic_batching" in config
    index = client.get_model_repository_index(**stock.as_dict)
    assert {"name": "double", "version": "3", "state": "READY"} in (index["models"] if stock.is_grpc else index)


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_inference(stock, compression):
    names = ["compression"] if stock.is_grpc else ["request_compression", "response_compression"]
    options = {f"{name}_algorithm": compression for name in names}
    result = stock.client.infer("double", stock.inputs({"x": X}), "3", request_id="é", priority=1, **options)
    np.testing.assert_array_equal(result.as_numpy(*stock.outputs("double")), 2 * X, strict=True)
    response = result.get_response(**stock.as_dict)
    assert (response["id"], response["model_name"], response["model_version"]) == ("é", "double", "3")


def test_sequences_are_rows_and_offsets(stock):
    sums, rows, offsets = stock.outputs("words")
    assert offsets == f"{rows}.offsets"
    result = stock.client.infer("words", stock.inputs({"ids": IDS, "ids.offsets": OFFSETS}))
    assert result.as_numpy(sums).tolist() == [[6, 8], [0, 0], [10, 11]]
    assert result.as_numpy(rows).tolist() == TABLE[[1, 2, 5]].tolist()
    assert result.as_numpy(offsets).tolist() == [0, 2, 2, 3]
    result = stock.client.infer("words", stock.inputs({"ids": IDS}), outputs=[stock.library.InferRequestedOutput(sums)])
    assert result.as_numpy(sums).tolist() == [[16, 19]] and result.as_numpy(rows) is None


def test_nested_sequences_have_offsets_of_offsets(stock):
    inputs = {"ids": IDS, "ids.offsets": OFFSETS}
    for given, outer in (({}, [0, 3]), ({"ids.offsets.offsets": np.array([0, 1, 3])}, [0, 1, 3])):
        result = stock.client.infer("段落", stock.inputs(inputs | given))
        assert [result.as_numpy(name).tolist() for name in stock.outputs("段落")[-2:]] == [outer, OFFSETS.tolist()]


def test_asynchronous_inference(stock):
    requests = [stock.inputs({"x": X * number}) for number in range(8)]
    if stock.is_grpc:
        boxes = [queue.Queue() for _ in requests]
        for inputs, box in zip(requests, boxes):
            stock.client.async_infer("double", inputs, lambda result, error, box=box: box.put(result or error))
        results = [box.get(timeout=60) for box in boxes]
    else:
        results = [each.get_result() for each in [stock.client.async_infer("double", x) for x in requests]]
    [name] = stock.outputs("double")
    assert [result.as_numpy(name)[0, 0] for result in results] == list(range(0, 16, 2))


def test_json_and_binary_mix(client):
    stock = Stock("http", client)
    tensors = {"flag": np.array([True, False]), "byte": np.array([0, 255], "uint8")}
    others = {"count": np.array([-1, 2**31 - 1], "int32"), "wide": np.array([np.nan, -np.inf])}
    names = stock.outputs("types")
    for is_binary in (False, True):
        inputs = stock.inputs(tensors, binary_data=is_binary) + stock.inputs(others, binary_data=not is_binary)
        outputs = [tritonclient.http.InferRequestedOutput(x, at % 2 == is_binary) for at, x in enumerate(names)]
        result = stock.client.infer("types", inputs, outputs=outputs)
        for at, (name, given) in enumerate(zip(names, (tensors | others).values())):
            assert ("data" in result.get_output(name)) == (at % 2 != is_binary)
            np.testing.assert_array_equal(result.as_numpy(name), given.astype(float))


def test_a_stream_is_answered_in_order_and_outlives_an_error(client):
    stock, box = Stock("grpc", client), queue.Queue()
    stock.client.start_stream(lambda result, error: box.put(result or error))
    for number in (1, 9, 2):
        stock.client.async_stream_infer("words", stock.inputs({"ids": np.array([[number]])}))
    first, error, last = (box.get(timeout=60) for _ in range(3))
    assert [each.as_numpy(stock.outputs("words")[0]).tolist() for each in (first, last)] == [[[2, 3]], [[4, 5]]]
    assert "the id 9" in str(error)
    stock.client.close()


def test_errors_name_their_cause(stock):
    for model, tensors, message, statuses in [
        ("other", {"x": X}, "there is no model 'other'", ("404", "NOT_FOUND")),
        ("double", {"x": X.T.copy()}, r"shape \[-1, 2\], got \[2, 1\]", ("400", "INVALID_ARGUMENT")),
        ("words", {"ids": IDS + 1}, r"the id 6 at \[2.*outside \[0, 6\)", ("400", "INVALID_ARGUMENT")),
        ("double", {"x": np.zeros((1 << 17, 2), "float32")}, "1048576", ("413", "RESOURCE_EXHAUSTED")),
    ]:
        with pytest.raises(InferenceServerException, match=message) as raised:
            stock.client.infer(model, stock.inputs(tensors))
        assert raised.value.status().endswith(statuses[stock.is_grpc])
        assert "private" not in str(raised.value)


def test_what_is_lacking_is_unimplemented(stock):
    client, top = stock.client, stock.library.InferRequestedOutput(*stock.outputs("double"), class_count=1)
    for call in (
        client.get_inference_statistics,
        lambda: client.get_inference_statistics("double"),
        client.get_system_shared_memory_status,
        client.get_trace_settings,
        client.get_log_settings,
        lambda: client.load_model("double"),
        lambda: client.infer("double", stock.inputs({"x": X}), outputs=[top]),
        lambda: client.infer("double", stock.inputs({"x": X}), sequence_id=7),
    ):
        with pytest.raises(InferenceServerException, match="is unimplemented") as raised:
            call()
        assert raised.value.status() in ("501", "StatusCode.UNIMPLEMENTED")


def test_typed_contents(client):
    def infer(raw=(), **changes):
        request = service_pb2.ModelInferRequest(model_name="types", raw_input_contents=raw)
        fields = {"flag": ("BOOL", "bool", [True]), "byte": ("UINT8", "uint", [255]), "count": ("INT32", "int", [-3])}
        for name, (datatype, field, values) in (fields | {"wide": ("FP64", "fp64", [0.1])} | changes).items():
            request.inputs.add(name=name, datatype=datatype, shape=[1], contents={f"{field}_contents": values})
        return service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)

    with grpc.insecure_channel(client.grpc) as channel:
        assert np.frombuffer(b"".join(infer().raw_output_contents)).tolist() == [1, 255, -3, 0.1]
        for call, message in [
            (lambda: infer(byte=("UINT8", "uint", [256])), "do not fit in UINT8"),
            (lambda: infer(count=("INT32", "int64", [1])), "has 0 elements in int_contents"),
            (lambda: infer([b"\1"]), "4 inputs, but 1 raw_input_contents"),
            (lambda: infer([b"\1"] * 4), "both contents and raw"),
            (lambda: channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")(b"\xff"), "not a valid proto"),
        ]:
            with pytest.raises(grpc.RpcError, match=message) as raised:
                call()
            assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"


def test_grpc_limits_what_is_decompressed(client):
    stock = Stock("grpc", client)
    with pytest.raises(InferenceServerException, match="RESOURCE_EXHAUSTED"):
        stock.client.infer("double", stock.inputs({"x": np.zeros((1 << 18, 2), "f")}), compression_algorithm="gzip")


def test_a_token_guards_all_but_health(models):
    with server(models, "double", grpc_port=0, token="open sesame") as running:
        assert running.send("/metrics")[0] == 401
        for stock in (Stock("http", running), Stock("grpc", running)):
            client, inputs = stock.client, stock.inputs({"x": X})
            assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("double")
            for call in (client.get_server_metadata, lambda **x: client.infer("double", inputs, **x)):  # noqa: B023
                assert call(headers={"authorization": "Bearer open sesame"})
                for headers in ({}, {"authorization": "Bearer open"}, {"authorization": "Basic open sesame"}):
                    with pytest.raises(InferenceServerException, match="needs the server's token") as raised:
                        call(headers=headers)
                    assert raised.value.status() in ("401", "StatusCode.UNAUTHENTICATED")


def test_a_call_that_sends_nothing_is_dropped(models):
    never = queue.Queue()
    with (
        server(models, "double", grpc_port=0, client_seconds=0.3) as running,
        grpc.insecure_channel(running.grpc) as to,
    ):
        with pytest.raises(grpc.RpcError, match=r"took over 0\.3 s"):
            to.stream_unary("/inference.GRPCInferenceService/ModelInfer")(iter(never.get, None))
        never.put(None)


def test_stopping_answers_what_is_queued_and_ends_a_stream(models):
    calls, streamed = queue.Queue(), queue.Queue()
    with server(models, "double", grpc_port=0, grace_seconds=600) as running:
        stock, batcher = Stock("grpc", running), running.repository.models["double"].batcher
        stock.client.start_stream(lambda result, error: streamed.put(result or error))
        (pause := batcher.paused(0.5)).__enter__()
        stock.client.async_stream_infer("double", stock.inputs({"x": X}))
        stock.client.async_infer("double", stock.inputs({"x": X}), lambda result, error: calls.put(result or error))
        until(lambda: sum(running.metric(x, model="double") for x in ("queued_requests", "batch_size_sum")) == 2)
    for box in (calls, streamed):
        assert box.get(timeout=60).as_numpy("save_infer_model/scale_0.tmp_0").tolist() == [[2, 4]]
    assert "the server is stopping" in str(streamed.get(timeout=60))
    pause.__exit__(None, None, None)
