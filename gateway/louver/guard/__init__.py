"""The guard: limits on what many requests add up to, detectors, and the ladder that they share.

Limits and the ladder's steps are kept in the state, so they hold across processes and restarts. A
task in the background does the state's work for requests, and learns what other processes decided.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from time import time
from typing import Final
from weakref import WeakValueDictionary

from louver.errors import Fault
from louver.guard import webhook
from louver.guard.detectors import with_volume
from louver.guard.doors import Doors
from louver.guard.homes import Homes
from louver.guard.ladder import Alarm, Ladder
from louver.guard.leases import Leases, Slots
from louver.guard.meter import Caller, Meter, Watch
from louver.guard.new_rows import NewRows
from louver.logs import log
from louver.state import State
from louver.state.standings import Standing
from louver_policies.model import Policy

__all__ = ["Caller", "Guard", "Meter"]

_TICK_SECONDS: Final = 0.5
# How often idle leases go back, users who have gone are forgotten, and the state is pruned.
_TIDY_SECONDS: Final = 2.0
_FORGET_SECONDS: Final = 600.0
_MOST_USERS: Final = 20_000
_MOST_JOBS: Final = 100_000
_NO_DIGITS: Final = str.maketrans("", "", "0123456789,")


class Guard:
    """It outlasts reloads; `policy` gives the latest. `holds` are the steps in force, by subject.

    `excesses` counts, by role and limit, each time that one was reached, throttled or only observed.
    `homes` is set in each worker of a gateway that has several.
    """

    def __init__(self, state: State, policy: Callable[[], Policy]) -> None:
        self.state, self.policy = state, policy
        self.excesses: Counter[tuple[str, str]] = Counter()
        self.leases, self.slots, self.ladder = Leases(state), Slots(state), Ladder(state)
        self.new_rows, self.doors = NewRows(state, self.leases), Doors(self)
        self.holds: dict[str, Standing] = {}
        self.homes: Homes | None = None
        self._meters: dict[tuple[str, int, str | None], Meter] = {}
        self._watches: WeakValueDictionary[str, Watch] = WeakValueDictionary()
        # The users who sent queries in this tick; and all who did lately, oldest first, which keeps their
        # detectors alive in `_watches`.
        self._heard: list[Watch] = []
        self._lately: dict[str, tuple[float, Watch]] = {}
        self._observed: set[Alarm] = set()
        self._jobs: deque[Callable[[], None]] = deque(maxlen=_MOST_JOBS)
        self._due, self._ticking = asyncio.Event(), asyncio.Lock()
        self._keeper: asyncio.Task[None] | None = None
        self._teller: asyncio.Task[None] | None = None
        self._tidied = self._pruned = time()

    def meter(self, caller: Caller, address: str | None = None) -> Meter:
        self.wake()
        # The meter keeps its role alive, so no other role can be given the same id().
        if (meter := self._meters.get(key := (caller.user, id(caller.role), address))) is None:
            watch = self._watches.setdefault(caller.user, Watch(caller.role))
            watch.role = caller.role
            meter = self._meters[key] = Meter(self, caller, address, watch)
        return meter

    def wake(self) -> None:
        """On first use, learns who is held, and starts the background task if there is an event loop."""
        if self._keeper is None:
            self.holds.update({standing.subject: standing for standing in self.ladder.standings()})
            with suppress(RuntimeError):
                self._keeper = asyncio.get_running_loop().create_task(self._keep())

    def listen(self, user: str, watch: Watch) -> None:
        """Has the next tick pass the user's unread queries to their detectors."""
        self.wake()
        self._heard.append(watch)
        self._lately.pop(user, None)
        self._lately[user] = time(), watch
        if len(self._lately) > _MOST_USERS:
            del self._lately[next(iter(self._lately))]

    def report(self, alarm: Alarm) -> None:
        """Takes it to the ladder. One that can only be observed is recorded once in ten minutes."""
        if alarm.most == "observe":
            alike = alarm._replace(evidence=alarm.evidence.translate(_NO_DIGITS))
            if alike in self._observed:
                return
            self._observed.add(alike)
        self.soon(lambda: self.ladder.climb(alarm, self.policy().guard))

    def soon(self, job: Callable[[], None]) -> None:
        """Has the background task run `job` on a thread."""
        self._jobs.append(job)
        self._due.set()

    async def settle(self, everything: bool = True) -> None:
        """Brings the state and this process up to date. With `everything`, nothing stays leased."""
        async with self._ticking:
            heard, self._heard = self._heard, []
            for watch in heard:
                watch.tick()
            await self.new_rows.record()
            if everything or not 0 <= time() - self._tidied < _TIDY_SECONDS:
                await self._tidy(everything)
            began = dict(self.holds)
            standings = await asyncio.to_thread(self._run_jobs)
            # A back-off that began meanwhile may not be among those read.
            fresh = {
                name: standing for name, standing in self.holds.items() if began.get(name) is not standing
            }
            self.holds.clear()
            self.holds.update({standing.subject: standing for standing in standings} | fresh)
            if not (url := self.policy().guard.url):
                self.ladder.untold.clear()
            elif self.ladder.untold and (self._teller is None or self._teller.done()):
                self._teller = asyncio.create_task(webhook.tell(url, self.ladder.untold))

    async def close(self) -> None:
        if self._keeper:
            async with self._ticking:
                self._keeper.cancel()
        with suppress(Fault):
            await self.settle()
        if self._teller:
            await self._teller

    def _run_jobs(self) -> list[Standing]:
        """Returns who is held afterwards. If one job fails, those after it wait for the next tick."""
        for _ in range(len(self._jobs)):
            self._jobs.popleft()()
        return self.ladder.standings()

    async def _keep(self) -> None:
        failing = False
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK_SECONDS):
                    await self._due.wait()
            self._due.clear()
            try:
                await self.settle(everything=False)
                failing = False
            except Exception as error:
                # Requests fail by themselves once their leases are used up.
                if not failing:
                    cause = error.message if isinstance(error, Fault) else type(error).__name__
                    log().warning("the guard cannot keep up with the state", cause=cause)
                failing = True

    async def _tidy(self, everything: bool) -> None:
        now = self._tidied = time()
        volumes = [(user, watch, watch.rows) for user, watch in self._watches.items() if watch.rows]
        for _, watch, _ in volumes:
            watch.rows = 0
        self._meters.clear()
        if volumes:
            self._jobs.append(lambda: self._learn(volumes))
        if now - self._pruned > _FORGET_SECONDS:
            self._pruned = now
            self._observed.clear()
            self._lately = {
                user: each for user, each in self._lately.items() if now - each[0] < _FORGET_SECONDS
            }
            self._jobs.append(lambda: self.state.standings.prune(now))
        self._jobs.append(self.slots.renewal())
        await self.leases.give_back(everything)

    def _learn(self, volumes: list[tuple[str, Watch, int]]) -> None:
        """Adds the rows that each user took to their habit, and raises the `volume` alarm."""
        standings = self.state.standings
        for user, watch, rows in volumes:
            with self.state.database.counting():
                habit, finding = with_volume(standings.habit(user), rows, time())
                standings.put_habit(user, habit)
            if finding:
                most = finding.most if watch.role.enforced and watch.clear else "observe"
                alarm = Alarm(f"user {user}", watch.role.name, finding.detector, finding.evidence, most)
                self.ladder.climb(alarm, self.policy().guard)
