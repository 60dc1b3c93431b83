"""The one ladder for every detector: a first alarm is observed, a second slows, and a third blocks.

Each step is in the state, so it binds every process, and in the audit log with its evidence. The
methods here wait for the state.
"""

from collections import Counter, deque
from datetime import UTC, datetime
from time import time
from typing import Final, NamedTuple

from louver.state import State
from louver.state.standings import Alert, Standing, Step
from louver_policies.guard import GuardSettings

STEPS: Final[tuple[Step, ...]] = ("observe", "slow", "block")
# Strikes are forgotten once this long has passed since the last one, and since its step ended.
_MEMORY_SECONDS: Final = 3600
_LONGEST_BLOCK: Final = 86400
_MOST_UNTOLD: Final = 1000


class Alarm(NamedTuple):
    """It leads to a step between `least` and `most`. If `most` is observe, it does not count as a strike."""

    subject: str
    role: str
    detector: str
    evidence: str
    most: Step = "block"
    least: Step = "observe"


class Ladder:
    """`steps` counts this process's by role, detector and step. `untold` waits for the webhook."""

    def __init__(self, state: State) -> None:
        self.steps: Counter[tuple[str, str, str]] = Counter()
        self.untold: deque[dict[str, object]] = deque(maxlen=_MOST_UNTOLD)
        self._state = state

    def standings(self) -> list[Standing]:
        """Who is slowed or blocked now."""
        return self._state.standings.in_force(time())

    def alerts(self, subject: str | None = None, most: int = 100) -> list[Alert]:
        """Newest first."""
        return self._state.standings.alerts(subject, most)

    def climb(self, alarm: Alarm, settings: GuardSettings) -> None:
        now, step, ends = time(), STEPS[0], None
        with self._state.database.counting():
            if alarm.most != "observe":
                before = self._state.standings.of(alarm.subject, now)
                strikes = max(before.strikes + 1, STEPS.index(alarm.least) + 1)
                step = STEPS[min(strikes - 1, STEPS.index(alarm.most))]
                longer = min(settings.block_for * 2 ** min(strikes - len(STEPS), 20), _LONGEST_BLOCK)
                lasts = {"observe": 0, "slow": settings.slow_for, "block": max(longer, settings.block_for)}
                # What is in force already is never eased.
                in_force = (STEPS.index(before.step), before.ends) if before.ends > now else (0, now)
                rank, until = max(in_force, (STEPS.index(step), now + lasts[step]))
                ends = until if step != "observe" else None
                self._state.standings.put(
                    Standing(alarm.subject, STEPS[rank], strikes, until, until + _MEMORY_SECONDS)
                )
        self.record(Alert(now, alarm.subject, alarm.role, alarm.detector, step, alarm.evidence), ends)

    def block(self, subject: str, seconds: float, reason: str, by: str) -> None:
        now = time()
        self._state.standings.put(Standing(subject, "block", 0, now + seconds, now + seconds))
        self.record(Alert(now, subject, "", "operator", "block", f"blocked by {by}: {reason}"), now + seconds)

    def unblock(self, subject: str, by: str, reset: bool = False) -> None:
        """Forgets the strikes too, and an address's failed logins. `reset` refills the limits."""
        with self._state.database.writing():
            for name in subject, logins_of(subject):
                self._state.standings.remove(name)
            if reset:
                self._state.allowances.reset(subject)
        evidence = f"unblocked by {by}{', who also reset its limits' if reset else ''}"
        self.record(Alert(time(), subject, "", "operator", "unblock", evidence), None)

    def record(self, alert: Alert, ends: float | None) -> None:
        kind, _, name = alert.subject.partition(" ")
        event: dict[str, object] = {"kind": "guard", kind: name} | (
            {"role": alert.role} if alert.role else {}
        )
        event |= {"detector": alert.detector, "step": alert.step, "evidence": alert.evidence}
        event |= {"until": moment(ends)} if ends else {}
        self.steps[alert.role, alert.detector, alert.step] += 1
        self.untold.append(event | {"at": moment(alert.raised)})
        with self._state.database.counting():
            self._state.standings.add_alert(alert)
        self._state.audit.write(event)


def logins_of(subject: str) -> str:
    """Failed logins have a subject of their own, so they do not slow those logged in from that address."""
    return f"logins from {subject}"


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
