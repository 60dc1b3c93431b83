"""pgbench point queries by key and by token. PgBouncer relays the same statements and masks nothing."""

import re
import statistics
import subprocess
from collections.abc import Iterator, Sequence
from typing import Final

from benchmarks.figures import Figure
from benchmarks.proxy.stage import Stage, connected
from testbed.postgres import program

CLIENTS: Final = 4
# pgbench cannot pick from a list of values, but it can from this many scripts.
_MOST_SCRIPTS: Final = 128
_SELECT: Final = "SELECT id, name, email, age FROM people WHERE"
_SCANS: Final = """SELECT i.idx_scan, t.seq_scan
    FROM pg_stat_user_indexes i JOIN pg_stat_user_tables t USING (relid)
    WHERE indexrelname = 'people_by_card'"""


def run(stage: Stage, rounds: int, seconds: int) -> Iterator[Figure]:
    def compare(work: str, mode: str, ours: Sequence[str], theirs: Sequence[str], target: float) -> Figure:
        sides = (stage.filtered, ours), (stage.pgbouncer, theirs)
        rates = [[pgbench(stage, *side, mode, seconds) for side in sides] for _ in range(rounds)]
        louver, peer = map(statistics.median, zip(*rates, strict=True))
        return Figure(f"{work}, {mode}", louver, "queries/s", ("PgBouncer", peer), at_least=target)

    script = [by_key(stage)]
    for mode in ("simple", "prepared"):
        yield compare("point queries with masks and a row filter", mode, script, script, 0.6)
    tokens, cards = known_cards(stage)
    before = _scans(stage)
    for mode in ("simple", "prepared"):
        yield compare("the same by token", mode, by_card(tokens, mode), by_card(cards, mode), 0.5)
    by_index, whole_table = (now - then for now, then in zip(_scans(stage), before, strict=True))
    if not by_index:
        raise AssertionError("the store counted no use of the index on cards")
    yield Figure("look-ups by token that read the whole table", whole_table, at_most=0)


def by_key(stage: Stage) -> str:
    """Every key passes the row filter, so both sides return a row."""
    return f"\\set id 10 * random(0, {stage.rows // 10 - 1}) + random(1, 9)\n{_SELECT} id = :id"


def by_card(cards: Sequence[str], mode: str) -> list[str]:
    value = "':card'" if mode == "simple" else ":card"
    return [f"\\set card {card}\n{_SELECT} card = {value}" for card in cards]


def known_cards(stage: Stage) -> tuple[list[str], list[str]]:
    """Tokens that find their rows, and the real numbers of those rows. pgbench would drop a leading zero."""
    spread = f"SELECT id, card FROM people WHERE id % {stage.rows // 1000 * 4} = 1"
    with connected(stage.filtered) as gateway, connected(stage.direct) as store:
        tokens = [row for row in gateway.execute(spread.encode()) if row[1][0] != "0"][:_MOST_SCRIPTS]
        cards = dict(store.execute(spread.encode()).fetchall())
        for number, token in tokens:
            if [row[0] for row in gateway.execute(f"{_SELECT} card = '{token}'".encode())] != [number]:
                raise AssertionError("a token did not find its row")
    return [token for _, token in tokens], [cards[number] for number, _ in tokens]


def pgbench(stage: Stage, url: str, scripts: Sequence[str], mode: str, seconds: int) -> float:
    command = [str(program("pgbench")), "-n", "-M", mode, "-c", str(CLIENTS), "-T", str(seconds)]
    for number, script in enumerate(scripts):
        (path := stage.folder / f"{number}.sql").write_text(script + ";\n")
        command += "-f", str(path)
    done = subprocess.run([*command, url], capture_output=True, text=True)
    if done.returncode or not (rate := re.search(r"^tps = ([\d.]+)", done.stdout, re.MULTILINE)):
        raise AssertionError(f"pgbench failed: {done.stderr}")
    return float(rate[1])


def _scans(stage: Stage) -> tuple[int, int]:
    """The store counts a session's scans up to ten seconds late, unless the session ends."""
    with connected(stage.direct) as store:
        store.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'louver'"
        )
    with connected(stage.direct) as store:
        ((by_index, whole_table),) = store.execute(_SCANS)
    return by_index, whole_table
