"""Serializes the messages of onnx.proto. The numbers in this file are their field numbers.

The `onnx` package takes up to a second to import, which every worker and every server would wait
for, and it copies a forest number by number. The tests validate the output with its checker.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

OPSETS = {"": 20, "ai.onnx.ml": 5}
_IR_VERSION = 10
_ML_OPERATORS = frozenset(
    {"ArrayFeatureExtractor", "Imputer", "LabelEncoder", "OneHotEncoder", "TreeEnsemble"}
)
_ELEMENT_TYPES = ("f4", "u1", "i1", "u2", "i2", "i4", "i8", "O", "?", "f2", "f8", "u4", "u8")
ELEMENT_TYPE = {np.dtype(code): number for number, code in enumerate(_ELEMENT_TYPES, 1)}
_FLOAT, _INT, _STRING, _TENSOR, _GRAPH, _FLOATS, _INTS, _STRINGS = 1, 2, 3, 4, 5, 6, 7, 8


class Ints(NamedTuple):
    """Marks an array as an attribute of type INTS, rather than a tensor."""

    values: np.ndarray


class Subgraph(NamedTuple):
    """An attribute that is a graph, as `graph` has written it."""

    message: bytes


def model(graph_message: bytes, metadata: Mapping[str, str]) -> bytes:
    """Write a `ModelProto`, which is a whole file."""
    return b"".join(
        [
            _field(1, _IR_VERSION),
            _field(2, "autoflow"),
            _field(7, graph_message),
            _each(8, map(_pair, OPSETS, OPSETS.values())),
            _each(14, map(_pair, metadata, metadata.values())),
        ]
    )


def graph(
    nodes: Iterable[bytes],
    constants: Iterable[bytes],
    inputs: Iterable[bytes],
    outputs: Iterable[bytes],
) -> bytes:
    """Write a `GraphProto`."""
    return b"".join(
        [
            _each(1, nodes),
            _field(2, "autoflow"),
            _each(5, constants),
            _each(11, inputs),
            _each(12, outputs),
        ]
    )


def node(
    kind: str, inputs: Iterable[str], outputs: Iterable[str], attributes: Iterable[bytes] = ()
) -> bytes:
    domain = _field(7, "ai.onnx.ml") if kind in _ML_OPERATORS else b""
    return _each(1, inputs) + _each(2, outputs) + _field(4, kind) + domain + _each(5, attributes)


def value_info(name: str, dtype: np.dtype, shape: Sequence[int | None], rows: str) -> bytes:
    """Write a `ValueInfoProto`. If the first axis has an unknown length, it is named `rows`."""
    dimensions = [b"" if length is None else _field(1, length) for length in shape]
    if rows and shape and shape[0] is None:
        dimensions[0] = _field(2, rows)
    return _pair(name, _field(1, _pair(ELEMENT_TYPE[dtype], _each(1, dimensions))))


def tensor(array: np.ndarray, name: str = "") -> bytes:
    if array.dtype == object:
        data = _each(6, array.flat)
    else:
        data = _field(9, array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
    return _each(1, array.shape) + _field(2, ELEMENT_TYPE[array.dtype]) + _field(8, name) + data


def attribute(name: str, value: Any) -> bytes:
    """Write an `AttributeProto`. An array becomes a tensor, and a list stays a list."""
    match value:
        case Ints():
            kind, payload = _INTS, _field(8, _varints(value.values))
        case Subgraph():
            kind, payload = _GRAPH, _field(6, value.message)
        case np.ndarray():
            kind, payload = _TENSOR, _field(5, tensor(value))
        case int() | np.integer():
            kind, payload = _INT, _field(3, int(value))
        case float() | np.floating():
            kind, payload = _FLOAT, b"\x15" + struct.pack("<f", value)
        case str() | bytes():
            kind, payload = _STRING, _field(4, value)
        case [str() | bytes(), *_]:
            kind, payload = _STRINGS, _each(9, value)
        case [float() | np.floating(), *_]:
            kind, payload = _FLOATS, _field(7, np.array(value, "<f4").tobytes())
        case _:
            kind, payload = _INTS, _field(8, _varints(np.array(value, np.int64)))
    return _field(1, name) + payload + _field(20, kind)


def _pair(first: Any, second: Any) -> bytes:
    return _field(1, first) + _field(2, second)


def _each(number: int, values: Iterable[Any]) -> bytes:
    return b"".join([_field(number, value) for value in values])


def _field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value % 2**64)
    data = value.encode(errors="replace") if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    """Write seven bits in each byte, the lowest first. The eighth bit says that more follow."""
    if number < 128:
        return number.to_bytes()
    return ((number & 127) | 128).to_bytes() + _varint(number >> 7)


def _varints(values: np.ndarray) -> bytes:
    """Write packed varints. Protobuf allows padding them to one length, so NumPy can do it."""
    numbers = values.astype(np.int64).view(np.uint64)
    length = max(1, math.ceil(int(numbers.max(initial=0)).bit_length() / 7))
    digits = np.empty((len(numbers), length), np.uint8)
    for index in range(length):
        digits[:, index] = (numbers >> np.uint64(7 * index)).astype(np.uint8) | 128
    digits[:, -1] &= 127
    return digits.tobytes()
