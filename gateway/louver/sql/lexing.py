"""Splits SQL into lexemes exactly where PostgreSQL would, in time linear in its length."""

import re
from typing import Literal, NamedTuple, cast

from louver.errors import SYNTAX, TOO_BIG, UNSUPPORTED, Refusal

MAX_STATEMENT = 2**20
MAX_NAME_BYTES = 63

Kind = Literal["word", "quoted", "string", "bits", "number", "parameter", "operator", "mark", "end"]


class Lexeme(NamedTuple):
    """A word's text is folded to lower case, and a quoted name's or a string's is unescaped."""

    kind: Kind
    text: str
    start: int
    end: int


NUMBER = r"(?:[0-9]+\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?"
STRING = r"'(?:[^']++|'')*+'"
QUOTED = r'"(?:[^"]++|"")*+"'
# A-Z, a-z, the underscore and all beyond ASCII. Written as a range up to U+10FFFF, it is slow to compile.
_LETTER = r"[^\x00-@\[-^`{-\x7f]"
# Two strings are one if only space with a line break stands between them.
_BREAK = r"[ \t\f]*+(?:--[^\n\r]*+)?[\n\r](?:[ \t\n\r\f]++|--[^\n\r]*+)*+"
_ESCAPED = r"'(?:[^'\\]++|''|\\.)*+'"
_LEXEME = re.compile(
    rf"""(?:[ \t\n\r\f]++|--[^\n\r]*+)*+(?:
        (?P<escaped>[eE]{_ESCAPED})
      | (?P<bits>[bBxX]{STRING})
      | (?P<unclosed>[eE]')
      | (?P<unicode>[uU]&['"])
      | (?P<string>[nN]?{STRING}(?:{_BREAK}{STRING})*+)
      | (?P<word>{_LETTER}(?:{_LETTER}++|[0-9$])*+)
      | (?P<number>(?>{NUMBER}))(?!{_LETTER})
      | (?P<mark>::|:=|[(),;:\[\]]|\.(?![0-9]))
      | (?P<comment>/\*)
      | (?P<operator>(?:(?!--|/\*)[-+*/<>=~!@\#%^&|`?]){{1,63}})
      | (?P<quoted>{QUOTED})
      | (?P<parameter>\$[0-9]{{1,9}}+)
      | (?P<dollar>\$(?:{_LETTER}(?:{_LETTER}|[0-9])*+)?\$)
      | (?P<end>\Z)
      | (?P<stray>\w+|.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_STRING_PART = re.compile(rf"--[^\n\r]*+|({STRING})")
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_ESCAPE = re.compile(
    rb"''|\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*)|U([0-9a-fA-F]{8})|(.))",
    re.DOTALL,
)
_CONTROLS = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_FOLD = {code: code + 32 for code in range(65, 91)}
_UNTERMINATED = {"'": "quoted string", "e'": "quoted string", "E'": "quoted string", '"': "quoted identifier"}


def lex(sql: str) -> list[Lexeme]:
    """The lexemes of `sql`, without comments, and one of kind `end`."""
    if len(sql) > MAX_STATEMENT:
        raise Refusal(TOO_BIG, f"the statement is longer than {MAX_STATEMENT:,} characters")
    if "\0" in sql:
        raise Refusal("22021", 'invalid byte sequence for encoding "UTF8": 0x00')
    lexemes: list[Lexeme] = []
    position = 0
    while match := _LEXEME.match(sql, position):
        group = match.lastgroup or ""
        text, (start, position) = match[group], match.span(group)
        kind: Kind
        if group == "word":
            kind, text = "word", _clip(text.lower() if text.isascii() else text.translate(_FOLD))
        elif group in ("mark", "number", "parameter", "bits"):
            kind = cast(Kind, group)
        elif group == "operator":
            # So that `a<-1` compares with minus one, an operator of SQL's own signs cannot end in a sign.
            if len(text) > 1 and not set(text) & set("~!@#%^&|`?"):
                text = text[0] + text[1:].rstrip("+-")
            kind, position = "operator", start + len(text)
        elif group == "string":
            kind, text = "string", "".join(p[1:-1].replace("''", "'") for p in _STRING_PART.findall(text))
        elif group == "quoted" and len(text) > 2:
            kind, text = "quoted", _clip(text[1:-1].replace('""', '"'))
        elif group == "escaped":
            kind, text = "string", _unescape(text[2:-1])
        elif group == "dollar":
            close = sql.find(text, position)
            if close < 0:
                raise Refusal(SYNTAX, "unterminated dollar-quoted string")
            kind, text, position = "string", sql[position:close], close + len(text)
        elif group == "comment":
            position = _comment_end(sql, position)
            continue
        elif group == "end":
            break
        elif group == "unicode":
            raise Refusal(
                UNSUPPORTED, "U& constants are not supported", "Write the character itself, or E'\\uXXXX'."
            )
        elif text in _UNTERMINATED:
            raise Refusal(SYNTAX, f"unterminated {_UNTERMINATED[text]}")
        else:
            raise Refusal(SYNTAX, f'syntax error at or near "{text[:40]}"')
        lexemes.append(Lexeme(kind, text, start, position))
    return [*lexemes, Lexeme("end", "", len(sql), len(sql))]


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def syntax_error(sql: str, lexeme: Lexeme | None) -> Refusal:
    """At that lexeme, or at the end."""
    if lexeme is None or lexeme.kind == "end":
        return Refusal(SYNTAX, "syntax error at end of input")
    return Refusal(SYNTAX, f'syntax error at or near "{sql[lexeme.start : lexeme.end][:MAX_NAME_BYTES]}"')


def _clip(name: str) -> str:
    return name if len(name) < 16 else name.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")


def _comment_end(sql: str, position: int) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(sql, position):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    raise Refusal(SYNTAX, "unterminated /* comment")


def _unescape(text: str) -> str:
    def one(match: re.Match[bytes]) -> bytes:
        octal, hexadecimal, units, point, other = match.groups()
        if octal or hexadecimal:
            return bytes([int(octal, 8) % 256 if octal else int(hexadecimal, 16)])
        if units:
            return bytes.fromhex(units.translate(None, b"u\\").decode()).decode("utf-16-be").encode()
        return chr(int(point, 16)).encode() if point else _CONTROLS.get(other, other or b"'")

    try:
        value = _ESCAPE.sub(one, text.encode()).decode()
    except (ValueError, OverflowError):
        value = "\0"
    if "\0" in value:
        raise Refusal("22021", 'invalid byte sequence for encoding "UTF8"')
    return value
