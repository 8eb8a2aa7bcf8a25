import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from serving.models import Client, tensor, until
from serving.test_requests import GOOD, connected, head

from headrace import caffe

COMMAND = [sys.executable, "-m", "headrace", "serve", "--port", "0"]


@contextmanager
def started(*arguments, **environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *arguments], text=True, env=os.environ | environment, **pipes) as process:
        try:
            line = process.stdout.readline()
            found = re.fullmatch(r"serving HTTP on http://(127.0.0.1:\d+)(?: and gRPC on (127.0.0.1:\d+))?\n", line)
            assert found, process.stderr.read()
            yield process, Client(*found.groups())
        finally:
            process.kill()


def is_refusing(client):
    try:
        connected(client).close()
    except ConnectionError:
        return True
    return False


@pytest.mark.parametrize("number", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.slow)])
def test_a_signal_lets_the_requests_in_hand_finish(models, number):
    with started(models / "double", "--grpc-port", "0") as (process, client):
        assert client.grpc and client.factor("double") == ("3", 2)
        with connected(client, head(len(GOOD)) + GOOD[:5]) as connection, connected(client):
            until(lambda: "headrace_held_bytes 5.0" in client.send("/metrics")[1])
            process.send_signal(number)
            until(lambda: is_refusing(client))
            connection.sendall(GOOD[5:])
            assert connection.recv(999).startswith(b"HTTP/1.1 200")
            assert process.wait(60) == 0
        assert "Traceback" not in process.stderr.read()


@pytest.mark.slow
def test_it_serves_a_caffe_net_with_a_token_from_a_file(tmp_path):
    (net := tmp_path / "net.prototxt").write_text(
        """input: "data" input_shape { dim: 1 dim: 2 }
        layer { name: "ip" type: "InnerProduct" bottom: "data" top: "ip"
                inner_product_param { num_output: 1 weight_filler { value: 3 } } }"""
    )
    caffe.Net(str(net), caffe.TEST).save(str(weights := tmp_path / "weights"))
    weights = weights.rename(tmp_path / "iter_9.caffemodel")
    (token := tmp_path / "token").write_bytes(b"\xef\xbb\xbfsecret\r\n")
    with started(net, weights, "--name", "old net", "--token-file", token, "--threads", "1") as (_, client):
        arguments = "/v2/models/old%20net/infer", {"inputs": [tensor("data", [[1, 2], [3, 4]])]}
        assert client.send(*arguments)[0] == 401
        assert client.send(*arguments, {"Authorization": "Bearer secret"})[1]["outputs"][0]["data"] == [9, 21]


@pytest.mark.slow
def test_it_says_why_it_cannot_start(models, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        for arguments, environment, message in [
            ([tmp_path / "nothing"], {}, "nothing: there is no such file"),
            ([tmp_path], {}, "holds no model"),
            ([models, "--port", port], {}, f"cannot listen on 127.0.0.1:{port}: Address already in use"),
            ([models, "--grpc-port", port], {}, "cannot listen for gRPC"),
            ([models, "--max-queue", "0"], {}, "must be a whole number from 1"),
            ([models / "double", "--engine", "steam"], {}, "steam"),
            ([models], {"HEADRACE_SERVE_TOKEN": ""}, "HEADRACE_SERVE_TOKEN: a token must be"),
        ]:
            command = [*COMMAND, *arguments]
            ended = subprocess.run(command, text=True, capture_output=True, env=os.environ | environment, timeout=60)
            assert ended.returncode and message in ended.stderr and "Traceback" not in ended.stderr
