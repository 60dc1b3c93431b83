"""A list of public groups leaves out no row: each group that PostgreSQL has is there, with its count."""

import datetime as dt
import random
from contextlib import ExitStack
from decimal import Decimal
from functools import cache

import psycopg
import pytest

from louver.statistics.planning import EMPTY_GROUPS
from testbed.analyst import Analyst
from testbed.stores import Table

START = dt.datetime(2021, 3, 1)
draw = random.Random(2)
PEOPLE = Table(
    "people",
    {
        "id": "integer not null",
        "land": "text",
        "age": "integer",
        "balance": "numeric(6,2)",
        "rate": "real",
        "code": "char(3)",
    },
    [
        (n, draw.choice(["DE", "FR"]), draw.randint(10, 80), Decimal(draw.randint(-99, 99)) / 100, *rest)
        for n in range(300)
        for rest in [(draw.choice([0.1, 0.25, 0.7]), draw.choice(["ab", "cd"]))]
    ],
    key=("id",),
)
VISITS = Table(
    "visits",
    {"person": "integer", "room": "integer", "day": "date", "came": "timestamp", "fee": "numeric(8,2)"},
    [
        (n, draw.randrange(4), came.date(), came, Decimal(draw.randrange(50_000)) / 100)
        for n in range(200)
        for came in (START + dt.timedelta(minutes=draw.randrange(3 * 1440)) for _ in range(3))
    ],
)
ROOMS = Table("rooms", {"id": "integer", "wing": "text"}, [(n, "xy"[n % 2]) for n in range(4)])
KNOWN = {
    "land": {"values": ["DE", "FR"]},
    "age": {"between": [20, 60]},
    "rate": {"values": [0.1, 0.25, 0.7]},
    "came": {"between": ["2021-03-01", "2021-03-03"]},
}
FLAGGED = "people left join (select distinct person, {} flag from visits where room = 1) v on person = id"
DAYS = "generate_series(date '2021-03-01', date '2021-03-05', interval '1 day')"
WINGS = "visits join rooms on id = room left join (values ('x', 'east')) v (k, name) on k = wing"
PUBLIC = [
    f"coalesce(flag, 0) from {FLAGGED.format(1)}",
    f"flag from {FLAGGED.format('true')}",
    f"coalesce(flag, 'no') from {FLAGGED.format(repr('yes'))}",
    f"land from {FLAGGED.format(1)} where flag is null or land = 'DE'",
    f"day from visits join {DAYS} g on day = g",
    "room from visits join (values (1.0), (2.0)) v (n) on room = n",
    "day::timestamp from visits where day = '2021-03-01'",
    "day::timestamptz from visits where day in ('2021-03-01', '2021-03-02')",
    "date_trunc('hour', came) from visits",
    "floor(balance / 0.1) * 0.1 from people where balance between -1 and 1",
    "extract(hour FROM came) * 0.1 from visits",
    "floor(fee / 100) from visits where fee between 0 and 500",
    "extract(month FROM came)::text from visits",
    "'Q' || extract(quarter FROM day) from visits",
    "floor(fee / 100)::text from visits where fee between 0 and 500",
    "extract(month FROM day) from visits where extract(month FROM day)::text = '3'",
    "rate from people",
    "rate from people where rate::numeric in (0.1, 0.7)",
    "round(rate::numeric, 1) from people where rate::numeric > 0.1",
    "rate from people where rate in (0.1, 0.25)",
    "rate::float8 from people where rate in (0.1, 0.7)",
    f"wing, name from {WINGS}",
    f"wing from {WINGS} where k is null",
]
PRIVATE = [
    "coalesce(flag, -1) from " + FLAGGED.format("coalesce(room * room - 1, 9)"),
    f"wing, name from {WINGS} where name is null or id > 0",
]


@pytest.fixture(scope="module")
def url_in(servers):
    return cache(lambda kind: servers(kind).load([PEOPLE, VISITS, ROOMS]))


@pytest.fixture(scope="module")
def analyst_in(url_in):
    def rule(table, person, known):
        columns = {name: {"tag": "public", **known.get(name, {})} for name in table.columns}
        return {"person": person, "columns": columns}

    with ExitStack() as stack:

        def analyst(kind, known=KNOWN, **sections):
            people = (PEOPLE, "id"), (VISITS, "person"), (ROOMS, "none")
            tables = {table.name: rule(table, person, known) for table, person in people}
            source = {"url": url_in(kind), "tables": tables}
            return stack.enter_context(Analyst({"clinic": source}, {"epsilon": 1e12}, **sections))

        yield analyst


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def analyst(request, analyst_in):
    return analyst_in(request.param)


@pytest.fixture(scope="module")
def exact(url_in):
    def counts(sql):
        with psycopg.connect(url_in("postgres")) as connection:
            found = connection.execute(sql).pgresult
            cells = (
                [found.get_value(row, at) for at in range(found.nfields)] for row in range(found.ntuples)
            )
            return peopled([cell and cell.decode() for cell in row] for row in cells)

    return counts


def counting(query):
    keys, _, rest = query.partition(" from ")
    return f"select {keys}, count(*) from {rest} group by {keys}"


def peopled(rows):
    def plain(key):
        try:
            return round(float(key), 6)
        except (TypeError, ValueError):
            return key

    return {tuple(map(plain, keys)): int(count) for *keys, count in rows if int(count)}


def has_threshold(answer):
    return any(notice.startswith("Small groups") for notice in answer.notices)


@pytest.mark.parametrize("query", [*PUBLIC, *PRIVATE])
def test_each_group_has_its_count(analyst, exact, query):
    answer = analyst.ask(counting(query))
    assert peopled(answer.rows) == exact(counting(query)) != {}
    assert has_threshold(answer) == (query in PRIVATE)


@pytest.mark.parametrize(
    "query",
    [
        "land from people where lower(land) = 'de'",
        "land from people where left(land, 1) in ('F', 'X') or lower(land) = 'it'",
        "age from people where age between 21 and 59 and age % 10 = 3",
        "day from visits where day between '2021-02-01' and '2021-03-03' and extract(month FROM day) = 3",
        "day from visits where day between '2021-02-26' and '2021-03-03' and extract(dow FROM day) in (1, 3)",
        "came::date from visits where extract(day FROM came) = 2",
        "came::date from visits where to_char(came, 'MM-DD') <> '03-02'",
        "came::date from visits where date_trunc('day', came) < '2021-03-03'",
        "date_trunc('hour', came) from visits where came::date = '2021-03-02'",
        "came::date from visits where extract(hour FROM came) = 5",
    ],
)
def test_the_groups_are_those_that_a_condition_on_their_keys_leaves(analyst, exact, query):
    answer = analyst.ask(counting(query))
    assert peopled(answer.rows) == exact(counting(query))
    assert len(answer.rows) == len(peopled(answer.rows)) > 0


@pytest.mark.parametrize(
    ("sql", "warns"),
    [
        ("select distinct land from people where age > 200", True),
        ("select count(*) from (select land, count(*) from people group by 1) t", True),
        ("select land, count(*) from people group by 1", False),
        ("select distinct code from people", False),
    ],
)
def test_an_answer_in_which_empty_groups_do_not_show_says_that_there_may_be_some(analyst, sql, warns):
    assert (EMPTY_GROUPS in analyst.ask(sql).notices) == warns


@pytest.mark.parametrize("key", ["age", "age / 10", "floor(age / 7.5)", "coalesce(age, 0)"])
@pytest.mark.parametrize(
    "test",
    [
        "age >= 65",
        "age < 15",
        "age > 70 or age < 30",
        "age in (59, 70, 11)",
        "age <> 60",
        "coalesce(age, 0) > 70",
        "age::smallint::text like '7%'",
        "age / 10 = 7",
        "floor(age / 7.5) in (1, 4)",
        "age + 1 in (select 71 union select 31)",
    ],
)
def test_a_clamped_key_keeps_the_rows_that_a_condition_sees_unclamped(analyst, exact, key, test):
    clamped = key.replace("age", "least(greatest(age, 20), 60)")
    answer = analyst.ask(counting(f"{key} from people where {test}"))
    assert peopled(answer.rows) == exact(counting(f"{clamped} from people where {test}"))
    assert not has_threshold(answer)


@pytest.mark.parametrize(
    "test", ["floor(fee / 100) > 3", "floor(fee / 100) in (1, 4)", "floor(fee / 100) = 4"]
)
def test_a_bucket_of_a_clamped_number_keeps_those_rows_too(analyst_in, exact, test):
    answer = analyst_in("duckdb", {"fee": {"between": [0, 250]}}).ask(
        counting(f"floor(fee / 100) from visits where {test}")
    )
    assert peopled(answer.rows) == exact(counting(f"floor(least(fee, 250) / 100) from visits where {test}"))
    assert len(answer.rows) == len(peopled(answer.rows)) > 0


def test_the_ends_of_a_range_appear_only_if_they_pass_or_have_people(analyst_in):
    answer = analyst_in("duckdb", {"age": {"between": [0, 99]}}).ask(
        counting("age / 10 from people where age / 10 in (3, 4)")
    )
    assert [key for key, _ in answer.rows] == [3, 4]


@pytest.mark.parametrize(
    "test", ["code not like '%b'", "(code like 'ab') = false", "concat(code, 'x') = 'ab x'"]
)
def test_a_condition_on_listed_values_sees_their_padding(analyst_in, exact, test):
    sql = counting(f"code from people where {test}")
    assert (
        peopled(analyst_in("postgres", {"code": {"values": ["ab", "cd"]}}).ask(sql).rows) == exact(sql) != {}
    )


def test_a_day_is_listed_whose_evening_the_clock_skips(servers):
    rows = [(n, dt.datetime(2024, 3, 30, 15, tzinfo=dt.UTC)) for n in range(50)]
    url = servers("duckdb").load([Table("calls", {"id": "integer", "made": "timestamptz"}, rows)])
    rules = {"calls": {"person": "id", "columns": {"made": "public"}}}
    sql = counting("made::date from calls where made >= '2024-03-28 23:30' and made < '2024-04-03'")
    with Analyst({"phones": {"url": url, "tables": rules}}, {"epsilon": 1e12}) as analyst:
        answer = analyst.ask(sql, timezone="America/Nuuk")
    assert (len(answer.rows), peopled(answer.rows)) == (6, {("2024-03-30",): 50})


@pytest.mark.parametrize(
    "query",
    [
        "code from people where code = 'ab '",
        "case when age > 30 then 'a'::char(3) else 'b'::char(3) end from people",
    ],
)
def test_padding_makes_no_other_group(analyst_in, exact, query):
    assert peopled(analyst_in("postgres").ask(counting(query)).rows) == exact(counting(query))


@pytest.mark.parametrize(("width", "is_private"), [(0.1, True), (0.25, False)])
def test_buckets_of_floats_are_listed_only_where_they_are_exact(analyst_in, width, is_private):
    known = {"rate": {"tag": "rate", "between": [0, 1]}}
    analyst = analyst_in("postgres", known, tags={"rate": {"default": {"bucket": width}}})
    answer = analyst.ask(counting("rate from people"))
    assert sum(count for _, count in answer.rows) == len(PEOPLE.rows)
    assert has_threshold(answer) == is_private


def test_an_empty_group_does_not_come_first_by_its_average(analyst_in):
    analyst = analyst_in("duckdb", {"land": {"values": ["DE", "FR", *"ABC"]}})
    ranking = "select land, avg(balance) from people group by land order by 2 desc limit 1"
    winners = [analyst.ask(ranking).rows[0][0] for _ in range(20)]
    assert sum(land in ("DE", "FR") for land in winners) >= 18
