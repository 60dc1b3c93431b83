"""A classifier of the policy, asked about rows of numbers. Every call goes through the gateway."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

import numpy as np

from louver.assessment.owner import Owner
from louver.assessment.tables import (
    Column,
    place_of,
    values_of,
)
from louver.errors import BAD_VALUE, Fault, Refusal
from louver.inference.classifiers.constraints import Constraints
from louver.inference.classifiers.hardening import Answers
from louver.inference.classifiers.smoothing import CHOOSING_COPIES
from louver.inference.classifiers.tensors import Array, Batch, Described, Tensor
from louver.pipeline.models.classifier_calls import ClassifierCall, classify
from louver.training.encoding import Category
from louver_policies.classifiers import Classifier

_ROWS_A_CALL: Final = 2000
_VALUES_A_CALL: Final = 40_000
_COPIES_A_CALL: Final = 20_000


async def described_inputs(owner: Owner, name: str) -> list[Described]:
    """The inputs that the server describes, if it does. If it is down, the first real call says so."""
    with suppress(Fault), ClassifierCall(owner.gateway, owner.caller, "metadata", None) as call:
        await call.admit(name)
        return await call.inputs()
    return []


class Served:
    """Sends rows in the tensors that the server describes or else as one, unless some hold text."""

    def __init__(
        self, owner: Owner, rule: Classifier, described: Sequence[Described], columns: Sequence[Column]
    ) -> None:
        self._owner, self._rule, self._columns = owner, rule, columns
        self._texts = [isinstance(c, Category) and c.holds == "text" for c in columns]
        apart = len(described) > 1 or (any(self._texts) and not described)
        self._tensors = list(described) or (
            [
                Described(c.name, "BYTES" if t else "FP64", [-1])
                for c, t in zip(columns, self._texts, strict=True)
            ]
            if apart
            else [Described("input", "FP64", [-1, len(columns)])]
        )
        self._places: list[Sequence[int]] = [range(len(columns))]
        if apart:
            if len(self._tensors) != len(columns):
                raise Refusal(BAD_VALUE, f"model {rule.name} takes {len(self._tensors)} columns")
            places = [place_of(tensor.name, columns) for tensor in self._tensors]
            self._places = [[at if None in places else place or 0] for at, place in enumerate(places)]
        whole = ["INT" in tensor.datatype or tensor.datatype == "BOOL" for tensor in self._tensors]
        self.whole = [at for own, is_whole in zip(self._places, whole, strict=True) if is_whole for at in own]

    def check(self, path: Path, rows: Array) -> None:
        if len(gaps := np.argwhere(np.isnan(rows))):
            row, column = gaps[0]
            message = f"{path.name}: row {row + 1} has no {self._columns[column].name}"
            raise Refusal(BAD_VALUE, message, "The Open Inference Protocol has no missing numbers.")
        batch = self._batch(rows)
        try:
            if self._rule.inputs:
                Constraints(self._rule).checked(batch)
        except Refusal as refusal:
            raise Refusal(BAD_VALUE, f"{path.name}: {refusal.message}") from None

    def answers(self, rows: Array, bare: bool) -> Answers:
        (gateway, caller, runner), rule = self._owner, self._rule
        step = min(_ROWS_A_CALL, _VALUES_A_CALL // len(self._columns))
        if rule.smoothing and not bare:
            step = _COPIES_A_CALL // (CHOOSING_COPIES + rule.smoothing.samples)
        parts = [
            runner.run(
                classify(gateway, caller, rule.name, self._batch(rows[at : at + max(step, 1)]), bare=bare)
            )
            for at in range(0, len(rows), max(step, 1))
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _batch(self, rows: Array) -> Batch:
        return Batch(
            [self._tensor(one, rows, own) for one, own in zip(self._tensors, self._places, strict=True)]
        )

    def _tensor(self, described: Described, rows: Array, places: Sequence[int]) -> Tensor:
        datatype, values = described.datatype, rows[:, places]
        if datatype == "BYTES":
            cells = [values_of(self._columns[at], rows[:, at]) for at in places]
            texts = [[v if isinstance(v, str) else f"{v:.15g}" for v in column] for column in cells]
            values = np.array(texts, object).T
        elif texts_at := [at for at in places if self._texts[at]]:
            message = f"column {self._columns[texts_at[0]].name} holds text, and the model takes numbers"
            raise Refusal(
                BAD_VALUE, message, "Give its columns as it takes them, and name them with --features."
            )
        elif not datatype.startswith("FP"):
            values = values.round().astype(bool if datatype == "BOOL" else np.int64)
        shape = described.shape[1:]
        if min(shape, default=1) > 0 and np.prod(shape) == len(places):
            values = values.reshape(len(rows), *shape)
        return Tensor(described.name, datatype, values)
