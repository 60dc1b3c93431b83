"""Which groups appear: all of them where keys are public, and the large ones where they are not."""

import datetime as dt

import pytest

from louver.errors import Refusal
from testbed.analyst import Analyst
from testbed.stores import Table

PUBLIC = {
    "country from customers": ["DE", "FR", "NO", "US"],
    "country from customers where country <> 'FR'": ["DE", "NO", "US"],
    "lower(country) from customers": ["de", "fr", "no", "us"],
    "member from customers": ["f", "t"],
    "height > 999 from customers": ["f", "t"],
    "tier from customers where tier in ('A', 'Z')": ["A", "Z"],
    "tier from customers where tier = 'A' or tier = 'Z'": ["A", "Z"],
    "case when height > 999 then 'giant' else 'other' end from customers": ["giant", "other"],
    "age / 25 * 25 from customers": [0, 25, 50, 75],
    "age from customers where age > 96": [97, 98, 99],
    "floor(total / 400) from orders where total >= 0 and total < 1200": [0, 1, 2],
    "width_bucket(height, 0, 300, 2) from customers": [0, 1, 2, 3],
    "extract(quarter from placed) from orders": [1, 2, 3, 4],
    "extract(year from placed) from orders where placed >= '2020-06-01' and placed < '2024-01-01'": [
        2020,
        2021,
        2022,
        2023,
    ],
    "placed::date from orders where placed > '2020-12-30 23:00' and placed <= '2021-01-01'": [
        "2020-12-30",
        "2020-12-31",
        "2021-01-01",
    ],
    "to_char(day, 'YYYY-MM') from orders where day between '2022-12-15' and '2023-02-01'": [
        "2022-12",
        "2023-01",
        "2023-02",
    ],
    "kind from lines join products on id = product_id": ["x", "xw", "y", "z"],
    "kind from lines left join products on id = product_id": ["x", "xw", "y", "z"],
    "product_id from lines join products on id = product_id where price > 4": [4, 5, 6],
    "k from (select 'a' k from orders union all select 'b' from orders where total < 0) u": ["a", "b"],
    "upper(k) from (select 'a' k from orders) u": ["A"],
}


@pytest.fixture(scope="module")
def pure(shop_analyst):
    return shop_analyst(budget={"epsilon": 1e6, "delta": 0})


@pytest.mark.parametrize(("query", "keys"), PUBLIC.items())
def test_every_public_group_appears_and_no_delta_is_needed(pure, exactly, query, keys):
    key, _, rest = query.rpartition(" from ") if "(select" not in query else query.partition(" from ")
    sql = f"select {key}, count(*) from {rest} group by 1"
    answer, counts = pure.ask(sql), dict(exactly(sql))
    assert answer.rows == [(key, counts.get(key, 0)) for key in keys]


def test_null_is_a_group_only_where_it_has_people(pure, exactly):
    sql = "select total > 100, count(*) from orders group by 1 order by 1"
    assert pure.ask(sql).rows == exactly(sql)


def test_rows_outside_the_declared_values_form_no_group(shop_analyst):
    analyst = shop_analyst(columns={"tier": {"tag": "public", "values": ["B", "A"]}})
    assert [row[0] for row in analyst.ask("select tier, count(*) from customers group by 1").rows] == [
        "B",
        "A",
    ]


@pytest.mark.parametrize(
    ("known", "key", "rows"),
    [
        ({"values": [1, 2]}, "n", [(1, 200), (2, 0)]),
        ({"values": [1, 2]}, "coalesce(n, 0)", [(0, 100), (1, 200), (2, 0)]),
        ({"between": [1, 2]}, "n", [(1, 200), (2, 0), (None, 100)]),
    ],
)
def test_null_is_outside_values_but_not_outside_a_range(servers, known, key, rows):
    table = Table("t", {"id": "integer", "n": "integer"}, [(id, 1 if id % 3 else None) for id in range(300)])
    columns = {"id": "public", "n": {"tag": "public", **known}}
    source = {"url": servers("duckdb").load([table]), "tables": {"t": {"person": "id", "columns": columns}}}
    with Analyst({"s": source}, {"epsilon": 1e9}) as analyst:
        assert analyst.ask(f"select {key}, count(*) from t group by 1 order by 1").rows == rows


def test_values_behind_a_mask_are_not_shown(shop_analyst):
    columns = {"country": {"tag": "place", "values": ["DE", "FR", "US"]}}
    analyst = shop_analyst(columns=columns, tags={"place": {"default": {"keep_first": 1}}})
    assert [row[0] for row in analyst.ask("select country, count(*) from customers group by 1").rows] == [
        "D*",
        "F*",
        "U*",
    ]


def test_private_keys_need_a_delta(pure):
    before = pure.queries_left
    with pytest.raises(Refusal, match="must be public"):
        pure.ask("select tier, count(*) from customers group by 1")
    assert pure.queries_left == before


def test_a_group_of_one_never_appears_however_small_the_noise(sharp):
    answer = sharp.ask("select case when id = 7 then email else tier end, count(*) from customers group by 1")
    assert [row[0] for row in answer.rows] == ["A", "B", "C", "D"]
    assert any("Small groups may be missing" in notice for notice in answer.notices)


@pytest.mark.parametrize(
    "keys",
    [
        "date_trunc('hour', placed), date_trunc('day', placed)",
        "date_trunc('day', placed), date_trunc('hour', placed)",
        "date_trunc('hour', placed), placed::date",
        "to_char(date_trunc('hour', placed), 'HH24') || to_char(placed, 'DD'), 'one'",
    ],
)
def test_keys_that_read_a_moment_by_the_hour_and_by_the_day_lose_no_row(pure, exactly, keys):
    sql = f"select {keys}, count(*) from orders where placed >= '2021-03-01' and placed < '2021-03-20' group by 1, 2"
    assert {row for row in pure.ask(sql).rows if row[-1]} == set(exactly(sql))


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
@pytest.mark.parametrize(
    ("zone", "night"),
    [
        ("Europe/Berlin", "2021-10-31 01:00"),
        ("Europe/Berlin", "2021-03-28 01:00"),
        ("Asia/Kolkata", "2021-03-28 01:00"),
    ],
)
def test_each_hour_is_a_group_when_the_clocks_change(servers, tmp_path, kind, zone, night):
    middle = dt.datetime.fromisoformat(night).replace(tzinfo=dt.UTC)
    rows = [(n, middle + dt.timedelta(minutes=10 * n)) for n in range(-30, 30)]
    table = Table("calls", {"id": "integer not null", "made": "timestamptz"}, rows, key=("id",))
    rules = {"calls": {"person": "id", "columns": {"made": "public"}}}
    sql = f"select date_trunc('hour', made), count(*) from calls where made >= '{rows[0][1]}' and made <= '{rows[-1][1]}' group by 1"
    with Analyst(
        {"phone": {"url": servers(kind).load([table]), "tables": rules}}, {"epsilon": 1e6, "delta": 0}
    ) as analyst:
        answer = analyst.ask(sql, timezone=zone)
    assert sum(count for _, count in answer.rows) == len(rows)
    assert all(count for _, count in answer.rows)
