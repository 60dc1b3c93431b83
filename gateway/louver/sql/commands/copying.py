"""Reads COPY, in both of its syntaxes. Only COPY ... TO STDOUT passes."""

from typing import Final

from louver.errors import BAD_VALUE, FORBIDDEN, SYNTAX, UNSUPPORTED, Refusal
from louver.sql.commands.kinds import Copy
from louver.sql.commands.words import Words
from louver.sql.lexing import quoted
from louver.sql.parsing import refused_write

_TEXT_OPTIONS: Final = ("delimiter", "null", "quote", "escape", "encoding")
_OPTIONS_OF: Final = {
    "binary": {"encoding"},
    "text": {"encoding", "delimiter", "null", "header"},
    "csv": {*_TEXT_OPTIONS, "header", "force_quote"},
}


def read_copy(words: Words) -> Copy:
    options = {"format": "binary"} if words.take("binary") else {}
    sql = _source(words)
    if words.expect("to", "from") == "from":
        raise refused_write("COPY FROM")
    if not words.take("stdout"):
        if words.kind != "string" and words.peek() != "program":
            raise words.unexpected()
        raise Refusal(FORBIDDEN, "COPY may write only to the client", "Use TO STDOUT, or psql's \\copy.")
    words.take("with")
    forced: tuple[str, ...] | None = ()
    modern = words.peek() == "("
    parts = words.parenthesized() if modern else [words]
    for part in parts:
        while part:
            name, value = _option(part) if modern else _old_option(part)
            if name in options:
                raise Refusal(SYNTAX, "conflicting or redundant options")
            options[name] = value
            if name == "force_quote":
                forced = None if part.take("*") else _columns(part) if modern else _names(part)
            if modern:
                part.finish()
    return _checked(sql, options, forced)


def _source(words: Words) -> str:
    if words.peek() == "(":
        inside = words.parenthesized(split=False)
        return (inside[0] if inside else Words("", [])).rest()
    table = ".".join(map(quoted, _names(words, ".")))
    columns = ", ".join(map(quoted, _columns(words))) if words.peek() == "(" else "*"
    return f"SELECT {columns} FROM {table}"


def _names(words: Words, separator: str = ",") -> tuple[str, ...]:
    names = [words.name()]
    while words.take(separator):
        names.append(words.name())
    return tuple(names)


def _columns(words: Words) -> tuple[str, ...]:
    words.expect("(")
    names = _names(words)
    words.expect(")")
    return names


def _option(words: Words) -> tuple[str, str]:
    name = words.name()
    if name == "force_quote" or (name == "header" and not words):
        return name, "true"
    return name, words.value("word", "quoted", "string", "number")


def _old_option(words: Words) -> tuple[str, str]:
    name = words.expect("binary", "csv", "header", "force quote", *_TEXT_OPTIONS)
    if name in ("binary", "csv"):
        return "format", name
    if name not in _TEXT_OPTIONS:
        return name.replace(" ", "_"), "true"
    words.take("as")
    return name, words.value("string")


def _checked(sql: str, options: dict[str, str], forced: tuple[str, ...] | None) -> Copy:
    form = options.pop("format", "text")
    if form not in _OPTIONS_OF:
        raise Refusal(BAD_VALUE, f'COPY format "{form[:63]}" not recognized', "Use text, csv or binary.")
    for name in options.keys() - _OPTIONS_OF[form]:
        if name in _OPTIONS_OF["csv"]:
            raise Refusal(UNSUPPORTED, f"COPY option {name} does not apply to the {form} format")
        raise Refusal(SYNTAX, f'option "{name[:63]}" not recognized')
    if options.get("encoding", "utf8").lower().replace("-", "") not in ("utf8", "unicode"):
        raise Refusal(UNSUPPORTED, "COPY writes only UTF8")
    header = options.get("header", "false").lower()
    if header not in ("true", "on", "1", "false", "off", "0"):
        raise Refusal(SYNTAX, "header requires a Boolean value")
    csv = form == "csv"
    delimiter = options.get("delimiter", "," if csv else "\t")
    null = options.get("null", "" if csv else "\\N")
    quote = options.get("quote", '"')
    escape = options.get("escape", quote)
    for name, character in (("delimiter", delimiter), ("quote", quote), ("escape", escape)):
        if len(character.encode()) != 1:
            raise Refusal(UNSUPPORTED, f"COPY {name} must be a single one-byte character")
    if delimiter in ("\r\n" + (quote if csv else "\\.abcdefghijklmnopqrstuvwxyz0123456789")):
        raise Refusal(BAD_VALUE, f"COPY delimiter cannot be {delimiter!r}")
    if set(null) & {"\r", "\n", delimiter, quote if csv else "\n"}:
        raise Refusal(BAD_VALUE, "COPY null must not hold a line break, the delimiter or the quote")
    with_header = header in ("true", "on", "1")
    if form == "binary":
        return Copy(sql, "binary")
    return Copy(sql, "csv" if csv else "text", delimiter, null, with_header, quote, escape, forced)
