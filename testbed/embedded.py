"""A gateway inside the test's own process, asked without a door."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from louver.errors import LouverError
from louver.pipeline import Gateway, Session
from louver.pipeline.results import Field
from louver.state import State
from louver_policies.loading import load_policy
from testbed.gateway import write_policy


class Outcome(NamedTuple):
    """Rows in PostgreSQL's text form, or an error."""

    fields: Sequence[Field] = ()
    rows: Sequence[tuple[str | None, ...]] = ()
    sqlstate: str | None = None
    message: str = ""


class Asker(NamedTuple):
    session: Session
    runner: asyncio.Runner

    def outcome(self, sql: str, *parameters: str | None) -> Outcome:
        return self.runner.run(self._outcome(sql, parameters))

    def rows(self, sql: str, *parameters: str | None) -> Sequence[tuple[str | None, ...]]:
        outcome = self.outcome(sql, *parameters)
        if outcome.sqlstate:
            raise AssertionError(f"{outcome.sqlstate}: {outcome.message}")
        return outcome.rows

    def column(self, sql: str, *parameters: str | None) -> list[str | None]:
        return [row[0] for row in self.rows(sql, *parameters)]

    def explain(self, sql: str) -> str:
        return "\n".join(self.runner.run(self.session.explain(sql)))

    async def _outcome(self, sql: str, parameters: Sequence[str | None]) -> Outcome:
        session = self.session
        rows: list[tuple[str | None, ...]] = []
        try:
            result = await (
                session.run(await session.prepare(sql), parameters) if parameters else session.query(sql)
            )
            try:
                while batch := await result.fetch():
                    columns = [column.to_pylist() for column in batch.texts()]
                    rows += zip(*columns, strict=True) if columns else [()] * batch.rows
            finally:
                result.close()
        except LouverError as error:
            return Outcome(sqlstate=error.sqlstate, message=f"{error.message} {error.hint or ''}".strip())
        return Outcome(result.fields, rows)


class Embedded:
    """Keeps its policy in `folder`, and its state there too unless it is given one."""

    def __init__(self, folder: Path, policy: str, state: State | None = None) -> None:
        loaded = load_policy(write_policy(folder, policy))
        self._own_state = None if state else State.create(folder / ".louver")
        self.runner = asyncio.Runner()
        self.gateway = Gateway(loaded, state or self._own_state)

    def session(self, user: str, role: str | None = None, door: str = "cli") -> Asker:
        return Asker(self.gateway.session(user, role=role, door=door), self.runner)

    def close(self) -> None:
        self.runner.run(self.gateway.close())
        self.runner.close()
        if self._own_state:
            self._own_state.close()
