"""The gateways of a joint source in the test's own process, which call each other over real TLS.

policies = joint_policies(folder, {"north": {"url": ..., "tables": ...}, "south": ..., "west": ...})
with Stage(folder, policies) as stage:
    stage.ask("north", "select count(*) from patients")
"""

import asyncio
import json
from collections.abc import Awaitable, Mapping
from contextlib import AsyncExitStack, closing
from pathlib import Path
from typing import Any, Self, TypeVar

from louver.cli.demo_parties import introduce
from louver.cli.joint import open_to_parties
from louver.cli.opening import open_gateway
from louver.joint.jobs import WITNESS
from louver.pipeline import Gateway, Session
from louver.state import State
from louver_policies.loading import load_policy
from testbed.analyst import Answer
from testbed.gateway import write_policy

T = TypeVar("T")


def joint_policies(
    folder: Path, sources: Mapping[str, Any], budget: Mapping[str, Any] = {}, **joint: Any
) -> dict[str, dict[str, Any]]:
    """By party. The source is `shared`; `ana` asks at each, and every other party as a user of its name."""
    return {
        name: {
            "version": 1,
            "sources": {"shared": {**sources[name], "joint": section | joint}},
            "roles": {
                "analyst": {"statistics": {"of": ["shared.*"], "budget": "research"}, "guard": "observe"}
            },
            "budgets": {"research": {"epsilon": 10, "queries": 100, "replay": "never", **budget}},
            "users": {user: {"roles": ["analyst"]} for user in ("ana", *sources) if user != name},
        }
        for name, section in introduce(folder, list(sources)).items()
    }


def write_policies(folder: Path, policies: Mapping[str, Any]) -> dict[str, Path]:
    for name in policies:
        (folder / name).mkdir(exist_ok=True)
    return {
        name: write_policy(folder / name, json.dumps(policy, indent=1)) for name, policy in policies.items()
    }


class Stage:
    """`seen` has all that each party has received, after decryption, with its sender."""

    def __init__(self, folder: Path, policies: Mapping[str, Any]) -> None:
        self.gateways: dict[str, Gateway] = {}
        self.seen: dict[str, list[tuple[str, bytes]]] = {name: [] for name in policies}
        self.doors = {name: AsyncExitStack() for name in policies}
        self._runner, self._open = asyncio.Runner(), AsyncExitStack()
        for name, path in write_policies(folder, policies).items():
            self.run(self._start(name, path), at=name)

    async def _start(self, name: str, path: Path) -> None:
        opening = open_gateway(load_policy(path), State.create(path.with_name(".louver")))
        self.gateways[name] = gateway = await self._open.enter_async_context(opening)
        await self._open.enter_async_context(self.doors[name])
        await self.doors[name].enter_async_context(open_to_parties(gateway))

    def run(self, work: Awaitable[T], at: str | None = None) -> T:
        async def witnessed() -> T:
            WITNESS.set(at and (lambda *message: self.seen[at].append(message)))
            return await work

        return self._runner.run(witnessed())

    def session(self, party: str, user: str = "ana") -> Session:
        return self.gateways[party].session(user, door="cli")

    def queries_left(self, party: str, user: str) -> int:
        return self.gateways[party].budgets.status(user)[0].queries_left

    def ask(self, party: str, sql: str, *parameters: str, spend: float = 1) -> Answer:
        return self.run(self.asking(party, sql, *parameters, spend=spend), at=party)

    async def asking(self, party: str, sql: str, *parameters: str, spend: float = 1) -> Answer:
        session = self.session(party)
        session.settings.set("louver.spend", str(spend))
        with closing(await session.run(await session.prepare(sql), parameters)) as result:
            return await answer_of(result)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.run(self._open.aclose())
        self._runner.close()


async def answer_of(result: Any) -> Answer:
    rows: list[tuple[Any, ...]] = []
    while batch := await result.fetch():
        columns = [
            [float(text) if text and field.type.category == "N" else text for text in texts.to_pylist()]
            for field, texts in zip(result.fields, batch.texts(), strict=True)
        ]
        rows += zip(*columns, strict=True)
    privacy = result.privacy
    return Answer(rows, privacy.margins if privacy else [], result.notices, privacy.spent if privacy else 0)
