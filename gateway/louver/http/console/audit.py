"""Searches the audit log. What was searched for is not recorded, as it may be someone's name."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from typing import Any, Final, NamedTuple

import msgspec
from aiohttp import web

from louver.errors import BAD_VALUE, Refusal
from louver.http.console.pages import Visit
from louver.state.searching import search

RECORDS_A_PAGE: Final = 50


class Entry(NamedTuple):
    at: str
    kind: str
    user: str
    login: str
    role: str
    source: str
    door: str
    rows: str
    error: str
    sql: str
    details: str


async def show(visit: Visit) -> web.Response:
    entries = _entries(visit)
    response = await visit.page("audit", lambda: {"entries": visit.part(entries, RECORDS_A_PAGE)})
    visit.record("audit search")
    return response


async def download(visit: Visit) -> web.StreamResponse:
    return await visit.download("audit", Entry._fields, _entries(visit))


def _entries(visit: Visit) -> Iterator[Entry]:
    since = datetime.combine(_day(visit, "from") or date(1970, 1, 1), time.min, UTC)
    last, user, failed = _day(visit, "to") or date.max, visit.text("user"), visit.text("failed")
    words = [*visit.text("words").split(), user, "error" if failed else ""]
    return (
        _entry(at, event)
        for at, event in search(visit.gateway.state.path / "audit", words, since)
        if at.date() <= last
        and (not user or user in (event.get("user"), event.get("login")))
        and (not failed or event.get("error"))
    )


def _day(visit: Visit, name: str) -> date | None:
    try:
        return date.fromisoformat(visit.text(name)) if visit.text(name) else None
    except ValueError:
        raise Refusal(BAD_VALUE, f'"{name}" must be a date such as 2027-06-30') from None


def _entry(at: datetime, event: dict[str, Any]) -> Entry:
    named = [_text(event.pop(name, None)) for name in Entry._fields[1:-1]]
    details = ", ".join(f"{name}: {_text(value)}" for name, value in event.items() if value is not None)
    return Entry._make([at.isoformat(timespec="milliseconds"), *named, details])


def _text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()
