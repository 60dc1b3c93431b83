"""Replaces a running gateway's policy: all at once, and only by one that is whole and fits its stores.

The work is done in threads, beside the queries. Until the new gateway takes over, nothing has changed.
"""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Final

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from louver.errors import Fault
from louver.logs import log
from louver.pipeline.bugs import shown
from louver.pipeline.gateway import Gateway
from louver.pipeline.pacing import giving_way, sweep
from louver.pipeline.reloading.watching import Watch, is_open_for_writing, stops_short
from louver_policies.changes import changes
from louver_policies.loading import load_policy
from louver_policies.model import Policy
from louver_policies.problems import PolicyError
from louver_policies.reading import Reading
from louver_policies.version import digest

# Files are read once they have stayed the same from one look to the next.
LOOK_SECONDS: Final = 0.2
# A policy that was written in place, and gives anyone more, must first stay the same for this long.
CAUTION_SECONDS: Final = 2.0
RETRY_SECONDS: Final = 5.0

_MOST_PROBLEMS: Final = 20


class _Unfinished(Exception):
    """A file may be half written. `again` says in how many seconds to look again, if it stays as it is."""

    def __init__(self, why: str, again: float) -> None:
        self.why, self.again = why, again


class Reloader(Collector):
    """`reading` is what was read, from `path` on, for the gateway's policy. `applied` is told of the next."""

    def __init__(self, gateway: Gateway, path: Path, reading: Reading) -> None:
        self.applied: Callable[[Reading], None] = lambda reading: None
        self._first = gateway
        self._path = path
        self._served = reading
        self._watch = Watch(reading)
        self._asked = asyncio.Event()
        self._vouched_at = -math.inf
        self._outcomes = Counter({"applied": 0, "refused": 0})
        self._held_back: str | None = None
        gateway.metrics.add(self)

    def ask(self) -> None:
        """Reloads now, and takes the asker's word that files which nobody has open are complete."""
        self._asked.set()

    async def run(self) -> None:
        """Until it is cancelled."""
        due, pause = math.inf, LOOK_SECONDS
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), pause)
            asked, began = self._asked.is_set(), monotonic()
            self._asked.clear()
            if await asyncio.to_thread(self._watch.has_moved):
                due = monotonic() + LOOK_SECONDS
            # Looking at thousands of files must not take much of the interpreter's time.
            pause = min(max(LOOK_SECONDS, 20 * (monotonic() - began)), 10 * LOOK_SECONDS)
            if asked:
                self._vouched_at = monotonic()
            if asked or began >= due:
                due = await self._attempt() + monotonic()
            await self._retire()

    async def _retire(self) -> None:
        if outdated := self._first.outdated():
            while outdated:
                await outdated.pop().retire()
            sweep()

    async def _attempt(self) -> float:
        """Logs its outcome, and says in how many seconds to try again though nothing changes."""
        try:
            with giving_way():
                await self._replace()
        except _Unfinished as unfinished:
            if unfinished.why and unfinished.why != self._held_back:
                log().warning("policy not reloaded yet", cause=unfinished.why)
            self._held_back = unfinished.why or self._held_back
            return unfinished.again
        except PolicyError as error:
            self._refuse([str(problem) for problem in error.problems[:_MOST_PROBLEMS]])
        except Exception as error:
            self._refuse([shown(error).message])
            return RETRY_SECONDS if isinstance(error, Fault) else math.inf
        return math.inf

    def collect(self) -> Iterator[Metric]:
        reloads = CounterMetricFamily("louver_policy_reloads", "Reloads, by outcome.", labels=["outcome"])
        for outcome, count in self._outcomes.items():
            reloads.add_metric([outcome], count)
        yield reloads
        yield GaugeMetricFamily(
            "louver_policy_stale",
            "Whether the files hold a policy that is not served.",
            bool(self._held_back),
        )

    async def _replace(self) -> None:
        old = self._first.latest
        policy, reading = await asyncio.to_thread(self._read)
        if self._vouched_at < self._watch.moved_at:
            await asyncio.to_thread(self._doubt, old.policy, policy, reading)
        new = await asyncio.to_thread(Gateway, policy, old.state, old)
        await _check(old, new)
        new.state.audit.write(
            {"kind": "policy reloaded", "version": policy.version, "before": old.policy.version}
        )
        new.take_over()
        self._served, self._held_back = reading, None
        self.applied(reading)
        self._watch.in_place.clear()
        self._outcomes["applied"] += 1
        warnings = [str(warning) for warning in policy.warnings[:_MOST_PROBLEMS]]
        log().info("policy reloaded", version=policy.version, warnings=warnings)

    def _read(self) -> tuple[Policy, Reading]:
        reading = Reading()
        try:
            return load_policy(self._path, reading), reading
        finally:
            # In this order: a text that is still there after its file was seen closed is a whole one.
            changed = (path for path, text in reading.files.items() if text != self._served.files.get(path))
            unclosed = next(filter(is_open_for_writing, changed), None)
            if not self._watch.settle_on(reading) or unclosed:
                raise _Unfinished(f"{unclosed} is open for writing" if unclosed else "", LOOK_SECONDS)

    def _doubt(self, old: Policy, new: Policy, reading: Reading) -> None:
        """The first part of a policy is often a policy too, and lacks the filters and limits that follow."""
        if not self._watch.in_place or not any(change.gain for change in changes(old, new)):
            return
        for path in self._watch.in_place & reading.files.keys():
            if stops_short(self._served.files.get(path) or "", reading.files[path] or ""):
                why = f"{path} has lost its end, and so gives someone more; if that is meant, send SIGHUP"
                raise _Unfinished(why, math.inf)
        if (quiet_for := monotonic() - self._watch.moved_at) < CAUTION_SECONDS:
            raise _Unfinished("", CAUTION_SECONDS - quiet_for)

    def _refuse(self, problems: list[str]) -> None:
        self._outcomes["refused"] += 1
        self._held_back = problems[0]
        serving = self._first.latest.policy.version
        log().error("policy not reloaded", serving=serving, problems=problems)


async def _check(old: Gateway, new: Gateway) -> None:
    """A store that is down holds nothing up, such as removing a user, unless its own listing has changed."""
    try:
        await new.check()
    except Fault:
        down = [name for name, source in new.policy.sources.items() if not new.sources[name].reachable]
        before, after = ([policy.sources.get(name) for name in down] for policy in (old.policy, new.policy))
        urls = [[source and source.url for source in listed] for listed in (before, after)]
        same = await asyncio.to_thread(lambda: digest(tuple(before)) == digest(tuple(after)))
        if not (down and same and urls[0] == urls[1]):
            raise
    for name in old.sources.keys() & new.sources.keys():
        if new.sources[name].reachable:
            await new.sources[name].get_ready(old.sources[name], new.policy.roles)
