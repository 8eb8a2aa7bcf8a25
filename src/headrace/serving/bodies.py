"""The HTTP bodies of inference: JSON, and after it any tensors that travel as bytes."""

import array
import json
import math
import zlib
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import orjson

from headrace.graph.core import Array, DType
from headrace.serving import protocol
from headrace.serving.protocol import DATATYPES, MOST_TENSORS, Answer, Refusal, Request, Status, quoted

ENCODINGS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
"""With zlib's number for each."""

_NOUNS = {dict: "an object", list: "a list", str: "a string", bool: "true or false", int: "a whole number"}


class Reply(NamedTuple):
    """How a request wants to be answered."""

    id: str | None
    is_binary: Mapping[str, bool]
    others_are_binary: bool


def decompressed(body: bytes, encoding: str, limit: int) -> bytes:
    stream = zlib.decompressobj(ENCODINGS[encoding])
    try:
        plain = stream.decompress(body, limit + 1)
    except zlib.error as error:
        raise Refusal(f"the body is not valid {encoding}: {error}") from None
    if len(plain) > limit:
        raise Refusal(f"decompressed, the request is over the limit of {limit} bytes", Status.TOO_LARGE)
    if not stream.eof or stream.unused_data:
        raise Refusal(f"the body is not one whole {encoding} stream")
    return plain


def compressed(body: bytes, encoding: str) -> bytes:
    stream = zlib.compressobj(1, wbits=ENCODINGS[encoding])
    return stream.compress(body) + stream.flush()


def read_request(body: bytes, json_length: int | None, version: str) -> tuple[Request, Reply]:
    if json_length is not None and json_length > len(body):
        raise Refusal(f"Inference-Header-Content-Length is {json_length}, but the body has only {len(body)} bytes")
    fields, rest = parsed(body[:json_length]), memoryview(body)[len(body) if json_length is None else json_length :]
    tensors: dict[str, Array] = {}
    for each in _objects(fields, "inputs"):
        name, shape = each.get("name"), each.get("shape")
        dtype = protocol.checked_type(name, each.get("datatype"), shape, tensors)
        if (size := _field(_parameters(each), "binary_data_size", int)) is None:
            tensors[name] = _from_lists(name, each.get("data"), dtype, shape)
        elif "data" in each:
            raise Refusal(f"{quoted(name)} has both data and binary_data_size")
        elif not 0 <= size <= len(rest):
            raise Refusal(f"the binary_data_size of {quoted(name)} is {size}, but {len(rest)} bytes are left for it")
        else:
            tensors[name], rest = protocol.from_bytes(name, rest[:size], dtype, shape), rest[size:]
    if len(rest):
        raise Refusal(f"{len(rest)} bytes are left over after the inputs")
    parameters = _parameters(fields)
    is_binary = _field(parameters, "binary_data_output", bool, False)
    wanted = {
        _field(each, "name", str, ""): _field(_parameters(each), "binary_data", bool, is_binary)
        for each in _objects(fields, "outputs")
    }
    request = Request(tensors, list(wanted), version, protocol.patience_of(parameters.get("timeout")), len(body))
    label = _field(fields, "id", str)
    if label and label.encode(errors="replace").decode() != label:  # which the parser that takes NaN lets through
        raise Refusal(f"id must be valid Unicode, got {quoted(label)}")
    return request, Reply(label, wanted, is_binary)


def write_answer(model: str, answer: Answer, reply: Reply) -> tuple[bytes, int | None]:
    """And the length of its JSON, if bytes follow that."""
    outputs, binary, is_finite = [], [], True
    for name, tensor in answer.tensors.items():
        output: dict[str, Any] = {"name": name, "datatype": DATATYPES[tensor.dtype], "shape": tensor.shape}
        if reply.is_binary.get(name, reply.others_are_binary):
            output["parameters"] = {"binary_data_size": tensor.nbytes}
            binary.append(tensor.tobytes())
        else:
            output["data"] = tensor.ravel()
            is_finite = is_finite and (tensor.dtype.kind != "f" or bool(np.isfinite(tensor).all()))
        outputs.append(output)
    fields = {"model_name": model, "model_version": answer.version, "outputs": outputs}
    if reply.id is not None:
        fields["id"] = reply.id
    if is_finite:
        text = orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)
    else:  # orjson would write null for both NaN and infinity
        text = json.dumps(fields, default=np.ndarray.tolist).encode()
    return (b"".join([text, *binary]), len(text)) if binary else (text, None)


def parsed(text: bytes) -> dict[str, Any]:
    text = text.removeprefix(b"\xef\xbb\xbf")
    try:
        try:
            fields = orjson.loads(text)
        except orjson.JSONDecodeError:
            if b"NaN" not in text and b"Infinity" not in text:
                raise
            fields = json.loads(text)  # which takes those, as clients write them
    except (ValueError, RecursionError) as error:
        raise Refusal(f"the body is not valid JSON: {error}") from None
    if type(fields) is not dict:
        raise Refusal(f"the body must be a JSON object, got {quoted(fields)}")
    return fields


def _field(fields: dict[str, Any], name: str, kind: type, default: Any = None) -> Any:
    if (value := fields.get(name)) is None:
        return default
    if type(value) is not kind:
        raise Refusal(f"{name} must be {_NOUNS[kind]}, got {quoted(value)}")
    return value


def _objects(fields: dict[str, Any], name: str) -> list[Any]:
    found: list[Any] = _field(fields, name, list, [])
    if len(found) > MOST_TENSORS or not all(type(each) is dict for each in found):
        raise Refusal(f"{name} must be a list of at most {MOST_TENSORS} objects, got {quoted(found)}")
    return found


def _parameters(fields: dict[str, Any]) -> dict[str, Any]:
    parameters: dict[str, Any] = _field(fields, "parameters", dict, {})
    if parameters:
        protocol.refuse_unsupported(parameters)
    return parameters


def _from_lists(name: str, data: Any, dtype: DType, shape: list[int]) -> Array:
    """Flat, or nested as the shape is. Unlike NumPy, `array` takes no string or fraction for an integer."""
    if type(data) is not list:
        raise Refusal(f"{quoted(name)} needs a list as its data, or a binary_data_size, got {quoted(data)}")
    for size in shape[1:] if data and type(data[0]) is list else ():
        if not all(type(row) is list and len(row) == size for row in data):
            raise Refusal(f"the data of {quoted(name)} must be flat, or nested as its shape {shape} is")
        data = list(chain.from_iterable(data))
    protocol.require_count(name, shape, len(data), math.prod(shape), "elements")
    try:
        numbers = np.asarray(array.array({"f": "d", "b": "B"}.get(dtype.kind, dtype.char), data))
    except (TypeError, OverflowError) as error:
        raise Refusal(f"the data of {quoted(name)} must be {DATATYPES[dtype]}: {error}") from None
    return protocol.narrowed(name, numbers, dtype).reshape(shape)
