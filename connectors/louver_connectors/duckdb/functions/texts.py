"""Text, bytes, and the conversions between text and other types."""

import base64
import hashlib
import re
import unicodedata
from functools import lru_cache
from typing import Any, Final, cast

import msgspec

from louver_connectors import inputs
from louver_connectors.duckdb.functions.registry import check_size, function, invalid, unsupported
from louver_connectors.inputs.numbers import single
from louver_connectors.quoting import identifier
from louver_connectors.store import QueryFailed
from louver_connectors.types import SqlType
from louver_connectors.values import nested
from louver_connectors.values.numbers import float4_text

# The words that PostgreSQL quotes when they are names: all its keywords but the unreserved ones.
_KEYWORDS: Final = frozenset(
    """
    all analyse analyze and any array as asc asymmetric authorization between bigint binary bit boolean both
    case cast char character check coalesce collate collation column concurrently constraint create cross
    current_catalog current_date current_role current_schema current_time current_timestamp current_user dec
    decimal default deferrable desc distinct do else end except exists extract false fetch float for foreign
    freeze from full grant greatest group grouping having ilike in initially inner inout int integer
    intersect interval into is isnull join lateral leading least left like limit localtime localtimestamp
    national natural nchar none normalize not notnull null nullif numeric offset on only or order out outer
    overlaps overlay placing position precision primary real references returning right row select
    session_user setof similar smallint some substring symmetric table tablesample then time timestamp to
    trailing treat trim true union unique user using values varchar variadic verbose when where window with
    xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi xmlroot xmlserialize
    xmltable
    """.split()  # noqa: SIM905
)
_FORMAT: Final = re.compile(r"%(?:(\d{1,9})\$)?(-*)(\d{1,9}|\*(?:\d{1,9}\$)?)?(.?)", re.DOTALL | re.ASCII)
_ENCODINGS: Final = {"utf8": "utf-8", "latin1": "latin-1", "sqlascii": "utf-8", "win1252": "cp1252"}


@lru_cache(maxsize=256)
def _type(described: str) -> SqlType:
    return msgspec.json.decode(described, type=SqlType)


@function
def input_(text: str, described: str, timezone: str) -> str:
    return inputs.canonical(text, _type(described), timezone)


@function
def float8_out(value: float) -> float:
    return value


@function
def float4_out(value: float) -> str:
    return float4_text(single(value))


@function
def record_fields(record: str) -> list[str | None]:
    return nested.read_record(record)


@function
def initcap(text: str) -> str:
    def cased(character: str, first: bool) -> str:
        changed = character.upper() if first else character.lower()[0]
        return changed if len(changed) == 1 else character

    return "".join(cased(c, not before.isalnum()) for before, c in zip(f" {text}", text, strict=False))


@function
def normalize(text: str, form: str = "NFC") -> str:
    if form.upper() not in ("NFC", "NFD", "NFKC", "NFKD"):
        raise invalid(f"invalid normalization form: {form}")
    return unicodedata.normalize(cast(Any, form.upper()), text)


@function
def quote_ident(name: str) -> str:
    plain = re.fullmatch("[a-z_][a-z0-9_]*", name) and name not in _KEYWORDS
    return name if plain else identifier(name)


@function
def quote_nullable(text: str | None) -> str:
    return "NULL" if text is None else "E" * ("\\" in text) + "'" + re.sub(r"(['\\])", r"\1\1", text) + "'"


@function
def format_(template: str, *values: str | None) -> str:
    following = size = 0

    def take(position: str | None) -> str | None:
        nonlocal following
        following = int(position) if position else following + 1
        if not following:
            raise invalid("format specifies argument 0, but arguments are numbered from 1")
        if following > len(values):
            raise invalid("too few arguments for format()")
        return values[following - 1]

    def field(found: re.Match[str]) -> str:
        nonlocal size
        position, minus, stated, kind = found.groups("")
        if found[0] == "%%":
            return "%"
        if kind not in ("s", "I", "L"):
            raise invalid(
                f'unrecognized format() type specifier "{kind}"'
                if kind
                else "unterminated format() type specifier"
            )
        width = int(
            inputs.canonical((take(stated[1:-1]) if "*" in stated else stated) or "0", SqlType("int4"))
        )
        value = take(position)
        if kind == "I" and value is None:
            raise QueryFailed("22004", "null values cannot be formatted as an SQL identifier")
        text = (
            quote_nullable(value) if kind == "L" else quote_ident(value or "") if kind == "I" else value or ""
        )
        check_size(size := size + max(abs(width), len(text)))
        return text.ljust(abs(width)) if minus or width < 0 else text.rjust(width)

    return _FORMAT.sub(field, template)


@function
def like_escape(pattern: str, escape: str) -> str:
    if len(escape) > 1:
        raise QueryFailed("22025", "invalid escape string")
    special = f"{re.escape(escape)}(.?)|\\\\" if escape else r"(?!)()|\\"
    return re.sub(
        special, lambda found: "\\" + ("\\" if found[1] is None else found[1]), pattern, flags=re.DOTALL
    )


@function
def string_to_table(text: str, separator: str | None, null: str | None = None) -> list[str | None]:
    parts = list(text) if separator is None or not text else text.split(separator) if separator else [text]
    return [None if part == null else part for part in parts]


@function
def encode(data: bytes, form: str) -> str:
    match form.lower():
        case "hex":
            return data.hex()
        case "base64":
            lines = base64.encodebytes(data).decode()
            return lines if len(data) % 57 == 0 else lines.removesuffix("\n")
        case "escape":
            return "".join(
                "\\\\" if byte == 92 else chr(byte) if 0 < byte < 128 else f"\\{byte:03o}" for byte in data
            )
    raise invalid(f'unrecognized encoding: "{form}"')


@function
def decode(text: str, form: str) -> bytes:
    match form.lower():
        case "hex":
            return inputs.read_hex(text)
        case "escape":
            return inputs.read_escaped(text)
        case "base64":
            try:
                return base64.b64decode("".join(text.split()), validate=True)
            except ValueError:
                raise invalid("invalid base64 end sequence") from None
    raise invalid(f'unrecognized encoding: "{form}"')


def _codec(encoding: str) -> str:
    if not (codec := _ENCODINGS.get(re.sub("[-_]", "", encoding.lower()))):
        raise unsupported(f'the encoding "{encoding}"')
    return codec


@function
def convert_to(text: str, encoding: str) -> bytes:
    try:
        return text.encode(_codec(encoding))
    except UnicodeError:
        raise QueryFailed("22P05", f'a character has no equivalent in encoding "{encoding}"') from None


@function
def convert_from(data: bytes, encoding: str) -> str:
    try:
        if b"\0" not in data:
            return data.decode(_codec(encoding))
    except UnicodeError:
        pass
    raise QueryFailed("22021", f'invalid byte sequence for encoding "{encoding.upper()}"')


@function
def digest(algorithm: str, data: bytes) -> bytes:
    return hashlib.new(algorithm, data).digest()


def _check_index(index: int, count: int) -> None:
    if not 0 <= index < count:
        raise QueryFailed("2202E", f"index {index} out of valid range, 0..{count - 1}")


@function
def get_byte(data: bytes, index: int) -> int:
    _check_index(index, len(data))
    return data[index]


@function
def set_byte(data: bytes, index: int, value: int) -> bytes:
    _check_index(index, len(data))
    return data[:index] + bytes([value & 255]) + data[index + 1 :]


@function
def get_bit(data: bytes, index: int) -> int:
    _check_index(index, 8 * len(data))
    return data[index // 8] >> index % 8 & 1


@function
def bit_count(data: bytes) -> int:
    return int.from_bytes(data).bit_count()


@function
def bytes_position(data: bytes, part: bytes) -> int:
    return data.find(part) + 1


@function
def bytes_trim(name: str, data: bytes, removed: bytes) -> bytes:
    return {"btrim": data.strip, "ltrim": data.lstrip, "rtrim": data.rstrip}[name](removed)


@function
def fail(sqlstate: str, message: str) -> str:
    """For where DuckDB wants a constant, and so does not take its own `error`."""
    raise QueryFailed(sqlstate, message)
