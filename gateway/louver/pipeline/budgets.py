"""Pays for private answers: the cost of a spend, the charge, replay, and what is left.

A charge is on disk before any work starts, and is never refunded. It counts by who learned about
which people, so no renaming and no change of role or of a budget's numbers starts anyone afresh.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from fractions import Fraction
from typing import Final

from msgspec import Struct, json

from louver.errors import BAD_VALUE, FORBIDDEN, SPENT, Fault, Refusal
from louver.identity import Caller
from louver.noise.accounting import Cost, epsilon_of, total_of
from louver.state import State
from louver.state.ledger import Account, Spending, Totals
from louver.state.replays import CLAIM_SECONDS, Claim
from louver_policies.model import Budget, Policy

_SMALLEST_SPEND: Final = Fraction(1, 1000)
_SPEND_STEP: Final = Fraction(1, 10**9)
_MONTHS: Final = {"monthly": 1, "quarterly": 3, "yearly": 12}
# Gaussian answers have no pure epsilon. Against a pure budget they count as they would at this delta.
_PAST_DELTA: Final = Fraction(1, 10**9)
_NOTHING: Final = Spending(Fraction(0), Fraction(0), Fraction(0))


class BudgetStatus(Struct, frozen=True):
    """`renews` is the date on which spending starts anew, in ISO form, or None for never."""

    name: str
    queries_left: int
    epsilon_used: float
    epsilon: float
    renews: str | None


class Paid(Struct, frozen=True):
    """`spent` is in ordinary queries, and 0 for a replay."""

    answer: bytes
    spent: float
    status: BudgetStatus


class _Balance(Struct, frozen=True):
    """One limit, the user's or that of all users, and how much of it is gone."""

    pooled: bool
    total: Cost
    amount: Fraction
    delta: Fraction

    @property
    def epsilon(self) -> float:
        return float(self.amount if self.total.pure else epsilon_of(self.amount, self.total.delta))

    def affords(self, cost: Cost) -> bool:
        return self.times(cost) >= 1

    def times(self, cost: Cost) -> Fraction:
        """How often `cost` can still be paid."""
        amount, delta = self.total.amount - self.amount, self.total.delta - self.delta
        if amount < 0 or delta < 0:
            return Fraction(0)
        # A pure answer of epsilon is also (epsilon^2 / 2)-zCDP.
        times = amount / (cost.amount if cost.pure == self.total.pure else cost.amount**2 / 2)
        return min(times, delta / cost.delta) if cost.delta else times


class Budgets:
    def __init__(self, policy: Policy, state: State) -> None:
        self._policy = policy
        self._state = state
        self._people: dict[str, set[tuple[str, str]]] = {name: set() for name in policy.budgets}
        for role in policy.roles.values():
            if role.budget:
                self._people[role.budget.name] |= {
                    (source, role.budget.protects) for source in role.statistics
                }
        self._all_people = set().union(*self._people.values())

    def cost(self, budget: Budget, spend: Fraction) -> Cost:
        """What `spend` ordinary queries cost."""
        if not _SMALLEST_SPEND <= spend <= budget.queries:
            raise Refusal(
                BAD_VALUE if spend < _SMALLEST_SPEND else SPENT,
                f"spend must be between {float(_SMALLEST_SPEND)} and {budget.queries}, "
                f"which is the whole of budget {budget.name}",
            )
        total, part = _total(budget), spend // _SPEND_STEP * _SPEND_STEP / budget.queries
        return Cost(total.amount * part, total.delta * part, total.pure)

    async def answer(
        self,
        caller: Caller,
        source: str,
        question: bytes,
        spend: Fraction,
        work: Callable[[Cost], Awaitable[bytes]],
        thresholds: bool,
    ) -> Paid:
        """The answer that was given before, or else what `work` makes of the cost once that is charged.

        Of identical questions asked at once, in whichever processes, one is charged and the rest wait.
        """
        if (budget := caller.role.budget) is None:
            raise Refusal(FORBIDDEN, f"role {caller.role.name} has no budget for statistics")
        cost = self.cost(budget, spend)
        if not thresholds:
            cost = Cost(cost.amount, Fraction(0), cost.pure)

        def pay() -> None:
            self.charge(caller.user, budget, source, cost)

        found: bytes | Claim | None = None
        if budget.replay:
            found = await self._claim(self._asked(caller, source, question), spend, pay)
        else:
            await asyncio.to_thread(pay)
        if isinstance(found, bytes):
            answer, spend = found, Fraction(0)
        else:
            answer = await (self._fulfil(found, work(cost), budget) if found else work(cost))
        return Paid(answer, float(spend), await asyncio.to_thread(self.status_of, caller.user, budget))

    def replayed(self, caller: Caller, source: str, question: bytes, spend: Fraction) -> Paid | None:
        """What `answer` would give free of charge. Reads the disk."""
        if (budget := caller.role.budget) is None or not budget.replay:
            return None
        kept = self._state.replays.kept(self._asked(caller, source, question), spend, _now().timestamp())
        return None if kept is None else Paid(kept, 0.0, self.status_of(caller.user, budget))

    async def replayed_instead(
        self, refusal: Refusal, caller: Caller, source: str, question: bytes, spend: Fraction
    ) -> Paid:
        """The answer that is kept or on its way, if there is one. Otherwise it raises `refusal`."""

        def refuse() -> None:
            raise refusal

        if (budget := caller.role.budget) is None or not budget.replay:
            raise refusal
        found = await self._claim(self._asked(caller, source, question), spend, refuse)
        assert isinstance(found, bytes)
        return Paid(found, 0.0, await asyncio.to_thread(self.status_of, caller.user, budget))

    def afford(self, user: str, budget: Budget, cost: Cost) -> None:
        """Refuses as a charge would, but charges nothing. Reads the disk."""
        self._admit(self._state.ledger.totals(), user, budget, cost, _now())

    def _asked(self, caller: Caller, source: str, question: bytes) -> bytes:
        asker = (caller.user, caller.role.name, sorted(caller.attributes.items()), source)
        return json.encode((self._policy.version, asker, question))

    def _admit(self, totals: Totals, user: str, budget: Budget, cost: Cost, now: datetime) -> None:
        for balance in self._balances(totals, user, budget, now):
            if not balance.affords(cost):
                raise self._spent(balance, user, budget, cost, now)

    def status(self, user: str, roles: Iterable[str] | None = None) -> list[BudgetStatus]:
        """Of each budget that one of `roles` pays from, by default the user's own. Reads the disk."""
        if roles is None:
            roles = self._policy.users[user].roles if user in self._policy.users else ()
        budgets = {budget.name: budget for role in roles if (budget := self._policy.roles[role].budget)}
        return [self.status_of(user, budget) for budget in budgets.values()]

    def status_of(self, user: str, budget: Budget) -> BudgetStatus:
        now = _now()
        balances = self._balances(self._state.ledger.totals(), user, budget, now)
        own, ordinary = balances[0], self.cost(budget, Fraction(1))
        renewal = _period(budget, now)[1]
        return BudgetStatus(
            budget.name,
            queries_left=math.floor(min(balance.times(ordinary) for balance in balances)),
            epsilon_used=float(f"{own.epsilon:.6g}"),
            epsilon=float(budget.epsilon),
            renews=renewal.isoformat() if renewal else None,
        )

    def used(self, totals: Totals, user: str, budget: Budget, now: datetime) -> list[float]:
        """The epsilon that `totals` come to for the user, and then for all users if they have a limit."""
        return [balance.epsilon for balance in self._balances(totals, user, budget, now)]

    async def _claim(self, asked: bytes, spend: Fraction, pay: Callable[[], None]) -> bytes | Claim:
        pause = 0.01
        while True:
            found = await asyncio.to_thread(self._state.replays.claim, asked, spend, _now().timestamp(), pay)
            if found is not None:
                return found
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.25)

    async def _fulfil(self, claim: Claim, work: Awaitable[bytes], budget: Budget) -> bytes:
        replays = self._state.replays

        async def keep_claimed() -> None:
            while True:
                await asyncio.sleep(CLAIM_SECONDS / 4)
                with suppress(Fault):
                    await asyncio.to_thread(replays.renew, claim, _now().timestamp())

        renewing = asyncio.create_task(keep_claimed())
        try:
            answer = await work
            await asyncio.to_thread(replays.keep, claim, answer, _now().timestamp() + budget.replay)
            return answer
        except BaseException:
            with suppress(Fault):
                await asyncio.to_thread(replays.give_up, claim)
            raise
        finally:
            renewing.cancel()

    def charge(self, user: str, budget: Budget, source: str, cost: Cost) -> None:
        """Puts the charge on disk, or refuses it. It belongs on a thread."""
        now = _now()

        def admit(totals: Totals) -> None:
            self._admit(totals, user, budget, cost, now)

        others = tuple(sorted(self._people.keys() - {budget.name}))
        if cost.pure:
            spending = Spending(cost.amount**2 / 2, Fraction(0), cost.amount)
        else:
            spending = Spending(cost.amount, cost.delta, Fraction(0))
        self._state.ledger.charge(
            Account(user, budget.name, source, budget.protects, others), spending, now, admit
        )

    def _balances(self, totals: Totals, user: str, budget: Budget, now: datetime) -> list[_Balance]:
        """The user's, and then that of all users if there is such a limit."""
        start = _period(budget, now)[0]
        limits = {False: _total(budget)}
        if budget.all_users_epsilon is not None:
            limits[True] = total_of(Fraction(budget.all_users_epsilon), Fraction(budget.all_users_delta or 0))
        balances = []
        for pooled, total in limits.items():
            spent = {False: _NOTHING, True: _NOTHING}
            for heading, spending in totals.items():
                account = heading.account
                mine = (
                    self._is_heir(account, budget.name) if pooled else self._is_users(account, budget, user)
                )
                if mine and heading.month >= start:
                    spent[heading.pure] += spending
            if total.pure:
                amount, used = spent[True].epsilon + epsilon_of(spent[False].rho, _PAST_DELTA), Fraction(0)
            else:
                amount, used = spent[True].rho + spent[False].rho, spent[False].delta
            balances.append(_Balance(pooled, total, amount, used))
        return balances

    def _is_users(self, account: Account, budget: Budget, user: str) -> bool:
        """What a user has learned about these people counts, whichever budget paid for it."""
        if account.user != user:
            return False
        people = {(account.source, account.protects)}
        if not people <= self._all_people:
            people = people.union(
                *(self._people[name] for name in self._people if self._is_heir(account, name))
            )
        return account.budget == budget.name or bool(people & self._people[budget.name])

    def _is_heir(self, account: Account, budget: str) -> bool:
        """Whether `budget` made this charge, or may be the budget that did under a new name.

        It may be if it did not exist at the time, the old budget no longer covers these people, and
        either it covers them or no budget does, as when the source was renamed too.
        """
        people = (account.source, account.protects)
        return budget == account.budget or (
            budget not in account.other_budgets
            and people not in self._people.get(account.budget, ())
            and (people in self._people[budget] or people not in self._all_people)
        )

    def _spent(self, balance: _Balance, user: str, budget: Budget, cost: Cost, now: datetime) -> Refusal:
        whose = "the limit that all users share" if balance.pooled else f"the limit of user {user}"
        renewal = _period(budget, now)[1]
        renews = f"it renews on {renewal.isoformat()} (UTC)" if renewal else "it never renews"
        unit = self.cost(budget, Fraction(1))
        left = balance.times(unit if cost.delta else Cost(unit.amount, Fraction(0), unit.pure))
        if left < 1:
            return Refusal(
                SPENT,
                f"budget {budget.name} is spent: {whose} is reached, and {renews}",
                "A question that was asked lately still gets its answer, free." if budget.replay else None,
            )
        return Refusal(
            SPENT,
            f"budget {budget.name} is nearly spent: {whose} does not allow this spend, and {renews}",
            f"A spend of up to {math.floor(left)} is left.",
        )


def _now() -> datetime:
    return datetime.now(UTC)


def _total(budget: Budget) -> Cost:
    return total_of(Fraction(budget.epsilon), Fraction(budget.delta))


def _period(budget: Budget, now: datetime) -> tuple[date, date | None]:
    """The first day of the present period, and of the next."""
    if budget.renews == "never":
        return date.min, None
    length = _MONTHS[budget.renews]
    first = (now.year * 12 + now.month - 1) // length * length
    start, end = (date(month // 12, month % 12 + 1, 1) for month in (first, first + length))
    return start, end
