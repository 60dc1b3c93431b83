"""Splits a query string into statements, and recognises those that concern only the session.

A string is read whole before any of it runs, so one that holds a write anywhere runs not at all.
"""

import re
from itertools import groupby
from typing import Final

from louver.errors import TOO_BIG, Refusal
from louver.sql.commands.grammar import SESSION_FUNCTIONS, read_command
from louver.sql.commands.kinds import Command, Read
from louver.sql.commands.words import Words
from louver.sql.lexing import lex
from louver.sql.parsing import refuse_writes

MOST_STATEMENTS: Final = 1000

# Matches only a single statement that is the pipeline's to judge.
plain_read: Final = re.compile(
    rf"\s*+select\s++(?!pg_catalog\s*\.\s*(?:{'|'.join(SESSION_FUNCTIONS)})|{'|'.join(SESSION_FUNCTIONS)}|/\*|--)"
    r"[^;]*+;?\s*+",
    re.IGNORECASE | re.ASCII,
).fullmatch


def read_commands(sql: str) -> list[Command]:
    lexemes = lex(sql)[:-1]
    refuse_writes(lexemes)
    statements = [
        list(words) for ends, words in groupby(lexemes, lambda w: w[:2] == ("mark", ";")) if not ends
    ]
    if len(statements) > MOST_STATEMENTS:
        raise Refusal(TOO_BIG, f"a query string may hold at most {MOST_STATEMENTS} statements")
    return [
        read_command(Words(sql, words)) or Read(sql[words[0].start : words[-1].end]) for words in statements
    ]
