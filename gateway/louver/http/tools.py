"""The tools that /mcp offers. What they read from a store passes the prompt rules, as a model reads it."""

from collections.abc import Iterator
from contextlib import aclosing, closing
from decimal import Decimal
from typing import Annotated, Any, Final, NamedTuple

import msgspec

from louver.errors import TOO_BIG, LouverError, Refusal
from louver.http.formats import encode
from louver.identity import Caller
from louver.inference.language.shield import Shield
from louver.pipeline import Gateway, Session
from louver.pipeline.agents import Output, outputs_of, table_named, tables_of

# More than this would crowd a model's context, and take seconds to scan.
MOST_BYTES: Final = 256 << 10

_decode: Final = msgspec.json.Decoder(float_hook=Decimal).decode
encoded: Final = msgspec.json.Encoder(decimal_format="number").encode
_NESTED: Final = (list, dict)
_Place = tuple[Any, int | str]
_Source = Annotated[str | None, msgspec.Meta(description="Needed only if list_tables shows several.")]


class Agent(NamedTuple):
    gateway: Gateway
    caller: Caller
    address: str | None

    async def admit(self) -> None:
        await self.gateway.guard.meter(self.caller, self.address).admitted()


class Tool(msgspec.Struct, forbid_unknown_fields=True):
    """A tool's arguments. Its docstring is what the model is told of it."""

    async def use(self, agent: Agent) -> dict[str, Any]:
        raise NotImplementedError


class ListTables(Tool):
    """Lists the tables that you may query, and whether you get their rows or only statistics of them."""

    async def use(self, agent: Agent) -> dict[str, Any]:
        await agent.admit()
        return {"tables": [table.summary() for table in await tables_of(agent.gateway, agent.caller)]}


class Describe(Tool):
    """Gives a table's columns, with their types and masks."""

    table: str
    source: _Source = None

    async def use(self, agent: Agent) -> dict[str, Any]:
        await agent.admit()
        return table_named(
            await tables_of(agent.gateway, agent.caller), self.table, self.source
        ).description()


class Query(Tool):
    """Runs one read-only query in PostgreSQL's dialect. Personal values come back as placeholders, which no
    query can look up: find a row again by its key or token. On a statistics table,
    ask only for aggregates; they are noisy, come with 95% margins, and spend a budget. EXPLAIN is free."""

    sql: str
    source: _Source = None
    spend: Annotated[float | None, msgspec.Meta(description="Pay this many queries, for less noise.")] = None

    async def use(self, agent: Agent) -> dict[str, Any]:
        session = Session(agent.gateway, agent.caller, self.source, "mcp", agent.address)
        if self.spend is not None:
            session.settings.set("louver.spend", str(self.spend))
        shield = await agent.gateway.models.shield_for_all(agent.caller)
        try:
            answer = await _answer(session, self.sql)
        except LouverError as error:
            # An error may quote a value that the role sees in clear.
            error.message, error.hint = await shield.cover([error.message, error.hint or ""])
            raise
        await _cover(answer, await outputs_of(agent.gateway, session, self.sql), shield)
        return answer


class Budget(Tool):
    """Says how many statistical queries you have left."""

    async def use(self, agent: Agent) -> dict[str, Any]:
        await agent.admit()
        return {"budgets": await agent.gateway.budgets_of(agent.caller)}


TOOLS: Final[dict[str, type[Tool]]] = {
    "list_tables": ListTables, "describe": Describe, "query": Query, "budget": Budget,
}  # fmt: skip


def listing() -> list[dict[str, Any]]:
    schemas = msgspec.json.schema_components(TOOLS.values())[1]
    return [
        {
            "name": name,
            "description": " ".join(schemas[tool.__name__].pop("description").split()),
            "inputSchema": schemas[tool.__name__],
            "annotations": {"readOnlyHint": True, "openWorldHint": False},
        }
        for name, tool in TOOLS.items()
    ]


async def _answer(session: Session, sql: str) -> dict[str, Any]:
    body = bytearray()
    with closing(await session.query(sql)) as result:
        async with aclosing(encode(result, "json")) as chunks:
            async for chunk in chunks:
                body += chunk
                if len(body) > MOST_BYTES:
                    hint = "Add a LIMIT, select fewer columns, or aggregate."
                    raise Refusal(TOO_BIG, f"the result is over the limit of {MOST_BYTES >> 10} KB", hint)
    answer: dict[str, Any] = _decode(body)
    return answer


class _Cells(NamedTuple):
    """Values that are scanned alike. Each place is a list or a dict, and an index or key of it."""

    places: list[_Place]
    context: str = ""
    tags: frozenset[str] = frozenset()


async def _cover(answer: dict[str, Any], outputs: dict[int, Output], shield: Shield) -> None:
    """Each cell is scanned under its column's name. One that is made of a tagged column is covered whole."""
    groups = list(_groups(answer, outputs))
    texts = [[_text(holder[at]) for holder, at in group.places] for group in groups]
    distinct = [dict.fromkeys(some) for some in texts]
    covered = iter(
        await shield.cover(
            [text for some in distinct for text in some],
            [group.context for group, some in zip(groups, distinct, strict=True) for _ in some],
            [group.tags for group, some in zip(groups, distinct, strict=True) for _ in some],
        )
    )
    for group, own, some in zip(groups, texts, distinct, strict=True):
        changed = {text: new for text in some if (new := next(covered)) != text}
        for (holder, at), text in zip(group.places, own, strict=True) if changed else ():
            if text in changed:
                holder[at] = _decode(changed[text]) if type(holder[at]) in _NESTED else changed[text]


def _groups(answer: dict[str, Any], outputs: dict[int, Output]) -> Iterator[_Cells]:
    """All of an answer's text but tokens, noisy numbers, booleans and NULLs."""
    columns, rows, notices = answer["columns"], answer["rows"], answer.get("notices", ())
    margins = answer.get("privacy", {}).get("margins")
    for index, column in enumerate(columns):
        tokens, tags = outputs.get(index, Output())
        if not tokens:
            exact = [row for at, row in enumerate(rows) if not margins or margins[at][index] is None]
            yield _Cells(_places(exact, index, apart=bool(tags)), column["name"], tags)
    yield _Cells([(notices, index) for index in range(len(notices))])
    yield _Cells([(column, "name") for column in columns])


def _places(rows: list[list[Any]], index: int, apart: bool) -> list[_Place]:
    """With `apart`, each item of an array is a value of its own."""
    places: list[_Place] = []
    for row in rows:
        if apart and type(items := row[index]) is list:
            places += (place for at in range(len(items)) for place in _places([items], at, apart))
        elif row[index] is not None and type(row[index]) is not bool:
            places.append((row, index))
    return places


def _text(value: object) -> str:
    return encoded(value).decode() if type(value) in _NESTED else str(value)
