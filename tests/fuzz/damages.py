"""Ways to damage a file. Each takes its bytes and a generator, and returns other bytes."""

import io
import json
import math
import pickle
import pickletools
import struct
import zipfile
from contextlib import suppress

import h5py
import numpy as np

from headrace import pickles
from headrace.errors import OperandError
from headrace.execution import Sequences
from headrace.ops.attributes import typed_attribute
from headrace.program import wire

INTEGERS = [0, 1, 2, 3, 7, 33, -1, -2, -100, 255, 2**16, 2**24, 2**31 - 1, -(2**31), 2**32, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 1e-30, 1e9, 1e30, math.inf, -math.inf, math.nan]
TEXTS = ["", " ", ".", "a/b", "é\n", "\0", "x" * 300, "1e999", "-1", "@EMPTY@", "O", "float16", "(2,)f4", "\udc80"]
VALUES = [None, True, [], {}, [[]], [None], [1, 2], {"a": 1}, "text", 1.5, 10**30, 10**400]
DTYPES = ["bool", "int8", "uint64", "float16", "float64", "complex64", "S3", "U2", "V0", "f4,i4", ">f4"]


def any_bytes(data, random):
    start = random.randrange(len(data) + 1)
    before, after, length = data[:start], data[start:], random.choice([1, 1, 2, 4, 16, 200])
    match random.randrange(8):
        case 0:
            return before
        case 1:
            return before + after[length:]
        case 2:
            return before + data[random.randrange(len(data) + 1) :][:length] + after
        case 3:
            return before + random.choice([bytes, random.randbytes])(length) + after[length:]
        case 4:
            number = struct.pack("<q", random.choice(INTEGERS))[: random.choice([4, 8])]
            return before + number + after[len(number) :]
    return before + bytes(byte ^ 1 << random.randrange(8) for byte in after[:1]) + after[1:]


def _like(value, others, random):
    """Another value of the same type: a near one, an extreme one, or one from elsewhere in the file."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return random.choice(random.choice([INTEGERS, [value + 1, value - 1, -value, 2 * value, 0]]))
    if isinstance(value, float):
        return random.choice(FLOATS)
    if isinstance(value, bytes) and random.random() < 0.5:
        return any_bytes(value, random)
    if isinstance(value, np.ndarray):
        shape = random.choice([(), (0,), (value.size + 1,), (1, *value.shape), value.shape[::-1], value.shape])
        return np.zeros(shape, random.choice([value.dtype, random.choice(DTYPES)]))
    texts = TEXTS if isinstance(value, str) else [text.encode(errors="surrogatepass") for text in TEXTS]
    return random.choice(random.choice([texts, *[[each for each in others if type(each) is type(value)]] * 2]))


def _rearrange(items, random):
    """A list, or a repeated field."""
    at = random.randrange(len(items))
    match random.randrange(5):
        case 0:
            del items[:]
        case 1:
            items.reverse()
        case 2:
            del items[at]
        case _:
            items.extend([items[at]] * random.choice([1, 1, 2, 40]))


def _fields(message):
    """Each that is set, at any depth, with its message and its value."""
    for field, value in message.ListFields():
        yield message, field, value
        for inner in _items(value) if field.message_type else ():
            yield from _fields(inner)


def _is_repeated(value):
    return hasattr(value, "extend")


def _items(value):
    return value if _is_repeated(value) else [value]


def protobuf(message_class, within=lambda message: message):
    """Changes a field of the part that `within` chooses. Each kind of field is as likely as any other."""

    def damage(data, random):
        whole = message_class.FromString(data)
        others = [each for _, field, value in _fields(whole) if not field.message_type for each in _items(value)]
        fields = list(_fields(within(whole)))
        field = random.choice(list(dict.fromkeys(field for _, field, _ in fields)))
        message, _, value = random.choice([each for each in fields if each[1] is field])

        def changed(old):
            return random.choice(field.enum_type.values).number if field.enum_type else _like(old, others, random)

        with suppress(ValueError, TypeError):  # the field cannot hold it
            if _is_repeated(value) and (field.message_type or random.random() < 0.3):
                _rearrange(value, random)
            elif _is_repeated(value):
                at = random.randrange(len(value))
                value[at] = changed(value[at])
            elif field.message_type or random.random() < 0.1:
                message.ClearField(field.name)
            else:
                setattr(message, field.name, changed(value))
        return whole.SerializePartialToString()

    return damage


def attribute(data, random):
    """Of an operator in a Fluid program. It keeps its type, and so gets as far as the operator's definition."""
    program = wire.parse_program(data, "")
    attrs = [(op, name) for block in program.blocks for op in block.ops for name in op.attrs if name != "col"]
    for op, name in random.sample(attrs, min(random.choice([1, 1, 2]), len(attrs))):
        if not isinstance(value := op.attrs[name].value, tuple):
            value = _like(value, [value], random)
        elif (value := list(value)) and random.random() < 0.3:
            _rearrange(value, random)
        else:
            value = value or [0] * random.randint(1, 5)
            value[at] = _like(value[at := random.randrange(len(value))], value, random)
        with suppress(OperandError):  # its type cannot hold it
            op.attrs[name] = typed_attribute(name, value, op.attrs[name].type)
    return wire.serialize(program)


def operand(data, random):
    """Among pickled feeds. It stands for the result of an earlier operator that is damaged."""
    if feeds := pickle.loads(data):
        given = feeds[name := random.choice(list(feeds))]
        rows, levels = (given.rows, given.levels) if isinstance(given, Sequences) else (given, [])
        shape = list(rows.shape)
        at = random.randint(0, len(shape))
        shape[at : at + random.randrange(2)] = random.choice([[], [0], [1], [2], [5]])
        rows = (
            np.resize(rows, shape)
            if random.random() < 0.8
            else rows + np.array(random.choice([-9, 9, 100])).astype(rows.dtype)
        )
        feeds[name] = Sequences(rows, levels) if levels and random.random() < 0.8 else rows
    return pickle.dumps(feeds)


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def _changed_tree(tree, random):
    places = list(_places(root := [tree]))
    holder, key = random.choice(places)
    value, chance = holder[key], random.random()
    if chance < 0.15 and holder is not root:
        del holder[key]
    elif chance < 0.6 and isinstance(value, list) and value:
        _rearrange(value, random)
    elif chance < 0.6 and isinstance(value, int | float | str | np.ndarray):
        holder[key] = _like(value, [each[at] for each, at in places], random)
    else:
        holder[key] = random.choice(VALUES)
    return root[0]


def json_text(data, random):
    return json.dumps(_changed_tree(json.loads(data), random)).encode()


def framed_json(data, random):
    """Its length comes first, and what follows it is aligned to 16 bytes."""
    end = 4 + int.from_bytes(data[:4], "little")
    text = json_text(data[4:end], random)
    return struct.pack("<I", len(text)) + text + bytes(-(4 + len(text)) % 16) + data[end + -end % 16 :]


def pickled_values(data, random):
    return pickle.dumps(_changed_tree(pickles.load(io.BytesIO(data), ""), random), random.randrange(6))


def pickle_opcodes(data, random):
    starts = [start for _, _, start in pickletools.genops(data)]
    opcodes = [data[start:end] for start, end in zip(starts, [*starts[1:], None])]
    number = pickle.dumps(random.choice(INTEGERS), 2)[2:-1]
    new = random.choice([*opcodes, number, *(each.code.encode("latin1") for each in pickletools.opcodes)])
    at = random.randrange(len(opcodes))
    opcodes[at : at + random.randrange(2)] = [new] * random.choice([0, 1, 1, 1, 100_000])
    return b"".join(opcodes)


def npy(data, random):
    array, file = np.load(io.BytesIO(data)), io.BytesIO()
    if array.dtype.kind == "U":
        np.save(file, json_text(array.item(), random).decode())
    elif array.tobytes().startswith(b'{"'):
        np.save(file, np.frombuffer(json_text(array.tobytes(), random), np.uint8))
    elif random.random() < 0.7:
        np.save(file, _like(array, [], random))
    else:
        header = {"descr": array.dtype.str, "fortran_order": False, "shape": (random.choice(INTEGERS), *array.shape)}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(array.tobytes())
    return file.getvalue()


def zipped_arrays(data, random):
    """The archive itself stays sound."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = random.choice([name for name, member in members.items() if member.startswith(np.lib.format.MAGIC_PREFIX)])
    members[name] = random.choice([npy, npy, npy, any_bytes])(members[name], random)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return file.getvalue()


def hdf5(data, random):
    with h5py.File(file := io.BytesIO(data), "r+") as root:
        root.visit((names := []).append)
        old = root.pop(name := random.choice(names))
        match random.randrange(6):
            case 0:
                root[name + random.choice(["0", "x", "/0"])] = old
            case 1:
                root.create_group(name)
            case 2:
                root[name] = random.choice([h5py.SoftLink("/" + name), h5py.SoftLink("/"), h5py.Empty("f4"), "text"])
            case 3:  # which takes no room in the file
                root.create_dataset(name, (random.choice([2**20, 2**28, 2**40]),), random.choice(["f4", "i1"]))
            case 4:
                shape = random.choice([(), (0,), (1,), (2, 3)])
                root[name] = np.full(shape, random.choice(FLOATS)).astype(random.choice(["f8", "i8", "S3", "c8"]))
    return file.getvalue()
