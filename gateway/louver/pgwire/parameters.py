"""What a Bind message says: its parameters in text form, and the formats that it asks for."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Final

from louver.errors import Refusal
from louver.pgwire.sending import description
from louver.pipeline import Prepared
from louver.pipeline.statements.express import Repeat
from louver_connectors.types import SqlType
from louver_connectors.values import parameter_text
from louver_connectors.wire import backend, frontend
from louver_connectors.wire.frames import HEADER, Violation, frame
from louver_connectors.wire.frontend import binary_flags

# Longer text and parameters are read on a thread.
QUICK_TO_READ: Final = 8 * 1024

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


@dataclass(slots=True)
class BindForm:
    """All of a Bind and what runs it but the bytes of its values: a client sends the same again and again.

    `types` has the type of each parameter that comes in binary, and None for one in text; it is empty if
    all are text. `start` is what the reply has before its rows.
    """

    cut: Callable[[bytes], tuple[bytes, ...]]
    between: tuple[bytes, ...]
    types: tuple[SqlType | None, ...]
    prepared: Prepared
    binary: tuple[bool, ...]
    start: bytes
    repeat: Repeat | None = None

    @classmethod
    def of(cls, data: bytes, prepared: Prepared | None) -> "BindForm | None":
        """From a Bind with no NULL, if it is of the unnamed portal and `data` then runs that to its end."""
        length = HEADER.unpack_from(data)[1]
        described = RUNS.get(data[1 + length :]) if length > 4 else None
        if prepared is None or described is None:
            return None
        message = frontend.read_bind(data[5 : 1 + length])
        if message.portal or None in parameter_texts(message, prepared.parameter_types):
            return None
        sizes = [11 + len(message.statement) + 2 * len(message.formats)]
        for value in message.values:
            sizes[-1] += 4
            sizes += len(value or b""), 0
        sizes[-1] += len(data) - sum(sizes)
        cut = struct.Struct("".join(f"{size}s" for size in sizes)).unpack
        flags = binary_flags(message.formats, len(message.values))
        types = tuple(
            type if flag else None for type, flag in zip(prepared.parameter_types, flags, strict=False)
        )
        binary = result_flags(message.result_formats, prepared)
        start = backend.BIND_COMPLETE + (description(prepared.fields, binary) if described else b"")
        return cls(cut, cut(data)[::2], types, prepared, binary, start)

    def texts(self, data: bytes) -> list[str] | None:
        """The parameters, if `data`, which has the form's length, has all its form and no NUL in a value."""
        parts = self.cut(data)
        if parts[::2] != self.between:
            return None
        if self.types:
            pairs = zip(parts[1::2], self.types, strict=True)
            texts = [parameter_text(value, type) if type else value.decode() for value, type in pairs]
        else:
            texts = [*map(bytes.decode, parts[1::2])]
        return None if "\0" in "".join(texts) else texts
