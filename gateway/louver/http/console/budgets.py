"""Budgets over time. The figures are those by which the gateway admits or refuses a question."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Final, NamedTuple

from aiohttp import web

from louver.http.console.pages import Visit
from louver.pipeline import Gateway
from louver.state.ledger import Heading, Spending, Totals
from louver_policies.model import Budget

USERS_A_PAGE: Final = 25
MOST_LINES: Final = 6
STEPS: Final = 100


class Line(NamedTuple):
    """`user` is None for all users together. `points` are SVG's, in a square of 100 up to the limit."""

    user: str | None
    points: str


async def show(visit: Visit) -> web.Response:
    def facts() -> dict[str, Any]:
        gateway, budgets = visit.gateway, visit.gateway.policy.budgets
        budget = budgets.get(visit.text("budget")) or next(iter(budgets.values()), None)
        if budget is None:
            return {"budget": None}
        history = _history(gateway)
        now, totals = history[-1]
        users = visit.part(_spenders(gateway, budget, totals), USERS_A_PAGE)
        drawn = [user for user, _ in users.items[:MOST_LINES]]
        pooled = budget.all_users_epsilon is not None
        return {
            "budgets": sorted(budgets),
            "budget": budget,
            "users": users,
            "statuses": [(user, gateway.budgets.status_of(user, budget)) for user, _ in users.items],
            "lines": [_line(gateway, budget, history, user) for user in drawn],
            "pooled": [_line(gateway, budget, history, None)] if pooled else [],
            "pooled_used": gateway.budgets.used(totals, "", budget, now)[-1],
            "times": [history[step][0] for step in (0, STEPS // 2, STEPS)],
        }

    return await visit.page("budgets", facts)


async def download(visit: Visit) -> web.StreamResponse:
    def lines() -> Iterator[Sequence[str]]:
        for _, at, heading, cost in visit.gateway.state.ledger.charges():
            paid = heading.account
            amounts = (f"{float(amount):.9g}" for amount in (cost.rho, cost.delta, cost.epsilon))
            yield at.isoformat(), paid.user, paid.budget, paid.source, paid.protects, *amounts

    header = ("at", "user", "budget", "source", "protects", "rho", "delta", "pure_epsilon")
    return await visit.download("charges", header, lines())


def _history(gateway: Gateway) -> list[tuple[datetime, Totals]]:
    """What had been spent at even steps, from just before the first charge until now."""
    charges = list(gateway.state.ledger.charges())[::-1]
    end = max([datetime.now(UTC), *(charge[1] for charge in charges)])
    span = max((end - charges[-1][1]) * 1.05 if charges else timedelta(), timedelta(minutes=1))
    history: list[tuple[datetime, Totals]] = []
    totals: dict[Heading, Spending] = {}
    for step in range(STEPS, -1, -1):
        moment = end - span * step / STEPS
        while charges and charges[-1][1] <= moment:
            _, _, heading, cost = charges.pop()
            totals[heading] = totals[heading] + cost if heading in totals else cost
        history.append((moment, dict(totals)))
    return history


def _spenders(gateway: Gateway, budget: Budget, totals: Totals) -> list[tuple[str, float]]:
    """With the epsilon that each has used, the greatest first. The policy may not list them."""
    own: dict[str, dict[Heading, Spending]] = {}
    for heading, spending in totals.items():
        own.setdefault(heading.account.user, {})[heading] = spending
    now = datetime.now(UTC)
    used = {user: gateway.budgets.used(theirs, user, budget, now)[0] for user, theirs in sorted(own.items())}
    return [(user, epsilon) for user, epsilon in Counter(used).most_common() if epsilon]


def _line(gateway: Gateway, budget: Budget, history: list[tuple[datetime, Totals]], user: str | None) -> Line:
    limit = float(budget.epsilon if user else budget.all_users_epsilon or 1)
    used = (gateway.budgets.used(totals, user or "", budget, at)[0 if user else -1] for at, totals in history)
    heights = [100 - 100 * min(epsilon / limit, 1) for epsilon in used]
    steps = enumerate(zip([heights[0], *heights], heights, strict=False))
    return Line(user, " ".join(f"{x},{before:.1f} {x},{after:.1f}" for x, (before, after) in steps))
