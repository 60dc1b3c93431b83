"""PostgreSQL's regular expressions on RE2, which takes linear time and can prefer the longest match.

What RE2 lacks, which is back references and lookarounds, is refused.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, Final, NamedTuple

import re2

from louver_connectors.duckdb.functions.registry import check_size, function, invalid, unsupported, vector
from louver_connectors.store import QueryFailed
from louver_connectors.values.nested import Array, array_text

_SPACE: Final = r"\s\v\x{1680}\x{2000}-\x{2006}\x{2008}-\x{200a}\x{2028}\x{2029}\x{205f}\x{3000}"
_CLASSES: Final = {
    "d": "0-9", "s": _SPACE, "w": r"\pL\p{Nd}_", "[:alpha:]": r"\pL", "[:alnum:]": r"\pL\p{Nd}",
    "[:upper:]": r"\p{Lu}", "[:lower:]": r"\p{Ll}", "[:space:]": _SPACE, "[:word:]": r"\pL\p{Nd}_",
}  # fmt: skip
_CHARACTERS: Final = {"a": 7, "b": 8, "B": 92, "e": 27, "f": 12, "n": 10, "r": 13, "t": 9, "v": 11, "0": 0}
_ANCHORS: Final = {"A": r"\A", "Z": r"\z", "y": r"\b", "Y": r"\B", "m": r"\b", "M": r"\b"}
_ESCAPE: Final = r"\\(?:x[0-9a-fA-F]+|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.?)"
_TOKEN: Final = re.compile(
    rf"{_ESCAPE}|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]|\(\?<?[=!:]|(?:[*+?]|\{{\d+(?:,\d*)?\}})\??|.",
    re.DOTALL,
)
_IN_BRACKETS: Final = re.compile(rf"{_ESCAPE}|\[:\w+:\]|\[", re.DOTALL)
_SIMILAR: Final = {"%": ".*", "_": ".", "(": "(?:", ".": r"\.", "^": r"\^", "$": r"\$", "\\": "\\\\"}


def _malformed(cause: str) -> QueryFailed:
    return QueryFailed("2201B", f"invalid regular expression: {cause}")


def _character(escape: str) -> str:
    body = escape[1:]
    if body in _CHARACTERS or len(body) > 1:
        return rf"\x{{{_CHARACTERS[body] if body in _CHARACTERS else int(body[1:], 16):x}}}"
    if body.isdigit():
        raise unsupported("a back reference in a regular expression")
    if not body or (body.isascii() and body.isalpha()):
        raise _malformed("invalid escape \\ sequence")
    return rf"\x{{{ord(body):x}}}"


def _in_brackets(found: re.Match[str]) -> str:
    token = found[0]
    if token[0] == "[":
        return _CLASSES.get(token, r"\[" if token == "[" else token)
    return token if token[1:] in ("D", "S", "W") else _CLASSES.get(token[1:]) or _character(token)


def _piece(token: str, lines: bool) -> str:
    if token[0] == "\\":
        if members := _CLASSES.get(token[1:].lower()):
            return f"[{'^' * token[1].isupper()}{members}]"
        return _ANCHORS.get(token[1:]) or _character(token)
    if token[0] == "[" and len(token) > 1:
        return "[" + _IN_BRACKETS.sub(_in_brackets, token[1:-1]) + r"\n" * (lines and token[1] == "^") + "]"
    if token.startswith("(?") and token != "(?:":
        raise unsupported("a lookahead or lookbehind in a regular expression")
    return token


@lru_cache(maxsize=256)
def _compiled(pattern: str, flags: str) -> Any:
    if stray := re.search("[^bceimnpqstwxg]", flags):
        raise invalid(f'invalid regular expression option: "{stray[0]}"')
    if embedded := re.match(r"\(\?([a-z]+)\)|\*\*\*([=:])", pattern):
        pattern, flags = pattern[embedded.end() :], flags + (embedded[1] or "q" * (embedded[2] == "="))
    if set(flags) & set("be"):
        raise unsupported("a basic or extended POSIX regular expression")
    newline = re.sub("[^mnpsw]", "", f"s{flags}")[-1]
    tokens = [f"\\x{ord(c):02x}" for c in pattern] if "q" in flags else _TOKEN.findall(pattern)
    tokens = [token for token in tokens if not ("x" in flags and token.isspace())]
    options = re2.Options()
    options.log_errors = False
    # The first quantifier decides whether the whole expression prefers a long match or a short one.
    options.longest_match = not next((len(t) > 1 and t[-1] == "?" for t in tokens if t[0] in "*+?{"), False)
    modes = "i" * (flags.rfind("i") > flags.rfind("c")) + "s" * (newline in "sw") + "m" * (newline in "mnw")
    body = "".join(_piece(token, newline in "mnp") for token in tokens)
    if tokens and tokens[0][0] in "*+?":
        raise _malformed("quantifier operand invalid")
    try:
        return re2.compile(f"(?{modes}){body}" if modes else body, options)
    except re2.error as error:
        raise _malformed(error.args[0].decode(errors="replace").partition(":")[0]) from None


@function
def regex(pattern: str, flags: str = "") -> str:
    """The same expression in RE2's syntax, for DuckDB's own functions."""
    return str(_compiled(pattern, _once("regexp_like", flags)).pattern)


@function
def like_regex(pattern: str) -> str:
    pieces = re.findall(r"\\?.", pattern, re.DOTALL)
    if pieces[-1:] == ["\\"]:
        raise QueryFailed("22025", "LIKE pattern must not end with escape character")
    return "(?s)" + "".join(
        {"%": ".*", "_": "."}.get(piece) or rf"\x{{{ord(piece[-1]):x}}}" for piece in pieces
    )


@function
def similar_to_escape(pattern: str, escape: str = "\\") -> str:
    if len(escape) > 1:
        raise QueryFailed("22025", "invalid escape string")
    separators = [")(?:", ")("]

    def piece(token: str) -> str:
        if not escape or token[0] != escape:
            # What comes before the part that `substring` returns takes as little as it can.
            lazy = token == "%" and len(separators) == 2 and f'{escape}"' in tokens
            return _SIMILAR.get(token, token) + "?" * lazy
        if token[1:] != '"':
            return f"\\{token[1:]}" if token[1:] else ""
        if not separators:
            raise QueryFailed(
                "2200C", "SQL regular expression may not contain more than two escape-double-quote separators"
            )
        return separators.pop()

    tokens = re.findall(rf"{re.escape(escape) or '(?!)'}.?|\[[^\]]*\]|.", pattern, re.DOTALL)
    return f"^(?:{''.join(map(piece, tokens))})$"


def _once(name: str, flags: str) -> str:
    if "g" in flags:
        raise invalid(f'{name}() does not support the "global" option')
    return flags


class _Match(NamedTuple):
    """The whole match is group 0. A group that took no part spans -1 to -1."""

    text: str
    spans: list[tuple[int, int]]

    def group(self, number: int) -> str | None:
        begin, end = self.spans[number] if number < len(self.spans) else (-1, -1)
        return None if begin < 0 else self.text[begin:end]


def _matches(text: str, pattern: str, flags: str, start: int = 1, **counts: int) -> Iterator[_Match]:
    for name, value in {"start": start, **counts}.items():
        if value < (name in ("start", "n")):
            raise invalid(f'invalid value for parameter "{name}": {value}')
    compiled, searched = _compiled(pattern, flags), text
    if not text.isascii() and re.search(r"\\[bB]", compiled.pattern):
        # To RE2 only ASCII makes words, so an underscore stands in for each other letter.
        if not pattern.isascii() or re.search(r"_|\[:|\\[uUx]", pattern):
            raise unsupported("a word boundary together with letters beyond ASCII")
        searched = re.sub(r"[^\W\0-\x7f]", "_", text)
    for found in compiled.finditer(searched, start - 1) if start <= len(text) + 1 else ():
        yield _Match(text, [found.span(group) for group in range(compiled.groups + 1)])


def _groups(found: _Match) -> Array:
    return vector([found.group(number) for number in range(1, len(found.spans)) or [0]])


@function
def regexp_like(text: str, pattern: str, flags: str) -> bool:
    return any(_matches(text, pattern, _once("regexp_like", flags)))


@function
def regexp_match(text: str, pattern: str, flags: str = "") -> Array | None:
    return next(map(_groups, _matches(text, pattern, _once("regexp_match", flags))), None)


@function
def regexp_matches(text: str, pattern: str, flags: str = "") -> list[str]:
    return [
        array_text(_groups(found))
        for found in islice(_matches(text, pattern, flags), None if "g" in flags else 1)
    ]


@function
def matched_substring(text: str, pattern: str, escape: str = "", similar: bool = False) -> str | None:
    found = regexp_match(text, similar_to_escape(pattern, escape) if similar else pattern)
    return found.elements[0] if found else None


@function
def regexp_count(text: str, pattern: str, start: int = 1, flags: str = "") -> int:
    return sum(1 for _ in _matches(text, pattern, _once("regexp_count", flags), start))


def _nth(text: str, pattern: str, start: int, n: int, flags: str, group: int) -> tuple[int, int]:
    found = next(islice(_matches(text, pattern, flags, start, n=n, subexpr=group), max(n - 1, 0), None), None)
    if found is None or group > max(len(found.spans) - 1, 1):
        return -1, -1
    return found.spans[min(group, len(found.spans) - 1)]


@function
def regexp_instr(
    text: str, pattern: str, start: int = 1, n: int = 1, end: int = 0, flags: str = "", group: int = 0
) -> int:
    if end not in (0, 1):
        raise invalid(f'invalid value for parameter "endoption": {end}')
    return _nth(text, pattern, start, n, _once("regexp_instr", flags), group)[end] + 1


@function
def regexp_substr(
    text: str, pattern: str, start: int = 1, n: int = 1, flags: str = "", group: int = 0
) -> str | None:
    begin, end = _nth(text, pattern, start, n, _once("regexp_substr", flags), group)
    return None if begin < 0 else text[begin:end]


@function
def regexp_replace(text: str, pattern: str, replacement: str, flags: str = "") -> str:
    return regexp_replace_at(text, pattern, replacement, 1, int("g" not in flags), flags)


@function
def regexp_replace_at(
    text: str, pattern: str, replacement: str, start: int, n: int = 1, flags: str = ""
) -> str:
    """An `n` of 0 replaces every match."""
    matches = _matches(text, pattern, flags, start, occurrence=n)
    parts = re.split(r"\\([1-9&\\])", replacement)
    pieces, done, size = [], 0, 0
    for found in islice(matches, n - 1, n) if n > 0 else matches:
        groups = {"&": found.group(0), "\\": "\\"} | {
            str(i): found.group(i) for i in range(1, len(found.spans))
        }
        new = [groups.get(part) or "" if position % 2 else part for position, part in enumerate(parts)]
        check_size(size := size + sum(map(len, new)))
        pieces += [text[done : found.spans[0][0]], *new]
        done = found.spans[0][1]
    return "".join(pieces) + text[done:]


@function
def regexp_split_to_table(text: str, pattern: str, flags: str = "") -> list[str]:
    pieces, done = [], 0
    for found in _matches(text, pattern, _once("regexp_split_to_array", flags)):
        if found.spans[0][0] < len(text) and found.spans[0][1] > done:
            pieces.append(text[done : found.spans[0][0]])
            done = found.spans[0][1]
    return [*pieces, text[done:]]
