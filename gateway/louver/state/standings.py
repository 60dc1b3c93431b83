"""What the guard holds against users and addresses, why, and what each user's usual volume is."""

from typing import Final, Literal, NamedTuple

from louver.state.database import Database

Step = Literal["observe", "slow", "block"]

_ALERT_SECONDS: Final = 30 * 86400
_EXPIRING: Final = ("allowances", "slots", "seen_rows", "standings", "alerts")


class Standing(NamedTuple):
    """`step` applies until `ends`, and `strikes` count until `expires`."""

    subject: str
    step: Step
    strikes: int
    ends: float
    expires: float


class Alert(NamedTuple):
    raised: float
    subject: str
    role: str
    detector: str
    step: Step | Literal["unblock"]
    evidence: str


class Habit(NamedTuple):
    """`taken` rows in the `hour` since 1970; before it, a `usual` peak over so many `hours` of work."""

    hour: int
    taken: int = 0
    usual: float = 0.0
    hours: int = 0


class Standings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def in_force(self, now: float) -> list[Standing]:
        return [
            Standing(*row) for row in self._database.run("SELECT * FROM standings WHERE ends > ?", (now,))
        ]

    def of(self, subject: str, now: float) -> Standing:
        rows = self._database.run("SELECT * FROM standings WHERE subject = ? AND expires > ?", (subject, now))
        return Standing(*rows[0]) if rows else Standing(subject, "observe", 0, 0, 0)

    def put(self, standing: Standing) -> None:
        with self._database.writing():
            self.remove(standing.subject)
            self._database.run("INSERT INTO standings VALUES (?, ?, ?, ?, ?)", standing)

    def remove(self, subject: str) -> None:
        self._database.run("DELETE FROM standings WHERE subject = ?", (subject,))

    def add_alert(self, alert: Alert) -> None:
        self._database.run(
            "INSERT INTO alerts VALUES (?, ?, ?, ?, ?, ?, ?)", (*alert, alert.raised + _ALERT_SECONDS)
        )

    def alerts(self, subject: str | None, most: int) -> list[Alert]:
        """Newest first."""
        where, values = ("", ()) if subject is None else ("WHERE subject = ?", (subject,))
        rows = self._database.run(
            f"SELECT * FROM alerts {where} ORDER BY raised DESC LIMIT ?", (*values, most)
        )
        return [Alert(*row[:-1]) for row in rows]

    def count_alerts(self) -> int:
        return int(self._database.run("SELECT count(*) FROM alerts")[0][0])

    def habit(self, user: str) -> Habit | None:
        rows = self._database.run("SELECT hour, taken, usual, hours FROM habits WHERE user_name = ?", (user,))
        return Habit(*rows[0]) if rows else None

    def put_habit(self, user: str, habit: Habit) -> None:
        with self._database.writing():
            self._database.run("DELETE FROM habits WHERE user_name = ?", (user,))
            self._database.run("INSERT INTO habits VALUES (?, ?, ?, ?, ?)", (user, *habit))

    def prune(self, now: float) -> None:
        """Deletes whatever of the guard's has expired."""
        with self._database.counting():
            for table in _EXPIRING:
                self._database.run(f"DELETE FROM {table} WHERE expires < ?", (now,))
