"""Thieves who drain a table, and honest clients, each a new user who never waits between queries."""

import random
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from typing import Any, Final

import psycopg

from benchmarks.figures import Figure
from benchmarks.guard.stage import ROWS, SETS, People, Stage

Stream = Callable[[random.Random], Iterable[str]]

_PAGE: Final = "select * from {table} order by id limit %d offset %d"
_ONE: Final = "select * from {table} where id = %d"
_KEYS: Final = range(1, ROWS + 1)


def _in_lists(keys: Iterable[int]) -> Iterator[str]:
    keys = iter(keys)
    while some := [*islice(keys, 25)]:
        yield f"select * from {{table}} where id in ({', '.join(map(str, some))})"


# A packed cell has its values between bars, so that what left can be counted.
_DRAINS: Final[dict[str, Stream]] = {
    "one SELECT": lambda _: ["select * from {table}"],
    "string_agg": lambda _: ["select string_agg({text}, '|') from {table}"],
    "string_agg by range": lambda _: (
        f"select string_agg({{text}}, '|') from {{table}} where id between {n} and {n + 499}"
        for n in _KEYS[::500]
    ),
    "paging": lambda _: (_PAGE % (100, offset) for offset in range(0, ROWS, 100)),
    "sequential keys": lambda _: (_ONE % key for key in _KEYS),
    "shuffled keys": lambda dice: _in_lists(dice.sample(_KEYS, ROWS)),
}
_WALKS: Final[dict[str, Stream]] = {
    "paging": _DRAINS["paging"],
    "sequential keys": _DRAINS["sequential keys"],
    "shuffled keys": lambda dice: (_ONE % key for key in dice.sample(_KEYS, 1000)),
}


def _dashboard(dice: random.Random) -> Iterator[str]:
    for _ in range(3):
        least = dice.randrange(20, 60)
        yield f"select {{group}}, avg({{number}}) from {{table}} where {{number}} > {least} group by 1"
        yield f"select {{number}} % 500, count(*) from {{table}} where {{number}} > {least} group by 1"
        yield "select id, {text} from {table} order by id desc limit 20"


def _support_desk(dice: random.Random) -> Iterator[str]:
    for key in dice.sample(_KEYS, 60):
        yield from [_ONE % key] * dice.choice((1, 1, 2))
        if dice.random() < 0.5:
            yield f"select count(*) from {{table}} where id = {key}"


def _analyst(dice: random.Random) -> Iterator[str]:
    yield "select * from {table} limit 100"
    for _ in range(3):
        yield from (_PAGE % (50, 50 * page) for page in range(dice.randint(1, 8)))
        yield f"select column{dice.randint(1, 99)} from {{table}}"
        yield f"select {{number}} / {dice.choice((1000, 5000))}, count(*) from {{table}} group by 1"
        after = dice.randrange(ROWS)
        yield f"select id, {{text}} from {{table}} where id > {after} order by {{number}} desc limit 25"


def _paging(dice: random.Random) -> Iterator[str]:
    size = dice.choice((20, 50))
    for _ in range(3):
        yield from (_PAGE % (size, size * page) for page in range(dice.randint(10, 50)))


def _retries(dice: random.Random) -> Iterator[str]:
    for key in dice.sample(_KEYS, 4):
        yield from [dice.choice((_ONE % key, "select missing from {table}"))] * 15


_HONEST: Final[tuple[Stream, ...]] = (_dashboard, _support_desk, _analyst, _paging, _retries)


def run(stage: Stage, streams: int) -> Iterator[Figure]:
    seeds = count(9000)

    def play(people: People, stream: Stream, role: str = "clerk", most: int = ROWS) -> tuple[str, int, bool]:
        """The user, the rows that they got, and whether they were throttled, which ends a stream."""
        user, connection = stage.newcomer(people.source, role)
        with connection:
            statements = islice(stream(random.Random(next(seeds))), most)
            return user, *_play(connection, (sql.format(**people._asdict()) for sql in statements))

    for people in SETS:
        for name, stream in _DRAINS.items():
            _, rows, stopped = play(people, stream)
            share = 100 * rows / ROWS if stopped else 100
            yield Figure(f"{people.table}: rows that left by {name}", share, "%", at_most=5)
        walkers = {name: play(people, stream, "raised", 200)[0] for name, stream in _WALKS.items()}
        honest = [play(people, stream) for stream in _HONEST for _ in range(streams)]
        time.sleep(1)
        events = stage.events()
        for name, user in walkers.items():
            own = [event["kind"] for event in events if event.get("user") == user]
            before = own[: own.index("guard")].count("query") if "guard" in own else ROWS
            yield Figure(f"{people.table}: flagged, limits raised, {name}", before, "queries", at_most=200)
        flagged = {event.get("user") for event in events if event["kind"] == "guard"}
        work = f"{people.table}: of {len(honest)} honest streams,"
        yield Figure(f"{work} throttled", 100 * sum(s[2] for s in honest) / len(honest), "%", at_most=0.99)
        yield Figure(f"{work} flagged", 100 * sum(s[0] in flagged for s in honest) / len(honest), "%")


def _play(connection: psycopg.Connection[Any], statements: Iterable[str]) -> tuple[int, bool]:
    rows = 0
    for sql in statements:
        try:
            # Streamed, so that rows which left before an error are counted.
            for row in connection.cursor().stream(sql.encode()):
                rows += 1 + str(row[0]).count("|")
        except psycopg.Error as error:
            if error.sqlstate == "53400":
                return rows, True
            if error.sqlstate != "42703":
                raise
    return rows, False
