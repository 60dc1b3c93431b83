"""Finds a statement's constants without parsing it, so that statements that differ only in them share a plan.

This is a fast guess, made exact by how it is used. Two statements share a plan only if all the text
between the pieces found here is the same, and so is every piece but those that the binder, on the
first statement, saw as a whole constant and made a parameter. Putting another whole constant of the
same kind in such a place cannot change how anything around it is read.
"""

import re
from collections.abc import Callable, Sequence

from louver.sql.lexing import NUMBER, QUOTED, STRING, Lexeme

# Programs commonly look up keys a thousand at a time. Pieces past this many stay part of a statement's text.
MAX_LIFTED = 2000

# The look-ahead lets the regular expression engine skip quickly to where a piece can begin.
_PIECE = re.compile(
    rf"""(?=[0-9'"./-])({STRING}|(?<![\w$.])(?>{NUMBER})(?![\w.])|{QUOTED}|--[^\n\r]*+|/\*.*?(?:\*/|\Z))""",
    re.DOTALL,
)

Shape = tuple[object, ...]


def lift(sql: str) -> tuple[Shape, list[str]]:
    """The text between the pieces, followed by the kind of each; and the pieces."""
    parts = _PIECE.split(sql, MAX_LIFTED)
    pieces = parts[1::2]
    parts[1::2] = [
        "'" if piece[0] == "'" else "4" if len(piece) < 10 and piece.isdigit() else _kind(piece)
        for piece in pieces
    ]
    return tuple(parts), pieces


def _kind(piece: str) -> str:
    """A number's type depends on its size."""
    if piece.isdigit() and len(piece) < 21:
        return "4" if int(piece) < 2**31 else "8" if int(piece) < 2**63 else "n"
    return "n" if piece[0] in ".0123456789" else piece[0]


def value_of(piece: str) -> str:
    return piece[1:-1].replace("''", "'") if piece[0] == "'" else piece


def constant_starts(sql: str, lexemes: Sequence[Lexeme]) -> dict[int, int]:
    """Where each piece starts that is exactly one constant, with the piece's number."""
    constants = {(lexeme.start, lexeme.end) for lexeme in lexemes if lexeme.kind in ("string", "number")}
    spans = (match.span() for _, match in zip(range(MAX_LIFTED), _PIECE.finditer(sql), strict=False))
    return {span[0]: number for number, span in enumerate(spans) if span in constants}


def without_constants(
    sql: str, lexemes: Sequence[Lexeme], is_name: Callable[[str], bool] | None = None
) -> str:
    """The statement as the audit log records it: no comment, and `?` for each constant.

    One that failed may have a value where a name should be, so it keeps only what `is_name` knows.
    """
    written: list[str] = []
    end = 0
    for lexeme in lexemes[:-1]:
        space = " " if written and lexeme.start > end else ""
        named = lexeme.kind in ("word", "quoted")
        hidden = lexeme.kind in ("string", "number", "bits") or (
            named and is_name and not is_name(lexeme.text)
        )
        written.append(space + ("?" if hidden else sql[lexeme.start : lexeme.end]))
        end = lexeme.end
    return "".join(written)
