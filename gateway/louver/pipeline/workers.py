"""One encrypted job: admit, record, forward, and record again. The gateway never opens a body.

The worker keeps each user's things apart by the name that is sent here, which no client can choose.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable
from itertools import count
from typing import TYPE_CHECKING, Final
from urllib.parse import quote

import msgspec

from louver.errors import (
    BAD_VALUE,
    CANCELED,
    FORBIDDEN,
    STORE_DOWN,
    STORE_FAILED,
    Fault,
    LouverError,
    Refusal,
)
from louver.identity import Caller, CallerRecord
from louver.pipeline.models.calls import ending
from louver_connectors.models.endpoint import Endpoint, EndpointError
from louver_policies.model import Policy
from louver_policies.workers import Worker

if TYPE_CHECKING:
    from louver.pipeline.gateway import Gateway

_WRITES: Final = ("upload", "append", "drop", "open-tally", "vote", "publish-list", "publish-model")
_SCORING: Final = ("model", "predict")
_READS: Final = ("stored", "table", "query", "segment", "tally", "close-tally", "list", "look-up")
_JOBS: Final = (*_WRITES, *_SCORING, *_READS)
_LONGEST_NAME: Final = 400
_LONGEST_MESSAGE: Final = 1000
_LONGEST_SILENCE: Final = 86400.0
_numbers: Final = count(1)


class EncryptedRecord(CallerRecord, tag="encrypted_job", kw_only=True):
    """A job that went to the worker has a second record, marked `continued`, with the same `call`.

    `name` is that of the table, tally, list or model.
    """

    call: int
    worker: str | None = None
    job: str | None = None
    name: str | None = None
    sent: int = 0
    received: int = 0
    continued: bool = False
    outcome: str | None = None
    error: str | None = None


class _Problem(msgspec.Struct):
    error: str
    sqlstate: str
    hint: str | None = None


class Workers:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._endpoints = {
            name: Endpoint(worker.url, {"Authorization": f"Bearer {worker.api_key}"}, _LONGEST_SILENCE)
            for name, worker in gateway.policy.workers.items()
        }

    async def run(
        self,
        caller: Caller,
        address: str | None,
        worker: str,
        job: str,
        name: str,
        body: Callable[[], Awaitable[bytes]],
    ) -> bytes:
        """`body` is read only once the job is admitted."""
        gateway = self._gateway
        record = EncryptedRecord(*caller.recorded(address), call=next(_numbers))
        try:
            meter = gateway.guard.meter(caller, address)
            await meter.admitted()
            _allow(gateway.policy, caller, worker, job, name, record)
            data = await body()
            record.sent = len(data)
            await meter.counted(0, len(data))
            gateway.state.audit.write(record)
            record.continued = True
            reply = await self._forward(caller, worker, job, name, data)
            record.received = len(reply)
            # What was stored must not be reported as refused.
            if job not in _WRITES:
                # A job can take long, and the caller's access may have ended meanwhile.
                latest = gateway.latest
                caller = latest.identity.caller_again(caller, caller.role.name)
                _allow(latest.policy, caller, worker, job, name, record)
                await meter.counted(0, len(reply))
        except BaseException as error:
            record.outcome, record.error = ending(error)
            raise
        else:
            record.outcome = "answered"
        finally:
            gateway.state.audit.write(record)
        return reply

    async def close(self) -> None:
        await asyncio.gather(*(endpoint.close() for endpoint in self._endpoints.values()))

    async def _forward(self, caller: Caller, worker: str, job: str, name: str, data: bytes) -> bytes:
        headers = {"Louver-User": quote(caller.user), "Louver-Name": quote(name)}
        headers["Content-Type"] = "application/octet-stream"
        unsure = "It did all of this or none of it: see stored()." if job in _WRITES else None
        try:
            async with asyncio.timeout(seconds := caller.role.limits.timeout):
                response = await self._endpoints[worker].post(f"v1/jobs/{job}", data, headers)
                reply = await response.read()
        except TimeoutError:
            raise Fault(CANCELED, f"worker {worker} passed the timeout of {seconds:g} s", unsure) from None
        except EndpointError as error:
            raise Fault(STORE_DOWN, f"worker {worker} {error}", unsure if error.sent else None) from None
        if response.status != 200:
            raise _reported(worker, response.status, reply)
        return reply


def _allow(policy: Policy, caller: Caller, worker: str, job: str, name: str, record: EncryptedRecord) -> None:
    """Refuses a job that the role may not run. Only names that pass are copied into `record`."""
    role = caller.role
    if worker not in role.workers:
        hint = f"Role {role.name} uses {', '.join(sorted(role.workers)) or 'no worker'}."
        raise Refusal(FORBIDDEN, "there is no such worker that this role may use", hint)
    record.worker = worker
    if job not in _JOBS or len(name) > _LONGEST_NAME or not name.isprintable():
        raise Refusal(BAD_VALUE, "the job is unknown, or its name is not one short line of text")
    record.job, record.name = job, name
    if job in _SCORING:
        _allow_scores(policy, policy.workers[worker], caller, name)


def _allow_scores(policy: Policy, worker: Worker, caller: Caller, name: str) -> None:
    """Refuses a model that the policy guards, as encrypted scores can be neither rounded nor watched."""

    def stem(model: str) -> str:
        return model.partition(".")[0].casefold()

    guarded = {one.name for one in policy.classifiers.values() if stem(one.upstream) == stem(name)}
    if guarded and not guarded & worker.models & caller.role.models:
        raise Refusal(
            FORBIDDEN,
            f"the policy guards the model {name}, and an encrypted prediction would give its exact scores",
            f"To allow that, list it in the models of both worker {worker.name} and role {caller.role.name}.",
        )


def _reported(worker: str, status: int, reply: bytes) -> LouverError:
    if status == 401:
        return Fault(STORE_FAILED, f"worker {worker} refused the gateway's api_key")
    try:
        problem = msgspec.json.decode(reply, type=_Problem)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        problem = None
    if problem is None or not re.fullmatch("[0-9A-Z]{5}", problem.sqlstate):
        return Fault(STORE_FAILED, f"worker {worker} answered with status {status}, but not as a worker does")
    message, hint = problem.error[:_LONGEST_MESSAGE], problem.hint and problem.hint[:_LONGEST_MESSAGE]
    if status < 500:
        return Refusal(problem.sqlstate, message, hint)
    return Fault(problem.sqlstate, f"worker {worker}: {message}", hint)
