"""Asks a gateway in this process for private statistics, as often as a measurement needs."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

from testbed.embedded import Embedded

_NUMBERS = {"int2": int, "int4": int, "int8": int, "float4": float, "float8": float, "numeric": float}


@dataclass(frozen=True)
class Answer:
    """Numbers are ints and floats, and other values are PostgreSQL's text."""

    rows: list[tuple[Any, ...]]
    margins: Sequence[Sequence[float | None]]
    notices: Sequence[str]
    spent: float

    @property
    def value(self) -> Any:
        [(value,)] = self.rows
        return value

    @property
    def margin(self) -> float | None:
        [(margin,)] = self.margins
        return margin


class Analyst:
    """`sources` and `budget` are as in a policy, and so is `role`, which adds to the statistics role.

    By default 100 queries share (10, 1e-6) and nothing is replayed. Whenever a user's budget does not
    cover the next question, the next of `users` takes over.
    """

    def __init__(
        self,
        sources: Mapping[str, Any],
        budget: Mapping[str, Any] = {},
        role: Mapping[str, Any] = {},
        users: int = 1,
        **sections: Any,
    ) -> None:
        self._users = [f"user{number}" for number in range(users)]
        statistics = {"of": [f"{source}.*" for source in sources], "budget": "research"}
        policy = {
            "version": 1,
            "sources": sources,
            "roles": {"analyst": {"statistics": statistics, "guard": "observe", **role}},
            "budgets": {"research": {"epsilon": 10, "queries": 100, "replay": "never", **budget}},
            "users": {user: {"roles": ["analyst"]} for user in self._users},
            **sections,
        }
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="louver-analyst-")))
            self._embedded = stack.enter_context(closing(Embedded(folder, json.dumps(policy, indent=1))))
            self._stack = stack.pop_all()
        self.gateway = self._embedded.gateway
        self._left = self.queries_left

    @property
    def queries_left(self) -> int:
        return self.gateway.budgets.status(self._users[-1])[0].queries_left

    def ask(self, sql: str, source: str | None = None, spend: float = 1, timezone: str = "UTC") -> Answer:
        if self._left < spend and len(self._users) > 1:
            self._users.pop()
            self._left = self.queries_left
        return self._embedded.runner.run(self._ask(sql, source, Fraction(spend), timezone))

    async def _ask(self, sql: str, source: str | None, spend: Fraction, timezone: str) -> Answer:
        session = self.gateway.session(self._users[-1], source=source, door="cli")
        session.settings.set("louver.spend", str(float(spend)))
        session.settings.set("timezone", timezone)
        result = await session.query(sql)
        rows: list[tuple[Any, ...]] = []
        try:
            while batch := await result.fetch():
                columns = [
                    [
                        None if text is None else _NUMBERS.get(field.type.name, str)(text)
                        for text in texts.to_pylist()
                    ]
                    for field, texts in zip(result.fields, batch.texts(), strict=True)
                ]
                rows += zip(*columns, strict=True)
        finally:
            result.close()
        if (privacy := result.privacy) is None:
            return Answer(rows, [], result.notices, 0)
        self._left = privacy.queries_left
        return Answer(rows, privacy.margins, result.notices, privacy.spent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
