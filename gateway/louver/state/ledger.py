"""What has been spent: a list of charges that only grows.

A charge is checked against all earlier ones and written in one transaction, so no number of
processes can spend past a limit together. It is on disk when that transaction ends.
"""

import threading
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime
from fractions import Fraction

from msgspec import Struct, json

from louver.state.database import Database


class Account(Struct, frozen=True):
    """Who paid, from which budget, to learn about which people.

    `other_budgets` were in the policy at the time, so none of them is `budget` under a new name.
    """

    user: str
    budget: str
    source: str
    protects: str
    other_budgets: tuple[str, ...]


class Spending(Struct, frozen=True):
    """Exact amounts. An answer with Gaussian noise has a `rho` and perhaps a `delta`; a pure one an
    `epsilon`, and as `rho` what that implies."""

    rho: Fraction
    delta: Fraction
    epsilon: Fraction

    def __add__(self, other: "Spending") -> "Spending":
        return Spending(self.rho + other.rho, self.delta + other.delta, self.epsilon + other.epsilon)


class Heading(Struct, frozen=True):
    """What is summed apart. No budget renews within a month."""

    account: Account
    month: date
    pure: bool


Totals = Mapping[Heading, Spending]


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        # Charges never change, so each is read once.
        self._totals: dict[Heading, Spending] = {}
        self._read = 0

    def totals(self) -> Totals:
        """Must not follow `charge` inside one transaction, which could yet be rolled back."""
        with self._lock:
            rows = self._database.run("SELECT * FROM charges WHERE number > ? ORDER BY number", (self._read,))
            for number, charged, user, budget, source, protects, others, *amounts in rows:
                spending = Spending(*map(Fraction, amounts))
                account = Account(user, budget, source, protects, tuple(json.decode(others)))
                month = datetime.fromtimestamp(charged, UTC).date().replace(day=1)
                heading = Heading(account, month, pure=spending.epsilon > 0)
                earlier = self._totals.get(heading)
                self._totals[heading] = earlier + spending if earlier else spending
                self._read = number
            return dict(self._totals)

    def charge(
        self, account: Account, spending: Spending, now: datetime, admit: Callable[[Totals], None]
    ) -> None:
        """`admit` sees all that was spent before, and raises to refuse."""
        with self._database.writing():
            admit(self.totals())
            self._database.run(
                "INSERT INTO charges"
                " SELECT coalesce(max(number), 0) + 1, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM charges",
                (
                    int(now.timestamp()),
                    account.user,
                    account.budget,
                    account.source,
                    account.protects,
                    json.encode(account.other_budgets).decode(),
                    str(spending.rho),
                    str(spending.delta),
                    str(spending.epsilon),
                ),
            )
