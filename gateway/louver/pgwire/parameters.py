"""What a Bind message says: its parameters in text form, and the formats that it asks for."""

from collections.abc import Sequence
from typing import Final

from louver.errors import Refusal
from louver.pipeline import Prepared
from louver_connectors.types import SqlType
from louver_connectors.values import parameter_text
from louver_connectors.wire import frontend
from louver_connectors.wire.frames import Violation, frame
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
