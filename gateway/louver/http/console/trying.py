"""Tries a query as any role. That role only plans it: rows are read under one of the viewer's own."""

from contextlib import closing
from dataclasses import dataclass, field
from typing import Final

from aiohttp import web

from louver.errors import BAD_VALUE, FORBIDDEN, LouverError, Refusal
from louver.http.console.pages import Visit
from louver.http.requests import address_of
from louver.identity import Caller
from louver.pipeline import Session
from louver.pipeline.results import Field, text_rows

MOST_ROWS: Final = 100
LONGEST_CELL: Final = 500


@dataclass
class _Rows:
    """`unpaid` says that they would be paid for from a budget, and the viewer has not agreed to that."""

    role: str | None = None
    fields: tuple[Field, ...] = ()
    rows: list[tuple[str | None, ...]] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    unpaid: bool = False
    error: LouverError | None = None


async def show(visit: Visit) -> web.Response:
    plan: list[str] = []
    refusal = rows = None
    if visit.request.method == "POST":
        try:
            tried = _stand_in(visit)
            plan = await tried.explain(visit.text("sql"))
        except LouverError as error:
            refusal = error
        else:
            rows = await _own_rows(visit, tried)
    facts = {"policy": visit.gateway.policy, "plan": plan, "refusal": refusal, "answer": rows}
    return await visit.page("try", lambda: facts | {"most": MOST_ROWS, "longest": LONGEST_CELL})


def _stand_in(visit: Visit) -> Session:
    """A session of the role that can read nothing. It borrows attributes from the role's users."""
    policy = visit.gateway.policy
    if (role := policy.roles.get(visit.text("role"))) is None:
        raise Refusal(BAD_VALUE, "the policy has no such role")
    holders = (user for user in policy.users.values() if role.name in user.roles)
    attributes = {name: value for user in holders for name, value in user.attributes.items()}
    caller = Caller(visit.login.name, role, attributes)
    session = Session(
        visit.gateway, caller, visit.text("source") or None, "console", address_of(visit.request)
    )
    session.last_read = 0
    return session


async def _own_rows(visit: Visit, tried: Session) -> _Rows:
    answer, gateway = _Rows(), visit.gateway
    try:
        held = gateway.identity.caller(visit.login).roles
        callers = [gateway.identity.caller(visit.login, role) for role in held]
        callers.sort(key=lambda caller: caller.role is not tried.caller.role)
        if not (own := next((one for one in callers if tried.source in one.sources), None)):
            raise Refusal(FORBIDDEN, f"none of your own roles reads {tried.source}")
        answer.role = own.role.name
        await _read(Session(gateway, own, tried.source, "console", tried.address), visit, answer)
    except LouverError as error:
        answer.error, answer.rows = error, []
    return answer


async def _read(session: Session, visit: Visit, answer: _Rows) -> None:
    prepared = await session.prepare(visit.text("sql"))
    if prepared.bound and prepared.bound[1].kind == "statistics" and not visit.text("pay"):
        answer.unpaid = True
        return
    with closing(await session.run(prepared, ())) as result:
        answer.fields, answer.notices = result.fields, list(result.notices)
        while (wanted := MOST_ROWS + 1 - len(answer.rows)) and (batch := await result.fetch()):
            answer.rows += text_rows(batch.slice(0, min(batch.rows, wanted)))
