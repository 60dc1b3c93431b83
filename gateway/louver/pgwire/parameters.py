"""What a Bind message says: its parameters in text form, and the formats that it asks for."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from louver.errors import Refusal
from louver.pipeline import Prepared
from louver_connectors.types import SqlType
from louver_connectors.values import parameter_text
from louver_connectors.wire import backend, frontend
from louver_connectors.wire.frames import UINT32, Violation, frame
from louver_connectors.wire.frontend import binary_flags

# Longer text and parameters are read on a thread.
QUICK_TO_READ: Final = 8 * 1024

# Read unsigned, the length of a NULL passes the end of any message.
_size = UINT32.unpack_from
_RUN_SYNC: Final = frontend.execute() + frontend.SYNC
# What follows a Bind whose portal is run to its end at once, and whether that describes it first.
RUNS: Final = {frame(b"D", b"P\0") + _RUN_SYNC: True, _RUN_SYNC: False}


def result_flags(formats: tuple[int, ...], prepared: Prepared) -> tuple[bool, ...]:
    return binary_flags(formats, len(prepared.fields)) if formats not in ((), (0,)) else ()


def parameter_texts(message: frontend.Bind, types: Sequence[SqlType]) -> list[str | None]:
    values = message.values
    if len(values) != len(types):
        raise Violation(
            f"bind message supplies {len(values)} parameters, but the statement requires {len(types)}"
        )
    binary = binary_flags(message.formats, len(values)) if message.formats else ()
    texts: list[str | None] = []
    for position, value in enumerate(values):
        if value is None:
            texts.append(None)
            continue
        if binary and binary[position]:
            try:
                text = parameter_text(value, types[position])
            except ValueError:
                raise Refusal(
                    "22P03", f"incorrect binary data format in bind parameter {position + 1}"
                ) from None
        else:
            text = value.decode()
        if "\0" in text:
            raise Refusal("22021", 'invalid byte sequence for encoding "UTF8": 0x00')
        texts.append(text)
    return texts


class Owed(NamedTuple):
    """What a reply has before its rows: `start`, and then perhaps their description."""

    start: bytes
    described: bool
    binary: tuple[bool, ...] = ()


class BindForm(NamedTuple):
    """All of a Bind and what runs it but the values: a client sends the same each time.

    `types` has the type of each parameter that comes in binary, and None for one in text.
    """

    head: bytes
    tail: bytes
    after: int
    types: tuple[SqlType | None, ...]
    prepared: Prepared
    owed: Owed

    @classmethod
    def of(cls, data: bytes, length: int, prepared: Prepared | None) -> "BindForm | None":
        """From a Bind of that length, if it is of the unnamed portal and `data` then runs that to its end."""
        described = RUNS.get(data[1 + length :]) if length > 4 else None
        if (
            prepared is None
            or described is None
            or (message := frontend.read_bind(data[5 : 1 + length])).portal
        ):
            return None
        count = len(parameter_texts(message, prepared.parameter_types))
        binary = binary_flags(message.formats, count) or (False,) * count
        head = data[5 : 11 + len(message.statement) + 2 * len(message.formats)]
        tail = data[length - 1 - 2 * len(message.result_formats) :]
        types = tuple(
            type if flag else None for type, flag in zip(prepared.parameter_types, binary, strict=True)
        )
        owed = Owed(backend.BIND_COMPLETE, described, result_flags(message.result_formats, prepared))
        return cls(head, tail, len(data) - length, types, prepared, owed)

    def texts(self, data: bytes, length: int) -> list[str | None] | None:
        """The parameters, if `data` has this form and they are all values that a store could take."""
        head, tail, after, types, _, _ = self
        if len(data) - length != after or not data.startswith(head, 5):
            return None
        at = 5 + len(head)
        texts: list[str | None] = []
        for type in types:
            start, at = at + 4, at + 4 + _size(data, at)[0]
            text = data[start:at].decode() if type is None else parameter_text(data[start:at], type)
            if "\0" in text:
                return None
            texts.append(text)
        return texts if data[at:] == tail else None
