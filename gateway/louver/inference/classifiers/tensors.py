"""The Open Inference Protocol's tensors, read from callers and from upstreams.

A request is taken apart and written afresh, so the upstream gets the values that were checked and
nothing else. No error quotes a value, or anything that an upstream said.
"""

import math
import secrets
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, Final

import msgspec
import numpy as np
from numpy.typing import NDArray

from louver.errors import BAD_VALUE, TOO_BIG, Refusal
from louver_connectors.models.endpoint import EndpointError

Array = NDArray[Any]

MOST_ROWS: Final = 100_000
# About what a number takes in JSON.
BYTES_A_VALUE: Final = 16

_TYPES: Final[dict[str, np.dtype[Any]]] = {
    "BOOL": np.dtype("?"),
    "BYTES": np.dtype(object),
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
}
_LARGEST: Final = {name: float(np.finfo(type).max) for name, type in _TYPES.items() if type.kind == "f"}
# MLServer decodes a tensor by this hint. Any other parameter might change what the upstream computes.
_CONTENT_TYPES: Final = ("np", "pd", "str")
_MALFORMED: Final = (msgspec.DecodeError, UnicodeError, RecursionError)
_TEXT_LEVELS: Final = 7

_Name = Annotated[str, msgspec.Meta(max_length=256)]
_Shape = Annotated[list[Annotated[int, msgspec.Meta(ge=-1)]], msgspec.Meta(max_length=8)]


class Described(msgspec.Struct):
    """A tensor, as a model's metadata describes it."""

    name: _Name
    datatype: _Name
    shape: _Shape


class _Tensor(Described):
    data: list[Any] | None = None
    parameters: dict[str, Any] | None = None


class _Wanted(msgspec.Struct):
    name: _Name


class _Request(msgspec.Struct):
    inputs: Annotated[list[_Tensor], msgspec.Meta(min_length=1, max_length=10_000)]
    id: _Name | None = None
    parameters: dict[str, Any] | None = None
    outputs: list[_Wanted] | None = None


class _Reply(msgspec.Struct):
    outputs: Annotated[list[msgspec.Raw], msgspec.Meta(min_length=1)]


_decode_request: Final = msgspec.json.Decoder(_Request).decode
_decode_reply: Final = msgspec.json.Decoder(_Reply).decode
_decode_tensor: Final = msgspec.json.Decoder(_Tensor).decode


@dataclass(frozen=True, slots=True)
class Tensor:
    """The first axis of `values` is the rows."""

    name: str
    datatype: str
    values: Array
    content_type: str | None = None

    def written(self) -> dict[str, object]:
        fields = {"name": self.name, "datatype": self.datatype, "shape": self.values.shape}
        return {**fields, "data": self.values.ravel().tolist(), **_hint(self.content_type)}


@dataclass(frozen=True, slots=True)
class Batch:
    """Rows for a classifier. `id` and the `wanted` outputs are the caller's own, and stay in the gateway."""

    tensors: Sequence[Tensor]
    content_type: str | None = None
    id: str | None = None
    wanted: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.tensors[0].values)

    @property
    def size(self) -> int:
        return sum(tensor.values.size for tensor in self.tensors)

    def body(self, output: str | None) -> bytes:
        """A request for the upstream's `output`, or for those that it gives unasked."""
        asked = {"outputs": [{"name": output}]} if output else {}
        inputs = [tensor.written() for tensor in self.tensors]
        return msgspec.json.encode({"inputs": inputs, **asked, **_hint(self.content_type)})

    def points(self) -> Array:
        """Each row as numbers, whatever the order of the tensors. A text becomes one of a few levels."""
        parts = []
        for tensor in sorted(self.tensors, key=lambda tensor: tensor.name):
            values = tensor.values
            if tensor.datatype == "BYTES":
                values = np.array([zlib.crc32(text.encode()) % _TEXT_LEVELS for text in values.flat])
            parts.append(values.reshape(len(self), -1))
        return parts[0] if len(parts) == 1 else np.hstack(parts)


def batch_of(rows: Array, name: str = "input", datatype: str = "FP64") -> Batch:
    """For callers within the gateway. The rows are checked as those of any request are."""
    return _batch(_Request([_Tensor(name, datatype, list(rows.shape), rows.ravel().tolist())]), b"")


def read_request(body: bytes, json_size: int | None = None) -> Batch:
    """With `json_size`, the values of some tensors follow the JSON in binary."""
    try:
        request = _decode_request(body[:json_size].removeprefix(b"\xef\xbb\xbf"))
    except _MALFORMED as error:
        cause = str(error)[:200] if isinstance(error, msgspec.DecodeError) else "it is not flat JSON in UTF-8"
        raise Refusal(BAD_VALUE, f"the body is not an inference request: {cause}") from None
    return _batch(request, b"" if json_size is None else body[json_size:])


def read_scores(body: bytes, rows: int, output: str | None) -> Array:
    """The upstream's first output, or the one that is named, with a row for each row that was sent."""
    try:
        tensors = map(_decode_tensor, _decode_reply(body).outputs)
        tensor = next(tensor for tensor in tensors if output in (None, tensor.name))
        scores = _values(tensor, None)
    except (*_MALFORMED, ValueError, StopIteration):
        raise EndpointError("sent a reply that does not have finite scores in the protocol's form") from None
    if scores.dtype == object:
        raise EndpointError("sent text where its scores should be")
    if len(scores) != rows and (rows, scores.ndim) != (1, 1):
        raise EndpointError("sent scores for another number of rows than it was given")
    if sum(length > 1 for length in scores.shape[1:]) > 1:
        raise EndpointError("sent more than one list of scores for a row")
    return scores.reshape(rows, -1)


def write_reply(model: str, batch: Batch, answers: Mapping[str, Array]) -> bytes:
    """With the outputs that the caller named, or with all if it named none of them."""
    outputs = [
        Tensor(name, "FP64" if values.dtype.kind == "f" else "INT64", values).written()
        for name, values in answers.items()
        if name in batch.wanted or batch.wanted.isdisjoint(answers)
    ]
    own = {"model_name": model, "id": secrets.token_hex(8) if batch.id is None else batch.id}
    return msgspec.json.encode({**own, "outputs": outputs})


def _batch(request: _Request, binary: bytes) -> Batch:
    tensors, start = [], 0
    for number, given in enumerate(request.inputs, 1):
        size, piece = (given.parameters or {}).get("binary_data_size"), None
        if type(size) is int and size > 0:
            piece, start = binary[start : start + size], start + size
        try:
            values = _values(given, piece)
        except ValueError as error:
            raise Refusal(BAD_VALUE, f"input {number} {error}") from None
        if len(request.inputs) == values.ndim == 1 and given.datatype != "BYTES":
            values = values[None]
        tensors.append(Tensor(given.name, given.datatype, values, _content_type(given.parameters)))
    if start != len(binary):
        raise Refusal(BAD_VALUE, "the binary data is not of the size that the inputs state")
    if len({tensor.name for tensor in tensors}) < len(tensors):
        raise Refusal(BAD_VALUE, "two inputs have the same name")
    if len({len(tensor.values) for tensor in tensors}) > 1:
        raise Refusal(BAD_VALUE, "every input must have the same number of rows, as the first of its shape")
    if len(tensors[0].values) > MOST_ROWS:
        raise Refusal(TOO_BIG, f"the request is over the limit of {MOST_ROWS:,} rows")
    wanted = frozenset(output.name for output in request.outputs or ())
    return Batch(tensors, _content_type(request.parameters), request.id, wanted)


def _values(tensor: _Tensor, binary: bytes | None) -> Array:
    """Raises a `ValueError` whose text follows the tensor's name. Floats keep all their digits."""
    if (dtype := _TYPES.get(tensor.datatype)) is None:
        raise ValueError(f"must have one of these datatypes: {', '.join(_TYPES)}")
    if min(tensor.shape, default=0) < 1:
        raise ValueError("must have a shape such as [rows, features], with every length 1 or more")
    cells = (tensor.data or []) if binary is None else _unpacked(binary, dtype)
    while (found := set(map(type, cells))) == {list} and len(set(map(len, cells))) == 1:
        cells = list(chain.from_iterable(cells))
    if list in found:
        raise ValueError("must have data that is flat, or nested evenly")
    if len(cells) != math.prod(tensor.shape):
        raise ValueError(f"has {len(cells):,} values, which do not fill its shape")
    if not found <= ({str} if dtype.kind == "O" else {int, float, bool}):
        raise ValueError(f"must hold only {'text' if dtype.kind == 'O' else 'numbers'}, as its datatype says")
    try:
        if dtype.kind == "f":
            values = np.array(cells, np.float64)
            fits = np.abs(values).max() <= _LARGEST[tensor.datatype]
        else:
            values = np.array(cells, dtype)
            fits = values.tolist() == cells
    except (OverflowError, ValueError):
        fits = False
    if not fits:
        raise ValueError(f"has a value that is not a finite {tensor.datatype}")
    return values.reshape(tensor.shape)


def _unpacked(binary: bytes, dtype: np.dtype[Any]) -> list[Any]:
    if dtype.kind != "O":
        if len(binary) % dtype.itemsize:
            raise ValueError("has binary data that ends within a value")
        return list(np.frombuffer(binary, dtype).tolist())
    texts, end = [], 0
    while end < len(binary):
        start = end + 4
        end = start + int.from_bytes(binary[end:start], "little")
        if end > len(binary):
            raise ValueError("has binary data that ends within a value")
        try:
            texts.append(binary[start:end].decode())
        except UnicodeError:
            raise ValueError("has text that is not UTF-8") from None
    return texts


def _content_type(parameters: dict[str, Any] | None) -> str | None:
    named = parameters.get("content_type") if parameters else None
    return named if named in _CONTENT_TYPES else None


def _hint(content_type: str | None) -> dict[str, object]:
    return {"parameters": {"content_type": content_type}} if content_type else {}
