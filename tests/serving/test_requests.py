"""Bad requests, batches, overload and slow clients."""

import gzip
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families
from serving.models import TABLE, server, tensor, until

from headrace.conversion import convert

INFER, LENGTH = "/v2/models/double/infer", "Inference-Header-Content-Length"
X = tensor("x", [[1, 2]])
GOOD = json.dumps({"inputs": [X]}).encode()


def ids(*numbers):
    return tensor("ids", list(numbers), "INT64")


def with_bytes(size, data, **changes):
    text = json.dumps({"inputs": [X | changes | {"parameters": {"binary_data_size": size}, "data": None}]})
    text = text.replace(', "data": null', "")
    return text.encode() + data, {LENGTH: len(text)}


def connected(client, data=b""):
    host, port = client.http.split(":")
    (connection := socket.create_connection((host, port), timeout=60)).sendall(data)
    return connection


def head(length, more=""):
    return f"POST {INFER} HTTP/1.1\r\nHost: test\r\n{more}Content-Length: {length}\r\n\r\n".encode()


def is_open(connection):
    try:
        return connection.send(b"\r\n")
    except ConnectionError:
        return False


BAD = [
    (b"", {}, 400, "not valid JSON"),
    (b"\xff{}", {}, 400, "not valid JSON"),
    (b"[" * 100_000, {}, 400, "not valid JSON"),
    (b"[" * 100_000 + b"NaN", {}, 400, "not valid JSON"),
    (b"[1]", {}, 400, "must be a JSON object"),
    ({}, {}, 400, "the input 'x' is missing"),
    ({"inputs": {}}, {}, 400, "inputs must be a list"),
    ({"inputs": [1]}, {}, 400, "inputs must be a list of .* objects"),
    ({"inputs": [X, X]}, {}, 400, "'x' is given twice"),
    ({"inputs": [X], "id": 5}, {}, 400, "id must be a string"),
    ({"inputs": [X], "outputs": [{"name": "y"}]}, {}, 400, "there is no output 'y'"),
    ({"inputs": [X], "parameters": {"timeout": "soon"}}, {}, 400, "timeout must be a whole number"),
    *(
        ({"inputs": [X | change]}, {}, 400, message)
        for change, message in [
            ({"name": None}, "needs a name"),
            ({"name": "y" * 10**5}, r"there is no input 'y{1,200}\.\.\.y{1,200}': the model has \['x'\]"),
            ({"datatype": ["FP32"]}, "the datatype of 'x' must be one of"),
            ({"datatype": "FP64"}, "must be FP32, got FP64"),
            ({"shape": [-1, 2]}, "none negative"),
            ({"shape": [1.0, 2]}, "whole numbers"),
            ({"shape": [1] * 99}, "at most 32"),
            ({"shape": [0, 2**62], "data": []}, "too large"),
            ({"shape": [2**40, 2]}, "has 2 elements, but its shape"),
            ({"shape": [2], "data": [1, 2]}, r"must have the shape \[-1, 2\], got \[2\]"),
            ({"shape": [2, 2], "data": [[1, 2, 3], [4]]}, "nested as its shape"),
            ({"data": [1, "2"]}, "must be FP32"),
            ({"data": [1, None]}, "must be FP32"),
            ({"data": [[[1], [2]]]}, "must be FP32"),
            ({"data": [1, 1e300]}, "do not fit in FP32"),
            ({"data": None}, "needs a list as its data"),
        ]
    ),
    (*with_bytes(8, bytes(4)), 400, "is 8, but 4 bytes are left"),
    (*with_bytes(4, bytes(4)), 400, "has 4 bytes, but its shape"),
    (*with_bytes(8, bytes(9)), 400, "1 bytes are left over"),
    (GOOD, {LENGTH: 999}, 400, "but the body has only"),
    (GOOD, {LENGTH: "-1"}, 400, "must be a whole number"),
    (GOOD, {"Content-Encoding": "gzip"}, 400, "not valid gzip"),
    (gzip.compress(GOOD)[:-4], {"Content-Encoding": "gzip"}, 400, "not one whole gzip stream"),
    (GOOD, {"Content-Encoding": "br"}, 415, "neither gzip nor deflate"),
    (gzip.compress(bytes(2 << 20)), {"Content-Encoding": "gzip"}, 413, "decompressed, .* over the limit"),
    (bytes(2 << 20), {}, 413, "over the limit of 1048576 bytes"),
    ([bytes(1 << 19)] * 3, {}, 413, "over the limit"),
]


@pytest.mark.parametrize(("body", "headers", "status", "message"), BAD, ids=[f"{n}" for n in range(len(BAD))])
def test_a_bad_request_gets_its_cause(client, body, headers, status, message):
    found, answer = client.send(INFER, body, headers)
    assert found == status and re.search(message, answer["error"]), answer


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([ids(1.5)], "must be INT64"),
        ([ids(2**63)], "must be INT64"),
        *(([ids(1, 2), tensor("ids.offsets", x, "INT64")], "must rise from 0 to the 2") for x in ([], [1, 2], [0, 3])),
        ([ids(1, 2), tensor("ids.offsets", [0, 3, 2], "INT64")], "must rise"),
    ],
)
def test_bad_sequences(client, inputs, message):
    status, answer = client.infer("words", *inputs)
    assert status == 400 and message in answer["error"]


def test_wrong_places_and_methods(client):
    assert client.send("/v2/models/double/versions/1/infer", GOOD)[0] == 404
    assert client.send("/v1/models")[0] == 404
    assert client.send(INFER)[0] == client.send("/v2/health/live", b"")[0] == 405


def test_what_is_unusual_but_valid_is_answered(client):
    assert client.send(INFER, b"\xef\xbb\xbf" + GOOD)[1]["outputs"][0]["data"] == [2, 4]
    assert client.send(INFER, [GOOD[:9], GOOD[9:]])[0] == 200
    assert client.infer("double", X | {"shape": [0, 2], "data": []})[1]["outputs"][0]["shape"] == [0, 2]
    assert client.infer("words", ids())[1]["outputs"][0]["data"] == [0, 0]
    assert client.infer("double", tensor("x", [[1, 2]] * 50_000))[1]["outputs"][0]["data"] == [2, 4] * 50_000
    with connected(client, head(len(GOOD), "Expect: 100-continue\r\n")) as connection:
        assert connection.recv(999).startswith(b"HTTP/1.1 100")
        connection.sendall(GOOD)
        assert connection.recv(999).startswith(b"HTTP/1.1 200")


def test_waiting_requests_share_a_batch(client):
    before = client.metric("batch_size_count", model="words")
    with ThreadPoolExecutor(5) as pool, client.gathering("words", 5):
        answers = [pool.submit(client.infer, "words", ids(*range(count))) for count in range(1, 6)]
    for count, answer in enumerate(answers, 1):
        sums, rows, offsets = (each["data"] for each in answer.result()[1]["outputs"])
        assert (sums, rows, offsets) == (TABLE[:count].sum(0).tolist(), TABLE[:count].ravel().tolist(), [0, count])
    assert client.metric("batch_size_count", model="words") == before + 1


def test_a_batch_has_a_limit(models):
    with server(models, "double", max_batch=4) as client:
        with ThreadPoolExecutor(4) as pool, client.gathering("double", 4):
            answers = [pool.submit(client.infer, "double", tensor("x", [[1, 2]] * count)) for count in (2, 2, 2, 9)]
        assert [answer.result()[1]["outputs"][0]["shape"][0] for answer in answers] == [2, 2, 2, 9]
        assert client.metric("batch_size_count", model="double") == 3


def test_a_crowd_runs_in_halves(models):
    with server(models, "double") as client:
        for _ in range(2):  # the first shows how many there are
            before = client.metric("batch_size_count", model="double") or 0
            with ThreadPoolExecutor(24) as pool, client.gathering("double", 24):
                answers = [pool.submit(client.factor, "double") for _ in range(24)]
            assert [answer.result() for answer in answers] == [("3", 2)] * 24
        assert client.metric("batch_size_count", model="double") == before + 2


def test_a_bad_request_does_not_fail_its_batch(client):
    with ThreadPoolExecutor(3) as pool, client.gathering("words", 3):
        answers = [pool.submit(client.infer, "words", ids(0, number)) for number in (1, 77, 2)]
    (_, first), (status, bad), (_, last) = (answer.result() for answer in answers)
    assert (first["outputs"][0]["data"], last["outputs"][0]["data"]) == ([2, 4], [4, 6])
    assert status == 400 and re.search(r"the id 77 at \[1\b", bad["error"]) and "private" not in bad["error"]


def test_a_full_queue_refuses_at_once(models):
    with server(models, "double", max_queue=2) as client:
        with ThreadPoolExecutor(2) as pool, client.gathering("double", 2):
            answers = [pool.submit(client.factor, "double") for _ in range(2)]
            until(lambda: client.metric("queued_requests", model="double") == 2)
            assert client.infer("double", X) == (429, {"error": "the queue of double is full"})
            assert client.send("/v2/health/ready")[0] == 200
        assert [answer.result() for answer in answers] == [("3", 2)] * 2
        assert client.metric("requests_total", model="double", protocol="http", status="429") == 1


def test_bytes_are_bounded_and_given_back(models):
    with server(models, "double", max_queue_bytes=1000) as client:
        with connected(client, head(2000) + b" " * 990):
            until(lambda: client.metric("held_bytes") == 990)
            assert client.infer("double", X)[0] == 429
        until(lambda: client.metric("held_bytes") == 0)
        assert client.infer("double", X)[0] == 200


def test_a_vanished_client_leaves_the_queue(client):
    with client.gathering("double", 0), connected(client, head(len(GOOD)) + GOOD):
        until(lambda: client.metric("queued_requests", model="double") == 1)
    until(lambda: client.metric("requests_total", model="double", protocol="http", status="499") == 1)


def test_a_request_may_limit_its_wait(client):
    with ThreadPoolExecutor(1) as pool, client.gathering("double", 1):
        answer = pool.submit(client.send, INFER, {"inputs": [X], "parameters": {"timeout": 1}})
    assert answer.result()[0] == 504


def test_stuck_clients_are_dropped(models):
    with server(models, "double", client_seconds=0.3) as client:
        silent, in_headers, in_body = (connected(client, data) for data in (b"", head(9)[:30], head(9) + b"{"))
        with silent, in_headers, in_body:
            assert in_body.recv(999).startswith(b"HTTP/1.1 408")
            assert silent.recv(999) == in_headers.recv(999) == b""


@pytest.mark.slow
def test_a_client_that_takes_no_answer_is_dropped(models):
    body, headers = with_bytes(16 << 20, bytes(16 << 20), shape=[2 << 20, 2])
    with server(models, "double", client_seconds=1) as client, connected(client) as connection:
        connection.sendall(head(len(body), f"{LENGTH}: {headers[LENGTH]}\r\n") + body)
        assert connection.recv(12) == b"HTTP/1.1 200"
        until(lambda: not is_open(connection))


def test_metrics_are_for_prometheus(client):
    client.infer("double", X), client.infer("made-up", X)
    status, text = client.send("/metrics")
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert status == 200 and "made-up" not in text
    assert values["headrace_requests_total", "double", "http", "200"] >= 1
    assert values["headrace_requests_total", "", "http", "404"] >= 1
    assert values["headrace_model_version", "double"] == 3


def test_an_exported_model_takes_sequences_as_the_original_does(client, models, tmp_path):
    convert([models / "words/1"], "onnx", tmp_path / "words.onnx")
    with server(tmp_path / "words.onnx") as exported:
        for inputs in ([ids(1, 2, 5)], [ids(1, 2, 5), tensor("ids.offsets", [0, 1, 3], "INT64")]):
            assert exported.infer("words", *inputs) == client.infer("words", *inputs)


def test_an_id_that_cannot_be_sent_back_is_the_clients_fault(client):
    status, answer = client.send(
        "/v2/models/double/infer", {"id": "\ud800", "inputs": [tensor("x", [[float("nan"), 1]])]}
    )
    assert status == 400 and "id must be valid Unicode" in answer["error"]
