"""What has been spent: a list of charges that only grows.

A charge is checked against all earlier ones and written in one transaction, so no number of
processes can spend past a limit together. It is on disk when that transaction ends. A ledger that
was put back to an earlier time may lack charges, so it takes no more until someone accepts that.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, date, datetime
from fractions import Fraction
from functools import lru_cache

from msgspec import Struct, json

from louver.errors import SPENT, Refusal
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


@lru_cache(maxsize=1024)
def _spending(*amounts: str) -> Spending:
    """A fraction is slow to read, and most charges are of the same few amounts."""
    return Spending(*map(Fraction, amounts))


class Ledger:
    """`can_record` raises if an answer could not be recorded, and so would be paid for in vain."""

    def __init__(self, database: Database, can_record: Callable[[], None]) -> None:
        self._can_record = can_record
        self._database = database
        self._lock = threading.Lock()
        # Charges never change, so each is read once.
        self._totals: dict[Heading, Spending] = {}
        self._read = 0

    def totals(self) -> Totals:
        """Must not follow `charge` inside one transaction, which could yet be rolled back."""
        with self._lock:
            for number, _, heading, spending in self.charges(self._read):
                earlier = self._totals.get(heading)
                self._totals[heading] = earlier + spending if earlier else spending
                self._read = number
            return dict(self._totals)

    def charges(self, after: int = 0) -> Iterator[tuple[int, datetime, Heading, Spending]]:
        """Each with its number and time, oldest first."""
        rows = self._database.run("SELECT * FROM charges WHERE number > ? ORDER BY number", (after,))
        for number, charged, user, budget, source, protects, others, *amounts in rows:
            spending, at = _spending(*amounts), datetime.fromtimestamp(charged, UTC)
            account = Account(user, budget, source, protects, tuple(json.decode(others)))
            yield number, at, Heading(account, at.date().replace(day=1), pure=spending.epsilon > 0), spending

    def charge(
        self, account: Account, spending: Spending, now: datetime, admit: Callable[[Totals], None]
    ) -> None:
        """`admit` sees all that was spent before, and raises to refuse."""
        self._can_record()
        with self._database.writing():
            self._require_whole()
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

    def held(self) -> str | None:
        """Why no charge is taken, if none is."""
        [(restored,)] = self._database.run("SELECT restored FROM state")
        if restored is None:
            return None
        if not restored:
            return "the state was put back to an earlier time"
        return f"the state was restored from a backup of {datetime.fromtimestamp(restored, UTC):%F %T} UTC"

    def resume(self) -> None:
        self._database.run("UPDATE state SET restored = NULL")

    def _require_whole(self) -> None:
        [(last,)] = self._database.run("SELECT coalesce(max(number), 0) FROM charges")
        if cause := self.held():
            with self._lock:
                self._totals, self._read = {}, 0
        elif last < self._read:
            cause = "the ledger has lost charges"
        if cause:
            raise Refusal(
                SPENT,
                f"no budget can be spent: {cause}, and what was spent since is unknown",
                "An administrator can accept that with: louver state resume --reason TEXT",
            )


def hold_budgets(database: Database, since: int) -> None:
    """`since` is the time to which the state was put back, or 0 if that is not known."""
    database.run("UPDATE state SET restored = coalesce(restored, ?)", (since,))
