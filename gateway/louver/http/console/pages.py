"""What every page and download of the console shares. In both, text stays text."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any, Final, Generic, TypeVar

import pyarrow as pa
from aiohttp import web

from louver.http.requests import MEDIA_TYPES, address_of, gateway_of
from louver.identity import Login
from louver.pipeline import Gateway
from louver.pipeline.bugs import shown
from louver.pipeline.pacing import giving_way
from louver.reports.lines import csv_header, csv_rows
from louver_connectors.types import TEXT

if TYPE_CHECKING:
    from jinja2 import Environment

HEADERS: Final = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_CELLS_AT_ONCE: Final = 50_000

T = TypeVar("T")


@dataclass(frozen=True)
class Visit:
    """An administrator's request. `asked` is its form, or else its query string."""

    request: web.Request
    login: Login
    asked: Mapping[str, str]
    form_token: str

    @property
    def gateway(self) -> Gateway:
        return gateway_of(self.request)

    def text(self, name: str) -> str:
        return self.asked.get(name, "").strip()

    def link(self, path: str, **changes: object) -> str:
        """To `path`, with what this page was asked."""
        query = {**self.request.query, **{name: str(value) for name, value in changes.items()}}
        return str(self.request.rel_url.with_path(path).with_query(query))

    def page_number(self, name: str = "page") -> int:
        asked = self.text(name)
        return max(int(asked), 1) if asked.isdecimal() and len(asked) < 9 else 1

    def part(self, items: Iterable[T], size: int, name: str = "page") -> Part[T]:
        number = self.page_number(name)
        start, path = (number - 1) * size, self.request.path
        shown = list(islice(items, start, start + size + 1))
        before = self.link(path, **{name: number - 1}) if start else None
        after = self.link(path, **{name: number + 1}) if len(shown) > size else None
        return Part(shown[:size], start, len(items) if isinstance(items, list) else None, before, after)

    def record(self, action: str, **details: object) -> None:
        record = {"kind": "console", "user": self.login.name, "action": action, **details}
        self.gateway.state.audit.write(record | {"address": address_of(self.request)})

    async def page(
        self, name: str, facts: Callable[[], Mapping[str, Any]], status: int = 200
    ) -> web.Response:
        return await page(name, lambda: {"visit": self, **facts()}, status)

    async def download(
        self, name: str, header: Sequence[str], rows: Iterable[Sequence[str]]
    ) -> web.StreamResponse:
        """`rows` is gone through in threads, as the client reads."""
        left = iter(rows)

        def more() -> bytes:
            some = list(islice(left, _CELLS_AT_ONCE // len(header) + 1))
            columns = [
                pa.array([cell or None for cell in cells], pa.string()) for cells in zip(*some, strict=True)
            ]
            return csv_rows(columns, [TEXT] * len(header), len(some)) if some else b""

        self.record("download", what=name)
        named = {
            "Content-Type": MEDIA_TYPES["csv"],
            "Content-Disposition": f'attachment; filename="{name}.csv"',
        }
        response, data = web.StreamResponse(headers=HEADERS | named), csv_header(header) + await _aside(more)
        await response.prepare(self.request)
        try:
            while data:
                await response.write(data)
                data = await _aside(more)
        except Exception as error:
            if not isinstance(error, ConnectionError):
                shown(error)
            # Closing before the last chunk is how HTTP says that a body is not whole.
            if transport := self.request.transport:
                transport.close()
        return response


@dataclass(frozen=True)
class Part(Generic[T]):
    """One page of a list, after `skipped` items, with links to its neighbours."""

    items: list[T]
    skipped: int
    total: int | None
    before: str | None
    after: str | None


async def page(name: str, facts: Callable[[], Mapping[str, Any]], status: int = 200) -> web.Response:
    """`facts` is called in a thread, where the page is made."""
    text = await _aside(lambda: _templates().get_template(f"{name}.html").render(facts()))
    body = text.encode(errors="replace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8", headers=HEADERS)


def go_to(path: str) -> web.Response:
    return web.Response(status=303, headers=HEADERS | {"Location": path})


async def _aside(work: Callable[[], T]) -> T:
    with giving_way():
        return await asyncio.to_thread(work)


@cache
def _templates() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["count"] = "{:,}".format
    templates.filters["moment"] = "{:%Y-%m-%d %H:%M:%S}".format
    return templates
