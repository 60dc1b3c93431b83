"""What every call to a model goes through: the guard's limits, the caller's access, and the audit log.

A call ends under the policy that it began with, but only while its caller keeps the role and is not
blocked. That is checked before any part of a reply leaves, and twice a second while the call waits.
"""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from time import perf_counter
from typing import TYPE_CHECKING, Final, Generic, Self, TypeVar

from louver.errors import Fault, LouverError, Refusal
from louver.guard.detectors import Finding
from louver.identity import Caller, CallerRecord

if TYPE_CHECKING:
    from louver.pipeline.gateway import Gateway

_CHECK_SECONDS: Final = 0.5


class CallRecord(CallerRecord, kw_only=True):
    """`assessment` says that the role assesses the model, and so is neither limited nor watched."""

    route: str
    model: str | None = None
    assessment: bool = False
    outcome: str | None = None
    error: str | None = None


Record = TypeVar("Record", bound=CallRecord)


class Call(ABC, Generic[Record]):
    """A context manager for one task. If access ends, the `with` block is cut short by that refusal."""

    def __init__(self, gateway: Gateway, caller: Caller, record: Record) -> None:
        self._gateway = gateway
        self._caller = caller
        self._record = record
        self._meter = gateway.guard.meter(caller, record.address)
        self._metrics = gateway.models.metrics
        self._began = perf_counter()
        self._admitted = False
        self._cut_by: LouverError | None = None

    def __enter__(self) -> Self:
        if (task := asyncio.current_task()) is None:
            raise RuntimeError("a call must run in a task")
        self._task = task
        self._timer = task.get_loop().call_later(_CHECK_SECONDS, self._check_while_waiting)
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._timer.cancel()
        if self._admitted:
            self._metrics.open -= 1
            self._meter.leave("concurrent_calls")
        # As in asyncio.timeout: if something else has cancelled the task too, that goes first.
        cut_by = self._cut_by if self._cut_by and not self._task.uncancel() else None
        record, name = self._record, self._record.model or ""
        record.outcome, record.error = ending(cut_by or error)
        self._account(cut_by or error)
        self._metrics.counts["calls"][name, record.route, record.outcome] += 1
        self._metrics.counts["call_seconds"][name,] += perf_counter() - self._began
        try:
            self._gateway.state.audit.write(record)
        except Fault:
            if error is None:
                raise
        if cut_by:
            raise cut_by from None

    @abstractmethod
    def _account(self, error: BaseException | None) -> None:
        """Adds what the call used to its record, its limits and the metrics, once it has ended."""

    async def _admit(self) -> None:
        await self._meter.admitted()
        await self._meter.entered("concurrent_calls", "calls")
        self._admitted = True
        self._metrics.open += 1

    def _check_access(self) -> None:
        caller = self._caller
        self._gateway.latest.identity.caller_again(caller, caller.role.name if caller.roles else None)
        if self._admitted:
            self._meter.refuse_if_blocked()

    def _check_while_waiting(self) -> None:
        try:
            self._check_access()
        except LouverError as error:
            self._cut_by = error
            self._task.cancel()
        else:
            self._timer = self._task.get_loop().call_later(_CHECK_SECONDS, self._check_while_waiting)

    async def _report(self, finding: Finding) -> None:
        """Takes a detector's alarm to the ladder. If that blocks the caller, it raises `Throttled`."""
        self._meter.report(*finding)
        if self._caller.role.enforced and finding.most != "observe":
            await asyncio.shield(self._gateway.guard.settle(everything=False))
            self._meter.refuse_if_blocked()


def ending(error: BaseException | None) -> tuple[str, str | None]:
    """The outcome and the SQLSTATE that the audit log gets."""
    if error is None:
        return "answered", None
    if isinstance(error, LouverError):
        return "refused" if isinstance(error, Refusal) else "failed", error.sqlstate
    if isinstance(error, ConnectionError) or not isinstance(error, Exception):
        return "abandoned", None
    return "failed", "XX000"
