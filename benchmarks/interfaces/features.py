"""What SQL can ask of Louver, beside the same by hand: the store's own SQL, and keyed masks in Python."""

from typing import Final, NamedTuple

from benchmarks.interfaces.shop import FEW


class Feature(NamedTuple):
    """`{ids}` stands for a range of members, which is another on each turn unless the feature `repeats`.

    `{tokens}` and `{phones}` list those members' phones. `plain` is the baseline's SQL, if it differs, and
    `mask` is what it then does in Python. A size is a number of members, or under 1 a share of them.
    """

    name: str
    user: str
    sql: str
    plain: str = ""
    mask: str = ""
    sizes: tuple[float, ...] = (1, 0.5)
    repeats: bool = False
    most_turns: int = 40


def masked_by_hand(store: str) -> str:
    email, year = _SPELLINGS.get(store, (_EMAIL, "date_trunc('year', joined)::date"))
    return f"id, 'XXXX' AS name, {email} AS email, age - age % 10 AS age, {year} AS joined, balance, country"


def _column(name: str) -> str:
    return f"SELECT id, country, {name} FROM members WHERE {{ids}}"


_EMAIL: Final = "substr(email, 1, 1) || 'XXX@XXXX.com'"
_SPELLINGS: Final = {
    "MariaDB": ("concat(left(email, 1), 'XXX@XXXX.com')", "makedate(year(joined), 1)"),
    "SQLite": (_EMAIL, "date(joined, 'start of year')"),
    "Trino": (_EMAIL, "date_trunc('year', joined)"),
}
_ROWS: Final = "SELECT id, name, email, age, joined, balance, country FROM members WHERE {ids}"
_BY_HAND: Final = "SELECT {masked} FROM members WHERE {ids} AND country <> 'BR'"
_PHONES: Final = _column("phone")
_AMONG: Final = "SELECT id, country, phone FROM members WHERE phone IN "
_BY_PHONE: Final = _AMONG + "({phones})"
_JOIN: Final = (
    "SELECT m.country, count(*) AS n, sum(o.total) AS total FROM (SELECT id, country FROM members "
    "WHERE {ids}) m JOIN orders o ON o.member = m.id GROUP BY m.country"
)
_COUNT: Final = "SELECT country, count(*) AS n FROM members WHERE {ids} GROUP BY country"
_AVERAGE: Final = "SELECT country, avg(balance) AS mean FROM members WHERE {ids} GROUP BY country"
_PEOPLE: Final = (FEW, 0.9)
_ONE: Final = (1,)

REVEAL: Final = Feature(
    "reveal", "revealer", "SELECT louver.reveal({tokens}, 'a test')", _BY_PHONE, "reveal", _ONE, most_turns=12
)
LOOK_UP: Final = Feature(
    "look up a value", "finder", _AMONG + "(louver.token('phone', {phones}))", _BY_PHONE, "token", _ONE,
    most_turns=12,
)  # fmt: skip
STATISTICS: Final = [
    Feature("private count", "analyst", _COUNT, sizes=_PEOPLE),
    Feature("private average", "analyst", _AVERAGE, sizes=_PEOPLE),
]
OF_STORES: Final = [
    Feature("masks and a row filter", "support", _ROWS, _BY_HAND),
    Feature("clear rows, counted", "trusted", _column("name")),
    Feature("tokens returned", "clerk", _PHONES, mask="token"),
    Feature("tokens looked up", "clerk", _AMONG + "({tokens})", _BY_PHONE, "token", (1, 1000)),
    Feature("tokens ordered", "clerk", f"{_PHONES} ORDER BY phone", _PHONES, "token, ordered", (10, 0.5)),
    Feature("tokens matched", "clerk", f"{_PHONES} AND phone LIKE '%-%'", _PHONES, "token, like", (10, 0.5)),
    Feature("hash", "keyed", _column("email"), mask="hash"),
    Feature("fake", "keyed", _column("name"), mask="fake"),
    Feature("keyed noise", "keyed", _column("pay"), mask="noise"),
    Feature("vault, new values", "vaulted", _column("email"), mask="vault", sizes=(1, 0.02)),
    Feature("vault, known values", "vaulted", _PHONES, mask="vault", sizes=(1, 0.02), repeats=True),
    Feature("scrub", "keyed", "SELECT id, note FROM notes WHERE {ids}", mask="scrub", sizes=(1, 0.001)),
    Feature("join and aggregate", "clerk", _JOIN, sizes=(10, 0.9)),
    *STATISTICS,
    Feature("replayed answer", "analyst", _AVERAGE, sizes=_PEOPLE, repeats=True),
    REVEAL,
    LOOK_UP,
]
COPY: Final = Feature("COPY", "support", f"COPY ({_ROWS}) TO STDOUT (FORMAT csv)", _BY_HAND)

# The store is not asked for these, so PostgreSQL stands for all.
_CATALOG: Final = "SELECT {} FROM information_schema.{} WHERE table_schema = 'public'"
TABLES: Final = Feature("list tables", "clerk", _CATALOG.format("table_name", "tables"), sizes=_ONE)
COLUMNS: Final = TABLES._replace(
    name="describe a table",
    sql=_CATALOG.format("column_name, data_type", "columns") + " AND table_name = 'orders'",
)
EXPLAIN: Final = Feature("EXPLAIN", "support", f"EXPLAIN {_ROWS}", f"EXPLAIN {_BY_HAND}", sizes=_ONE)
BUDGET: Final = Feature("budget", "analyst", "SHOW louver.budget", _column("balance"), sizes=_ONE)
