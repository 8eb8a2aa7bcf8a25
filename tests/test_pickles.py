import io
import pickle
import struct
import tracemalloc
from collections import OrderedDict
from fractions import Fraction

import numpy as np
import pytest

from headrace import pickles
from headrace.errors import ProgramError

GRID = np.arange(24, dtype="float32").reshape(2, 3, 4)
ARRAYS = [
    *(GRID, GRID.T, GRID.transpose(1, 0, 2), GRID[:, ::2], GRID[:0], GRID.astype(">i8"), GRID > 3),
    *(np.array(2.5), np.array(["名", "words"]), np.array([b"ab"]), np.float32(1.5), np.int64(-3)),
]
PLAIN = {"a": [1, 2.0, None, True, 1j], b"\xff": ({1}, frozenset("a"), b""), 3: OrderedDict(z=1, a=2**80)}

# {'w': np.array([1, -2], 'float32')}, as Python 2 and NumPy 1 write it in protocols 0 and 2.
PYTHON_2 = [
    b"(dp0\nS'w'\np1\ncnumpy.core.multiarray\n_reconstruct\np2\n(cnumpy\nndarray\np3\n(I0\ntp4\nS'b'\np5\ntp6\nRp7\n"
    b"(I1\n(L2L\ntp8\ncnumpy\ndtype\np9\n(S'f4'\np10\nI0\nI1\ntp11\nRp12\n(I3\nS'<'\np13\nNNNI-1\nI-1\nI0\ntp14\n"
    b"bI00\nS'\\x00\\x00\\x80?\\x00\\x00\\x00\\xc0'\np15\ntp16\nbs.",
    b"\x80\x02}U\x01wcnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x02\x85"
    b"cnumpy\ndtype\nU\x02f4K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    b"\x89U\x08\x00\x00\x80?\x00\x00\x00\xc0tbs.",
]


def load(data):
    return pickles.load(io.BytesIO(data), "模型.pdparams")


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert type(ours) is type(theirs) and ours.dtype.name == theirs.dtype.name and ours.shape == theirs.shape
        assert np.array_equal(ours, theirs) and (np.isscalar(ours) or ours.flags.writeable)


@pytest.mark.parametrize("protocol", range(6))
def test_arrays_and_containers_are_read(protocol):
    arrays, plain = load(pickle.dumps([ARRAYS, PLAIN], protocol))
    assert_same(arrays, ARRAYS)
    assert plain == PLAIN and type(plain[3]) is OrderedDict


@pytest.mark.parametrize("data", PYTHON_2, ids=["text", "binary"])
def test_python_2_is_read(data):
    assert_same([load(data)["w"]], [np.array([1, -2], "float32")])


def test_what_is_written_names_no_private_module():
    file = io.BytesIO()
    pickles.dump(ARRAYS[:-2], file)
    assert b"core" not in file.getvalue()
    for read in (load, pickle.loads):
        assert_same(read(file.getvalue()), ARRAYS[:-2])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (Fraction(1, 2), "asks for fractions.Fraction"),
        (print, "asks for builtins.print"),
        (np.array([{}]), "array of type 'O8'"),
        (np.zeros(1, [("a", "f4")]), "array of type 'V4'"),
    ],
)
def test_other_objects_are_refused(value, message):
    with pytest.raises(ProgramError, match=f"^模型.pdparams: .*{message}"):
        load(pickle.dumps({"w": value}))


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_every_cut_and_changed_byte_is_read_or_refused_by_name(protocol):
    data = pickle.dumps({"w": GRID[0, 0]}, protocol)
    for end in range(len(data)):
        with pytest.raises(ProgramError, match=r"^模型\.pdparams: "):
            load(data[:end])
        try:
            load(data[:end] + bytes([data[end] ^ 0x41]) + data[end + 1 :])
        except ProgramError as error:
            assert str(error).startswith("模型.pdparams: ")


@pytest.mark.parametrize(
    "data",
    [
        *(code + struct.pack("<Q", 2**40) for code in (pickle.BINBYTES8, pickle.BYTEARRAY8, pickle.FRAME)),
        pickle.NONE + pickle.LONG_BINPUT + struct.pack("<I", 2**31),
        PYTHON_2[0].replace(b"L2L", b"L20000000000L"),
    ],
    ids=["bytes", "bytearray", "frame", "memo", "shape"],
)
def test_a_wrong_size_takes_no_memory(data):
    tracemalloc.start()
    try:
        with pytest.raises(ProgramError, match="damaged"):
            load(data)
        assert tracemalloc.get_traced_memory()[1] < 1 << 25
    finally:
        tracemalloc.stop()


_DOUBLING = pickle.DUP + pickle.TUPLE2
_AS_KEY = pickle.NONE + pickle.SETITEM


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickle.EMPTY_DICT + pickle.NONE + pickle.TUPLE1 * 10**6 + _AS_KEY, "nested more than 100 deep"),
        (pickle.EMPTY_LIST * 10**3 + pickle.APPEND * (10**3 - 1), "nested more than 100 deep"),
        (pickle.EMPTY_DICT + pickle.NONE + _DOUBLING * 60 + _AS_KEY, "the same ones too many times"),
        (pickle.EMPTY_LIST + (pickle.DUP + pickle.APPEND) * 2, "hold themselves"),
    ],
    ids=["deep key", "deep list", "doubled key", "cycle"],
)
def test_containers_that_would_overflow_the_stack_or_take_for_ever_are_refused(data, message):
    with pytest.raises(ProgramError, match=message):
        load(data + pickle.STOP)


def test_containers_may_be_shared():
    rows = [tuple(range(100))] * 1000
    assert load(pickle.dumps(rows)) == rows
