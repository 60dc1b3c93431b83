"""What one connection has prepared and set, and so the fewest bytes that run a query on it."""

import re
from collections import OrderedDict
from collections.abc import Sequence
from typing import Final

from louver_connectors.store import Layout, StoreQuery
from louver_connectors.wire import frontend

_CAPACITY: Final = 200
_LONGEST_KEPT: Final = 100_000
# The store reads these words once, when it parses a statement.
_MOMENTARY: Final = re.compile(r"'[^']{0,30}\b(?:now|today|tomorrow|yesterday)\b", re.IGNORECASE)

_RUN: Final = frontend.execute() + frontend.SYNC
# Bitmap scans stay on: they use an index to find rows, and then read those in physical order.
_SET: Final = frontend.parse(
    b"",
    "SELECT WHERE set_config('TimeZone', $1, false) || set_config('enable_indexscan', $2, false)"
    " || set_config('enable_indexonlyscan', $2, false) IS NULL",
)
_SET_ENDS: Final = frontend.bind_ends(b"", 2)


class Statements:
    """`parsing` and `setting` say whether the last request described its statement and changed settings.

    A statement is kept under its time zone and scan settings, since its constants and plan depend on them.
    """

    __slots__ = (
        "_closing",
        "_count",
        "_key",
        "_last",
        "_physical_order",
        "_prepared",
        "parsing",
        "setting",
        "timezone",
    )

    def __init__(self) -> None:
        self._prepared: OrderedDict[tuple[StoreQuery, Layout], tuple[bytes, tuple[bytes, bytes]]] = (
            OrderedDict()
        )
        # The last request, if it neither prepared nor set anything, so that the same again need not.
        self._last: tuple[StoreQuery, Layout, tuple[bytes, bytes]] | None = None
        self._count = 0
        self._closing = b""
        self.timezone: str | None = None
        self._physical_order = self.parsing = self.setting = False

    def request(self, query: StoreQuery, parameters: Sequence[str | None], layout: Layout) -> bytes:
        if (last := self._last) is not None and last[0] is query and last[1] is layout:
            return frontend.bind(last[2], parameters) + _RUN
        self._key = key = query, layout
        self._last = None
        prepared, before = self._prepared.get(key), b""
        self.parsing = not prepared
        self.setting = layout.timezone != self.timezone or query.physical_order != self._physical_order
        if self.setting:
            self.timezone, self._physical_order = layout.timezone, query.physical_order
            values = layout.timezone, "off" if query.physical_order else "on"
            before = _SET + frontend.bind(_SET_ENDS, values) + frontend.execute()
        if prepared:
            self._prepared.move_to_end(key)
            self._last = None if self.setting else (query, layout, prepared[1])
            return before + frontend.bind(prepared[1], parameters) + _RUN
        name, ends = self._add(query, layout)
        closing, self._closing = self._closing, b""
        parse = frontend.parse(name, query.sql, [type.oid for type in query.parameter_types])
        return b"".join(
            (closing, before, parse, frontend.describe_statement(name), frontend.bind(ends, parameters), _RUN)
        )

    def forget(self) -> None:
        """Has the last statement parsed and planned afresh when it next runs."""
        self._last = None
        if prepared := self._prepared.pop(self._key, None):
            self._closing += frontend.close_statement(prepared[0])

    def moved_to(self, timezone: str) -> None:
        """The store says that its session is now in this time zone."""
        self.timezone, self._last = timezone, None

    def failed(self) -> None:
        """The last request was rolled back, and with it any settings that it changed."""
        self.forget()
        if self.setting:
            self.timezone = None

    def _add(self, query: StoreQuery, layout: Layout) -> tuple[bytes, tuple[bytes, bytes]]:
        self._count += 1
        keep = len(query.sql) <= _LONGEST_KEPT and not _MOMENTARY.search(query.sql)
        name = b"s%d" % self._count if keep else b""
        prepared = name, frontend.bind_ends(name, len(query.parameter_types), layout.binary)
        if keep:
            self._prepared[query, layout] = prepared
        if len(self._prepared) > _CAPACITY:
            self._closing += frontend.close_statement(self._prepared.popitem(last=False)[1][0])
        return prepared
