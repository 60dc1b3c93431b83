"""Lets long work in Python run in a thread without holding up the queries on the event loop."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

# How long a thread may keep the interpreter, each time that the loop wants it back. A query wants it back
# after each system call, so the usual 5 ms would make it fifty times as slow.
_SWITCH_SECONDS: Final = 0.0001
_USUAL_SECONDS: Final = sys.getswitchinterval()

_under_way: Final[set[object]] = set()


@contextmanager
def giving_way() -> Iterator[None]:
    """Only the event loop's thread may enter it."""
    _under_way.add(work := object())
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        _under_way.remove(work)
        if not _under_way:
            sys.setswitchinterval(_USUAL_SECONDS)
