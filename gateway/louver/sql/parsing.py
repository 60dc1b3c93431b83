"""From text to sqlglot's tree. Writes are refused here, before any name is looked up."""

import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from sqlglot import exp
from sqlglot.dialects.postgres import Postgres
from sqlglot.errors import SqlglotError

from louver.errors import SYNTAX, WRITE, Refusal
from louver.sql.lexing import Lexeme, lex
from louver.sql.respelling import Respelling, TypeName

# The depth of a tree is bounded by the limits in `respelling` and `binding`, but is more than
# Python allows by default.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 12_000))

WRITES = frozenset(
    """alter analyse analyze call checkpoint cluster comment create delete do drop grant import insert load
    lock merge reassign refresh reindex revoke security truncate update vacuum""".split()  # noqa: SIM905
)
_MAY_WRITE = WRITES | {"into", "for"}
_READS = frozenset({"select", "with", "values", "table", "("})
_DIALECT = Postgres()


class Parsed(NamedTuple):
    tree: exp.Expr
    types: Sequence[TypeName]


def parse(sql: str, lexemes: Sequence[Lexeme] | None = None) -> Parsed:
    """One query, which may end in semicolons. `lexemes` are its own, if the caller has them already."""
    lexemes = list(lexemes or lex(sql))
    refuse_writes(lexemes)
    while len(lexemes) > 1 and lexemes[-2][:2] == ("mark", ";"):
        del lexemes[-2]
    respelling = Respelling(sql, lexemes)
    if any(lexeme[:2] == ("mark", ";") for lexeme in lexemes):
        raise Refusal(SYNTAX, "only one statement can be sent at a time here")
    if lexemes[0].kind == "end":
        raise Refusal(SYNTAX, "the statement is empty")
    if lexemes[0].text not in _READS:
        raise respelling.error(lexemes[0])
    return _parse(respelling)


@lru_cache(maxsize=4096)
def parse_expression(sql: str) -> Parsed:
    """One expression from a policy or from Louver's own code, in which `:name` is a placeholder."""
    lexemes = [Lexeme("word", "select", 0, 0), *lex(sql)]
    refuse_writes(lexemes)
    select, types = _parse(Respelling(sql, lexemes, attributes=True))
    if len(select.expressions) != 1 or sum(map(bool, select.args.values())) != 1:
        raise Refusal(SYNTAX, "one expression is expected here")
    return Parsed(select.expressions[0], types)


def refuse_writes(lexemes: Sequence[Lexeme]) -> None:
    """Gives writes their own error. They could not be planned anyway, as no tree can express one."""
    words = [";", *(text if kind in ("word", "mark") else "" for kind, text, _, _ in lexemes), ""]
    for position in (position for position, word in enumerate(words) if word in _MAY_WRITE):
        before, word, after = words[position - 1 : position + 2]
        if before in (".", "as"):
            continue
        if word in WRITES and (before == ";" or (before in ("(", ")") and _changes(words, position))):
            what = word
        elif word == "into":
            what = "SELECT INTO"
        elif word == "for" and (after in ("update", "share") or "key" in words[position + 1 : position + 3]):
            what = "SELECT FOR UPDATE"
        else:
            continue
        raise refused_write(what)


def refused_write(what: str) -> Refusal:
    return Refusal(WRITE, f"cannot execute {what.upper()}: Louver only reads")


def _changes(words: list[str], position: int) -> bool:
    """Whether a word that could also be a column's name begins a change to data."""
    word, rest = words[position], words[position + 1 : position + 10]
    return (word == "update" and "set" in rest) or rest[0] == ("from" if word == "delete" else "into")


def _parse(respelling: Respelling) -> Parsed:
    respelling.run()
    parser = _DIALECT.parser()
    try:
        (tree,) = parser.parse(respelling.tokens, respelling.sql)
    except (SqlglotError, ValueError, TypeError, AttributeError, IndexError) as error:
        # A token's line holds the number of lexemes that had been read when it was made.
        read = next((found["line"] for found in getattr(error, "errors", ()) if found.get("line")), 0)
        at_end = read >= len(respelling.lexemes) - 1 and respelling.lexemes[-2].kind in ("operator", "mark")
        raise respelling.error(respelling.lexemes[-1 if at_end else read - 1]) from None
    if tree is None:
        raise respelling.error(respelling.lexemes[0])
    return Parsed(tree, respelling.types)
