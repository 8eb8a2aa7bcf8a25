"""The server, in this process: its rounds, and what it does with requests that are wrong."""

import datetime
import ipaddress
import json
import pickle
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given
from hypothesis import strategies as st

from headrace.distributed import transport
from headrace.distributed.client import Link
from headrace.distributed.endpoints import split_endpoint
from headrace.distributed.messages import Message, Refusal, decode, encode
from headrace.distributed.server import Server
from headrace.distributed.shards import Shard
from headrace.distributed.values import Rows, misfit, summed
from headrace.errors import PeerError, ProgramError


class Total(Shard):
    is_synchronous = True

    def __init__(self):
        self.total = np.zeros(2)

    def check(self, push):
        if reason := misfit(push["x"], (2,), self.total.dtype):
            raise Refusal(f"x {reason}")

    def update(self, pushes):
        self.total = summed([self.total, *(push["x"] for push in pushes)])
        assert np.isfinite(self.total).all(), "not finite"

    def read(self, name, ids, trainer):
        return self.total


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(cleanup):
    def started(trainers=1):
        server = Server("127.0.0.1:0", range(trainers))
        cleanup.callback(server.stop)
        server.hold("key", Total())
        server.start()
        return server

    return started


@pytest.fixture
def join(cleanup):
    def joined(server, trainer=0, trainers=None):
        cleanup.callback((link := Link(server.endpoint, trainer)).close)
        link.attend(trainers or len(server.roster.members))
        return link

    return joined


def add(link, *numbers):
    return link.push("key", {"x": np.array(numbers, float)}, ["x"])["x"].tolist()


def test_a_round_waits_for_those_who_have_neither_left_nor_gone_to_a_barrier(start, join):
    server = start(3)
    first, second, third = (join(server, trainer) for trainer in range(3))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda link: add(link, 1, link.trainer), [first, second, third])) == [[3, 3]] * 3
        third.leave()
        waiting = pool.submit(second.gather, "b")
        assert add(first, 1, 1) == [4, 4]
        assert first.gather("a") == waiting.result() == {0: ("a", {}), 1: ("b", {})}
    first.leave()
    second.leave()
    server.finish()


def test_a_failed_update_ends_the_job_for_all(start, join):
    server = start()
    with pytest.raises(PeerError, match="an update failed: AssertionError: not finite"):
        add(join(server), np.nan, 0)
    with pytest.raises(PeerError, match="not finite"):
        server.finish()


def framed(header, rest=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<I", len(text)) + text + bytes(-(len(text) + 4) % 16) + rest


PUSH = {"kind": "push", "trainer": 0, "key": "key", "pull": [], "with": []}
MALFORMED = [
    b"",
    b"\xff" * 64,
    pickle.dumps(PUSH),
    framed(b"[" * 100_000),
    framed([[], []]),
    framed([PUSH, [["x", "object", [2], False]]], bytes(16)),
    framed([PUSH, [["x", "float64", [2**62, 2**62], False]]]),
    framed([PUSH, [["x", "float64", [0, 2**70], False]]]),
    framed([PUSH, [["x", "float64", [-1], False]]], bytes(16)),
    framed([PUSH, [["x", "float64", [2], False]]], bytes(8)),
    framed([PUSH, [["x", "float64", [2], False]]], bytes(64)),
    encode(Message(PUSH | {"kind": "eval"})),
    encode(Message(PUSH | {"key": "other"})),
    encode(Message(PUSH | {"trainer": 1})),
    encode(Message(PUSH | {"pull": [1]})),
    encode(Message(PUSH | {"with": [5]}, {"x": np.ones(2)})),
    encode(Message(PUSH, {"x": np.ones(3)})),
    encode(Message(PUSH, {"x": Rows(np.array([2]), np.ones(1))})),
    encode(Message(PUSH | {"kind": "pull"}, {"x": np.ones(2)})),
]


def test_a_malformed_or_oversized_message_is_refused_and_the_server_lives_on(start, join, cleanup, monkeypatch):
    monkeypatch.setenv("HEADRACE_MESSAGE_MB", "1")
    server = start()
    link, call = join(server), cleanup.enter_context(grpc.insecure_channel(server.endpoint)).unary_unary(transport.CALL)
    for request in [*MALFORMED, bytes(2 << 20)]:
        with pytest.raises(grpc.RpcError) as raised:
            call(request, timeout=30)
        expected = "INVALID_ARGUMENT" if request in MALFORMED else "RESOURCE_EXHAUSTED"
        assert raised.value.code().name == expected, request[:100]
    with socket.create_connection(split_endpoint(server.endpoint)) as stranger:
        stranger.sendall(b"GET / HTTP/1.0\r\n\r\n")
    with pytest.raises(Refusal, match="HEADRACE_MESSAGE_MB"):
        link.push("key", {"x": np.ones(1 << 18)})
    assert add(link, 1, 2) == [1, 2]


SAMPLE = Message(
    {"a": [1, "é"]}, {"x": np.arange(6.0).reshape(2, 3).T, "y": Rows(np.array([4]), np.ones((1, 0), "f2"))}
)


def test_a_message_comes_back_as_it_went():
    back = decode(encode(SAMPLE))
    assert back.fields == SAMPLE.fields
    np.testing.assert_array_equal(back.values["x"], SAMPLE.values["x"], strict=True)
    np.testing.assert_array_equal(back.values["y"].values, SAMPLE.values["y"].values, strict=True)
    assert back.values["y"].ids.tolist() == [4]


@given(st.integers(0, len(encode(SAMPLE)) - 1), st.binary(max_size=3))
def test_a_damaged_message_is_read_or_refused(position, replacement):
    data = encode(SAMPLE)
    try:
        found = decode(data[:position] + replacement + data[position + 1 :])
    except Refusal as error:
        assert "malformed" in str(error)
    else:
        assert len(found.values) <= 2


def test_a_trainer_must_fit_the_job(start, join):
    server = start(2)
    join(server)
    for trainer, count, text in [(0, 2, "already joined as trainer 0"), (2, 2, "none is numbered 2"), (1, 3, "not 3")]:
        with pytest.raises(Refusal, match=text):
            join(server, trainer, count)
    assert server.roster.failure is None


def test_a_missing_library_is_named_with_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "grpc", None)
    with pytest.raises(ModuleNotFoundError, match=r"headrace\[distributed\]"):
        transport.grpc.__wrapped__()


def test_beyond_loopback_a_server_needs_a_token():
    with pytest.raises(ProgramError, match="needs a token"):
        Server("0.0.0.0:0", range(1))


def test_a_server_binds_only_its_address_and_shares_it_with_none(start):
    host, port = split_endpoint(start().endpoint)
    with pytest.raises(ProgramError, match="the port is taken"):
        Server(f"{host}:{port}", range(1))
    socket.create_server(("127.0.0.2", port)).close()


def test_the_token_is_checked(start, join, monkeypatch):
    monkeypatch.setenv("HEADRACE_TOKEN", "sésame")
    server = start()
    link = join(server)
    for wrong in ("", "sesame"):
        monkeypatch.setenv("HEADRACE_TOKEN", wrong)
        with pytest.raises(Refusal, match="HEADRACE_TOKEN is not the server's"):
            join(server)
        with pytest.raises(Refusal, match="HEADRACE_TOKEN is not the server's"):
            add(Link(server.endpoint, 0), 5, 5)
    assert add(link, 1, 2) == [1, 2]


def write_certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    day, address = datetime.timedelta(1), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(x509.SubjectAlternativeName([address]), False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    folder.mkdir()
    (folder / "cert").write_bytes(certificate.public_bytes(pem))
    (folder / "key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    return str(folder / "cert"), str(folder / "key")


def test_tls(start, join, monkeypatch, tmp_path):
    (certificate, key), (other, _) = write_certificate(tmp_path / "ours"), write_certificate(tmp_path / "other")
    monkeypatch.setenv("HEADRACE_TLS_CERT", certificate)
    with pytest.raises(ProgramError, match="HEADRACE_TLS_KEY"):
        start()
    monkeypatch.setenv("HEADRACE_TLS_KEY", key)
    server = start()
    assert add(join(server), 1, 2) == [1, 2]

    monkeypatch.setenv("HEADRACE_TIMEOUT", "0.5")
    monkeypatch.setenv("HEADRACE_TLS_CA", other)
    with pytest.raises(PeerError, match=r"(?i)handshake"):
        join(server)
    for part in ("CA", "CERT", "KEY"):
        monkeypatch.delenv(f"HEADRACE_TLS_{part}")
    with pytest.raises(PeerError, match="no sign of life"):
        join(server)


@pytest.mark.parametrize("value", ["0", "soon", "nan", "inf"])
def test_a_bad_limit_is_named(monkeypatch, value):
    monkeypatch.setenv("HEADRACE_TIMEOUT", value)
    with pytest.raises(ProgramError, match="HEADRACE_TIMEOUT must be a positive number"):
        Server("127.0.0.1:0", range(1))
