"""The format of the weights, as the manual gives it."""

import hashlib
import struct
from itertools import accumulate
from pathlib import Path

import numpy as np

from headrace.deploying import weights

SAMPLE = Path(__file__).with_name("version1.weights")


def test_it_writes_the_sample_of_version_1():
    file, pieces = weights.Weights(), [np.arange(20, dtype="<f4").tobytes(), b"\xff" * 5]
    assert [file.add(piece) for piece in (*pieces, pieces[0])] == [64, 192, 64]
    assert file.file() == SAMPLE.read_bytes()


def test_the_sample_is_as_the_manual_says():
    data = SAMPLE.read_bytes()
    running = list(accumulate(word for [word] in struct.iter_unpack("<I", data[64:])))
    header = b"HRWEIGHT", 1, hashlib.sha256(data[64:]).digest()[:16], len(data), running[-1], sum(running), 0
    assert struct.unpack_from("<8sQ16s4Q", data) == header


def test_the_sums_wrap_round():
    file, count = weights.Weights(), 2**21 + 16
    file.add(b"\xff" * 4 * count)
    assert weights.header_of(file.file())[-2:] == ((2**32 - 1) * count, (2**32 - 1) * count * (count + 1) // 2 % 2**64)
