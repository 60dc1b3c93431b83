"""Splits a query string into statements, and recognises those that concern only the session.

A string is read whole before any of it runs, so one that holds a write anywhere runs not at all.
"""

import re
from itertools import groupby
from typing import Final

from louver.errors import TOO_BIG, Refusal
from louver.sql.commands.grammar import SESSION_FUNCTIONS, read_command, refused_write
from louver.sql.commands.kinds import Command, Read
from louver.sql.commands.words import Word, Words, scan

MOST_STATEMENTS: Final = 1000

# Matches only what `read_commands` would give back as one `Read`.
plain_read: Final = re.compile(
    rf"\s*+select\s++(?!pg_catalog\s*\.\s*(?:{'|'.join(SESSION_FUNCTIONS)})|{'|'.join(SESSION_FUNCTIONS)}|/\*|--)"
    r"[^;]*+;?\s*+",
    re.IGNORECASE | re.ASCII,
).fullmatch

# Searched in a statement's bare words and marks. The binder finds these too, but only when its turn comes.
_INNER_WRITE: Final = re.compile(
    r"(?<! as)(?<! \.) (?:(insert|merge) into|(delete) from(?<=[()] delete from)|(into)"
    r"|(for (?:no key update|key share|update|share))"
    r"|(update)(?<=[()] update) (?:\S+ ){1,7}?set) "
)


def read_commands(sql: str) -> list[Command]:
    statements: list[list[Word]] = []
    for is_separator, words in groupby(scan(sql), lambda word: word.text == ";"):
        if not is_separator:
            statements.append(list(words))
        if len(statements) > MOST_STATEMENTS:
            raise Refusal(TOO_BIG, f"a query string may hold at most {MOST_STATEMENTS} statements")
    if len(statements) > 1:
        for statement in statements:
            _refuse_inner_write(statement)
    return [
        read_command(Words(sql, statement)) or Read(sql[statement[0].start : statement[-1].end])
        for statement in statements
    ]


def _refuse_inner_write(statement: list[Word]) -> None:
    outline = " ".join(word.text if word.kind in ("word", "mark") else "?" for word in statement)
    if found := _INNER_WRITE.search(f" {outline} "):
        words = found[found.lastindex or 0]
        raise refused_write(f"select {words}" if found[3] or found[4] else words)
