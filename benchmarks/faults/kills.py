"""Two gateways share state in PostgreSQL. 32 clients ask both, by both doors, while they are killed in turn.

Each kill comes in the midst of a burst, after a random number of answers. At the end the clients spend
what is left, so that the limit is met by a race between the gateways.
"""

import itertools
import random
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from typing import Final

import psycopg

from benchmarks.figures import Figure
from louver.state import State
from louver.state.places import Shared
from testbed.faults import COUNT, SHOP, USERS, ask, connect, shop_policy
from testbed.gateway import Served
from testbed.postgres import Postgres

CLIENTS: Final = 32
_QUERIES_A_KILL: Final = 12


class _Clients:
    """`answers` counts by user and size: 0 for a statistic, and else a number of rows that is asked once."""

    def __init__(self, gateways: list[Served]) -> None:
        self.answers: Counter[tuple[str, int]] = Counter()
        self.cut = 0
        self.answered = threading.Semaphore(0)
        self._gateways = gateways
        self._sizes = {user: itertools.count(2) for user in USERS}
        self._lock = threading.Lock()

    def ask_once(self, client: int, statistic: bool) -> bool:
        """False once the user's budget is spent."""
        user, gateway, by_http = USERS[client % 4], self._gateways[client // 4 % 2], client // 8 % 2
        size = 0 if statistic else next(self._sizes[user])
        sql, role = (
            (f"SELECT name FROM people WHERE id <= {size}", "clerk") if size else (COUNT, "researcher")
        )
        try:
            if by_http:
                _, body = ask(gateway, sql, user, role)
                rows, sqlstate = body.get("rows"), body.get("sqlstate")
            else:
                with connect(gateway, user, role) as connection:
                    rows, sqlstate = connection.execute(sql.encode()).fetchall(), None
        except (psycopg.Error, OSError, HTTPException) as error:
            rows, sqlstate = None, getattr(error, "sqlstate", None)
        with self._lock:
            if rows is not None:
                if len(rows) != (size or 1):
                    raise AssertionError(f"{len(rows)} rows passed for all of {size}")
                self.answers[user, size] += 1
            self.cut += rows is None and sqlstate is None
        self.answered.release()
        return bool(sqlstate != "53400")

    def burst(self, client: int) -> None:
        for statistic in random.sample([True, False], 2):
            self.ask_once(client, statistic)

    def spend_all(self, client: int, most: int) -> None:
        all(self.ask_once(client, True) for _ in range(most))


def killed(folder: Path, server: Postgres, kills: int) -> list[Figure]:
    folder.mkdir()
    place, limit = Shared(server.database(), folder / "state"), _QUERIES_A_KILL * kills
    State.create(place).close()
    env = {"SHOP": server.database(SHOP), "LOUVER_STATE": place.url, "LOUVER_STATE_FOLDER": str(place.folder)}
    first, second = (shop_policy(folder / name, limit) for name in ("first", "second"))
    with Served(first, env=env) as one, Served(second, env=env) as other, ThreadPoolExecutor(CLIENTS) as pool:
        clients, draw = _Clients([one, other]), random.Random(0)
        for gateway in itertools.islice(itertools.cycle([one, other]), kills):
            # A gateway's first statistic loads libraries, and a kill during that would show nothing.
            clients.ask_once(draw.randrange(4) + 4 * (gateway is other), statistic=True)
            clients.answered = threading.Semaphore(0)
            burst = pool.map(clients.burst, range(CLIENTS))
            for _ in range(draw.randrange(1, CLIENTS + CLIENTS // 2)):
                clients.answered.acquire(timeout=60)
            gateway.stop(signal.SIGKILL)
            list(burst)
            gateway.start()
        list(pool.map(clients.spend_all, range(CLIENTS), itertools.repeat(limit + 1)))
        verified = one.run("audit", "verify")
    with State.open(place) as state:
        charges = Counter(heading.account.user for _, _, heading, _ in state.ledger.charges())
        events = [record.event for record in state.history.records()]
    recorded = Counter(
        (event["user"], 0 if event.get("spent") else event["rows"])
        for event in events
        if event["kind"] == "query" and not event.get("error")
    )
    statistics = Counter({user: clients.answers[user, 0] for user in USERS})
    return [
        Figure(f"{kills} kills: requests cut off or turned away", clients.cut, at_least=1),
        Figure(f"{kills} kills: answers given", clients.answers.total()),
        Figure(f"{kills} kills: statistics given", statistics.total(), at_least=1),
        Figure(
            f"{kills} kills: charges, which must reach the limit",
            charges.total(),
            at_least=limit * len(USERS),
        ),
        Figure(f"{kills} kills: statistics with no charge", (statistics - charges).total(), at_most=0),
        Figure(f"{kills} kills: charges past a user's limit", max(charges.values()) - limit, at_most=0),
        Figure(
            f"{kills} kills: answers with no audit record", (clients.answers - recorded).total(), at_most=0
        ),
        Figure(f"{kills} kills: exit status of audit verify", verified.returncode, at_most=0),
    ]
