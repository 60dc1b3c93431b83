"""The cells of SQL's features, through every interface, on one store."""

import json
from collections.abc import Iterator, Sequence
from typing import Final

from benchmarks.interfaces import features, shop
from benchmarks.interfaces.cells import Cell, Work, again, at_all
from benchmarks.interfaces.features import Feature
from benchmarks.interfaces.ways import Question, Sides

# A tool's result may not be larger than 256 KB.
_MOST_FOR_AGENTS: Final = 1000
_MOST_LISTED: Final = 1000


class Asking:
    """Makes the cells of one store, which holds `size` members."""

    def __init__(self, sides: Sides, store: str, size: int) -> None:
        self._sides, self._store, self._size = sides, store, size
        self._starts: dict[str, int] = {}
        self._phones = [row[3] for row in shop.tables(size)[0].rows]
        self._tokens: list[str] = []

    def all_cells(self) -> Iterator[Cell]:
        rows = self._sides.wire("clerk").execute("SELECT id, phone FROM members")
        self._tokens = [token for _, token in sorted(rows)]
        table, ways = f"On {self._store}", self._sides.ways
        asked, routes = features.OF_STORES, self._token_routes()
        # The store is not asked for the others, so PostgreSQL stands for all.
        if self._store == "PostgreSQL":
            asked = [*asked, features.TABLES, features.COLUMNS, features.EXPLAIN]
            routes += self._storeless_routes()
        for feature in asked:
            for way, pair in ways.items():
                works = map(at_all, pair) if feature is features.EXPLAIN else pair
                yield from self.cells(table, feature.name, way, feature, *works)
        yield from self.cells(table, "COPY", "wire", features.COPY, self._copied, self._copied_plainly)
        for feature, way, ours in routes:
            yield from self.cells(table, feature.name, way, feature, ours, ways[way][1])

    def cells(self, table: str, row: str, column: str, feature: Feature, *works: Work) -> Iterator[Cell]:
        for label, stated in zip(("small", "large"), feature.sizes, strict=False):
            size = int(stated * self._size if stated < 1 else stated)
            if "MCP" in (row, column) and "GROUP BY" not in feature.sql:
                size = min(size, _MOST_FOR_AGENTS)
            questions = self._questions(feature, size)
            asked = again(next(questions), *works) if feature.repeats else questions
            yield Cell(table, row, column, label, *works, asked, feature.most_turns)

    def _token_routes(self) -> list[tuple[Feature, str, Work]]:
        """What an interface offers for tokens by a route or command of its own, and not as SQL."""
        sides = self._sides
        reveal = features.REVEAL._replace(name="reveal, own route", user="desk", sql="{tokens}")
        look_up = features.LOOK_UP._replace(name="look up, own route", user="desk", sql="{phones}")

        def crossing(route: str, key: str, **body: str) -> Work:
            path = f"/v1/tokens/{route}"
            return lambda q: all(json.loads(sides.http(q.user, path, body | {key: q.sql[1:-1]})).values())

        def revealed(q: Question) -> int:
            return sides.command("tokens", "reveal", q.sql[1:-1], "--reason=test", "--user", q.user).count(
                "\n"
            )

        return [
            (reveal, "JSON", crossing("reveal", "token", reason="test")),
            (reveal, "command", revealed),
            (look_up, "JSON", crossing("look-up", "value", tag="phone")),
        ]

    def _storeless_routes(self) -> list[tuple[Feature, str, Work]]:
        """The same for budgets and the catalog."""
        sides, budget = self._sides, features.BUDGET
        tables, columns = (
            f._replace(name=f"{f.name}, own route") for f in (features.TABLES, features.COLUMNS)
        )
        return [
            (budget, "wire", sides.ways["wire"][0]),
            (budget, "JSON", lambda q: len(json.loads(sides.http(q.user, "/v1/budget"))["budgets"])),
            (budget, "Python", lambda q: len(sides.client(q.user).budget())),
            (budget, "MCP", lambda q: len(sides.tool(q.user, "budget")["budgets"])),
            (budget, "command", lambda q: sides.command("budget", "--user", q.user).count("research")),
            (tables, "MCP", lambda q: len(sides.tool(q.user, "list_tables")["tables"])),
            (columns, "MCP", lambda q: len(sides.tool(q.user, "describe", table="orders")["columns"])),
        ]

    def _questions(self, feature: Feature, size: int) -> Iterator[Question]:
        """Ranges follow each other while they fit, so that values are new, and none is asked twice."""
        room = self._size // (shop.NOTES_SHARE if "notes" in feature.sql else 1) - size
        while True:
            start = self._starts.get(feature.name, 0)
            self._starts[feature.name] = start + size + (size > 1)
            first = start % room
            listed = slice(first, first + min(size, _MOST_LISTED))
            parts = {
                "masked": features.masked_by_hand(self._store),
                "ids": f"id = {first}" if size == 1 else f"id BETWEEN {first} AND {first + size - 1}",
                "tokens": _quoted(self._tokens[listed]),
                "phones": _quoted(self._phones[listed]),
            }
            sql, plain = (text.format_map(parts) for text in (feature.sql, feature.plain or feature.sql))
            yield Question(feature.user, sql, plain, feature.mask)

    def _copied(self, question: Question) -> int:
        with self._sides.wire(question.user).cursor().copy(question.sql) as copy:
            return b"".join(copy).count(b"\n")

    def _copied_plainly(self, question: Question) -> int:
        if self._store != "PostgreSQL":
            return self._sides.store.csv(question.plain).count(b"\n") - 1
        with self._sides.store.cursor.copy(f"COPY ({question.plain}) TO STDOUT (FORMAT csv)") as copy:
            return b"".join(copy).count(b"\n")


def _quoted(texts: Sequence[str]) -> str:
    return ", ".join(f"'{text}'" for text in texts)
