"""One query of a plan, from its parameters' values to its masked rows.

All that one session's runs of it have in common is worked out once, as point queries are the hot path.
"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from louver.masks.keyed import KeyedMask
from louver.sql.attributes import attribute_text
from louver.sql.lifting import value_of
from louver.sql.literals import canonical
from louver.sql.plan import Fetch, Planning
from louver.sql.shuffling import SALT
from louver.sql.tree import Parameter
from louver_connectors.store import Batch, Cursor, Layout, PromptCursor
from louver_connectors.types import INT8, INTEGERS, STRINGS

if TYPE_CHECKING:
    from louver.pipeline.session import Session

# Masking more than this many bytes at once is left to a thread.
_LOOP_BYTES = 2**15
_VARYING = ("client", "literal")


def value(
    parameter: Parameter, session: Session, pieces: Sequence[str], given: Sequence[str | None]
) -> str | None:
    """`pieces` are the statement's literals, and `given` the client's parameters."""
    mask, text = parameter.token, _written(parameter, session, pieces, given)
    return text if mask is None or text is None else session.gateway.keyring.reverse(mask, text)


def _written(
    parameter: Parameter, session: Session, pieces: Sequence[str], given: Sequence[str | None]
) -> str | None:
    """The value before a token is turned back."""
    origin, key, mask = parameter.origin, parameter.key, parameter.token
    text: str | None
    if origin == "client":
        text = given[int(key) - 1]
    elif origin == "literal":
        text = value_of(pieces[int(key)])
    elif origin == "attribute":
        text = attribute_text(parameter, session.attributes)
    elif origin == "constant":
        text = str(key)
    else:
        text = session.gateway.salt if parameter == SALT else session.settings.get(str(key))
    if mask and text is not None and mask.type.name not in STRINGS:
        text = canonical(text, INT8 if mask.type.name in INTEGERS else mask.type.bare)
        # 7.00 is the token 7.
        text = text.rstrip("0").removesuffix(".") if "." in text else text
    return text


class Fetcher:
    """Runs one of a plan's queries for a session. It is valid while the role and `settings` stay the same."""

    def __init__(self, session: Session, planning: Planning, fetch: Fetch, binary: tuple[bool, ...]) -> None:
        self.settings = session.settings.values
        self._fetch, self._query = fetch, fetch.written.query
        self._execute = session.store.execute
        self._timeout = session.timeout
        parameters = fetch.written.parameters
        self._writer = planning.writer() if parameters and not self._query.parameter_types else None
        as_given = {at for at, each in enumerate(parameters) if each.origin == "client" and not each.token}
        self._as_given = [(at, int(parameters[at].key) - 1) for at in as_given]
        self._varying = [
            (at, each) for at, each in enumerate(parameters) if each.origin in _VARYING and at not in as_given
        ]
        self._tokens: dict[KeyedMask, list[int]] = {}
        for at, each in self._varying:
            if each.token:
                self._tokens.setdefault(each.token, []).append(at)
        self._values = [
            None if each.origin in _VARYING else value(each, session, (), ()) for each in parameters
        ]
        keyring, masks = session.gateway.keyring, dict(fetch.masks)
        self.functions = [(index, keyring.function(mask)) for index, mask in fetch.masks]
        self.blocks = any(map(keyring.blocks, masks.values()))
        self._layout = self._real = Layout(fetch.types, binary, session.settings.timezone)
        if masks:
            unmasked = tuple(flag and index not in masks for index, flag in enumerate(binary))
            self._real = Layout(fetch.written.types, unmasked, self._layout.timezone)

    def start(self, session: Session, pieces: Sequence[str], given: Sequence[str | None]) -> Cursor:
        return self.masking(self.execute(self.values(session, pieces, given)))

    def values(
        self, session: Session, pieces: Sequence[str], given: Sequence[str | None]
    ) -> list[str | None]:
        values = self._values.copy()
        for at, index in self._as_given:
            values[at] = given[index]
        for at, parameter in self._varying:
            values[at] = _written(parameter, session, pieces, given)
        for mask, places in self._tokens.items():
            tokens = {at: token for at in places if (token := values[at]) is not None}
            found = session.gateway.keyring.reverse_many(mask, [*tokens.values()])
            for at, real in zip(tokens, found, strict=True):
                values[at] = real
        return values if self._writer is None else self._fetch.written.constants(self._writer, values)

    def execute(self, values: list[str | None]) -> PromptCursor:
        """Its rows are not masked."""
        return self._execute(self._query, values, self._real, self._timeout)

    def masked(self, batch: Batch) -> Batch:
        return batch.map_columns(self.functions, self._layout)

    def masking(self, cursor: Cursor) -> Cursor:
        return _Masking(cursor, self) if self.functions else cursor


class _Masking:
    """A cursor whose real values are masked before anything else sees them."""

    __slots__ = ("_cursor", "_fetcher")

    def __init__(self, cursor: Cursor, fetcher: Fetcher) -> None:
        self._cursor = cursor
        self._fetcher = fetcher

    async def fetch(self) -> Batch | None:
        batch = await self._cursor.fetch()
        if batch is None:
            return None
        if self._fetcher.blocks or batch.nbytes > _LOOP_BYTES:
            return await asyncio.to_thread(self._fetcher.masked, batch)
        return self._fetcher.masked(batch)

    def close(self) -> None:
        self._cursor.close()
