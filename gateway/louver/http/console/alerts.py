"""The guard's alerts, and those whom it now holds back."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Final

from aiohttp import web

from louver.errors import FORBIDDEN, Refusal
from louver.guard.ladder import logins_of
from louver.http.console.pages import Visit, go_to

ALERTS_A_PAGE: Final = 50
MOST_ALERTS: Final = 100_000

_time: Final = partial(datetime.fromtimestamp, tz=UTC)


async def show(visit: Visit) -> web.Response:
    def facts() -> dict[str, Any]:
        ladder = visit.gateway.guard.ladder
        standings = visit.part(ladder.standings(), ALERTS_A_PAGE, "held_page")
        # One more than is shown tells whether there is a next page.
        newest = ladder.alerts(most=min(visit.page_number() * ALERTS_A_PAGE + 1, MOST_ALERTS))
        total = min(visit.gateway.state.standings.count_alerts(), MOST_ALERTS)
        alerts = replace(visit.part(newest, ALERTS_A_PAGE), total=total)
        return {"standings": standings, "alerts": alerts, "time": _time}

    return await visit.page("alerts", facts)


async def unblock(visit: Visit) -> web.Response:
    subject = visit.asked.get("subject", "").removeprefix(logins_of(""))
    if subject == f"user {visit.login.name}":
        hint = "Ask another administrator, or run louver guard unblock."
        raise Refusal(FORBIDDEN, "you cannot unblock yourself here", hint)
    await asyncio.to_thread(visit.gateway.guard.ladder.unblock, subject, visit.login.name)
    return go_to("/console/alerts")


async def download(visit: Visit) -> web.StreamResponse:
    def lines() -> Iterator[Sequence[str]]:
        for one in visit.gateway.guard.ladder.alerts(most=MOST_ALERTS):
            yield _time(one.raised).isoformat(), one.subject, one.role, one.detector, one.step, one.evidence

    return await visit.download("alerts", ("at", "subject", "role", "detector", "step", "evidence"), lines())
