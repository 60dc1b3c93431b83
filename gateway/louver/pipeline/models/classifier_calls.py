"""One call to a classifier: admit, check, ask the upstream, harden, watch and record.

No answer leaves before the detectors have been given each of its rows and the audit log has the call. A role
that assesses the model is neither throttled nor watched, but is recorded like any other.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Final

from louver.errors import CANCELED, FORBIDDEN, Fault, Refusal
from louver.identity import Caller
from louver.inference.classifiers.hardening import Answers, hardened, labels_of, margins_of
from louver.inference.classifiers.smoothing import certified, check_smoothable
from louver.inference.classifiers.tensors import BYTES_A_VALUE, Array, Batch, Described
from louver.inference.language.failures import broken
from louver.inference.offloading import aside
from louver.pipeline.models.calls import Call, CallRecord
from louver.pipeline.models.classifiers import OpenClassifier
from louver_connectors.models.endpoint import EndpointError
from louver_policies.classifiers import Classifier, Outputs

if TYPE_CHECKING:
    from louver.pipeline.gateway import Gateway

# The detectors let other requests have a turn after so many rows.
_ROWS_A_TURN: Final = 16
# Wider rows are too large to pass to another worker, and are watched where they arrive.
_WIDEST_SHARED: Final = 4096


class PredictionRecord(CallRecord, tag="prediction", kw_only=True):
    """`outputs` is the form that the answer had: the policy's, `certified`, or `bare`."""

    rows: int = 0
    outputs: str | None = None


async def classify(
    gateway: Gateway, caller: Caller, name: str, batch: Batch, *, bare: bool = False
) -> Answers:
    """For jobs within the gateway: the outputs by name, as a request over HTTP would get them.

    With `bare`, which needs the grant `assesses`, it is the upstream's `scores`, with no defence at all.
    """
    with ClassifierCall(gateway, caller, "infer", None) as call:
        await call.admit(name)
        return await call.answer(batch, bare=bare)


class ClassifierCall(Call[PredictionRecord]):
    """Within `with`: `admit`, then one of `answer`, `inputs` and `ready`."""

    _model: OpenClassifier

    def __init__(self, gateway: Gateway, caller: Caller, route: str, address: str | None) -> None:
        super().__init__(gateway, caller, PredictionRecord(*caller.recorded(address), route=route))

    async def admit(self, name: str) -> Classifier:
        gateway, caller, record = self._gateway, self._caller, self._record
        record.model = name if name in gateway.policy.classifiers else None
        record.assessment = record.model in caller.role.assesses
        if not record.assessment:
            await self._admit()
        self._model = gateway.classifiers.open(caller, name)
        return self._model.rule

    async def inputs(self) -> list[Described]:
        try:
            return await self._model.inputs()
        except EndpointError as error:
            raise broken(self._model.rule.name, error) from None

    async def ready(self) -> bool:
        with suppress(EndpointError):
            return await self._model.ready()
        return False

    async def answer(self, batch: Batch, *, bare: bool = False) -> Answers:
        rule, record, seconds = self._model.rule, self._record, self._caller.role.limits.timeout
        record.rows = len(batch)
        if bare and not record.assessment:
            hint = f"Give the role `assesses: [{rule.name}]`."
            raise Refusal(FORBIDDEN, f"role {record.role} may not call model {rule.name} bare", hint)
        try:
            async with asyncio.timeout(seconds):
                if bare:
                    record.outputs = "bare"
                    answers = hardened(Outputs("scores"), await self._model.scores(batch))
                else:
                    answers = await self._defended(batch)
        except EndpointError as error:
            raise broken(rule.name, error) from None
        except TimeoutError:
            raise Fault(
                CANCELED, f"the call to model {rule.name} passed the limit of {seconds:g} s"
            ) from None
        self._check_access()
        return answers

    async def _defended(self, batch: Batch) -> Answers:
        model, rule, record = self._model, self._model.rule, self._record
        size = batch.size * BYTES_A_VALUE
        if rule.inputs:
            batch = await aside(size, model.constraints.checked, batch)
        if rule.smoothing:
            check_smoothable(rule.smoothing, batch)
        if not record.assessment:
            await self._meter.counted(len(batch), 0)
        if rule.smoothing:
            answers = await certified(rule.smoothing, batch, model.scores)
            labels, margins, record.outputs = answers["label"], None, "certified"
        else:
            scores = await model.scores(batch)
            answers = await aside(scores.nbytes, hardened, rule.outputs, scores)
            labels, margins = await aside(scores.nbytes, lambda: (labels_of(scores), margins_of(scores)))
            record.outputs = rule.outputs.kind
        if not record.assessment:
            await self._watch(await aside(size, batch.points), labels, margins)
            await self._meter.counted(0, sum(answer.nbytes for answer in answers.values()))
        return answers

    async def _watch(self, points: Array, labels: Array, margins: Array | None) -> None:
        """Raises `Throttled` if the batch's own rows lead to a block, so that none of it is answered."""
        watch, name, user = self._gateway.classifiers.watch, self._model.rule.name, self._caller.user
        shows_scores = self._record.outputs != "label"
        # A role that is only observed is spared the trip, and can use every worker's core.
        shared = self._caller.role.enforced and points.shape[1] <= _WIDEST_SHARED
        homes = self._gateway.guard.homes if shared else None
        for start in range(0, len(points), _ROWS_A_TURN):
            if start:
                await asyncio.sleep(0)
            some = slice(start, start + _ROWS_A_TURN)
            leads = None if margins is None else margins[some]
            seen = name, user, points[some], labels[some], leads, shows_scores
            findings = await homes.findings(user, seen) if homes else None
            for finding in watch.observe(*seen) if findings is None else findings:
                await self._report(finding)

    def _account(self, error: BaseException | None) -> None:
        if error is None:
            self._metrics.counts["predictions"][self._record.model or "",] += self._record.rows
