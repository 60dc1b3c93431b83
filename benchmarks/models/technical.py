"""Source code and technical prose with no personal data in them, from Python's standard library."""

import ast
import sysconfig
from pathlib import Path
from pydoc_data.topics import topics
from typing import Final

_MODULES: Final = (
    *("asyncio/streams", "concurrent/futures/thread", "email/message", "http/cookies", "json/decoder"),
    *("logging/config", "sqlite3/dump", "tomllib/_parser", "urllib/request", "xml/dom/minidom"),
)
_PIECE: Final = 2000


def code(size: int) -> list[str]:
    """Without comments and modules' docstrings, which name authors."""
    pieces = []
    for name in _MODULES:
        tree = ast.parse(Path(sysconfig.get_path("stdlib"), f"{name}.py").read_bytes())
        tree.body = tree.body[ast.get_docstring(tree) is not None :]
        pieces += _pieces(ast.unparse(tree))
    return _spread(pieces, size)


def prose(size: int) -> list[str]:
    """The language reference."""
    return _spread([piece for name in sorted(topics) for piece in _pieces(topics[name])], size)


def _pieces(text: str) -> list[str]:
    pieces = [""]
    for line in text.splitlines(keepends=True):
        if len(pieces[-1]) > _PIECE:
            pieces.append("")
        pieces[-1] += line
    return pieces


def _spread(pieces: list[str], size: int) -> list[str]:
    return pieces[:: max(1, sum(map(len, pieces)) // size)]
