"""With next to no noise, a private answer is PostgreSQL's own, on every store."""

from functools import cache

import pytest

from louver.errors import Refusal
from testbed import stores
from testbed.analyst import Analyst

ON_EVERY_STORE = [
    "select count(*), count(total), sum(total), avg(total) from orders",
    "select status, count(*), sum(total), avg(total) from orders group by 1 order by 1",
    "select tier, member, avg(height), stddev(height) from customers group by 1, 2 order by 1, 2",
    "select count(distinct customer_id), count(distinct day) from orders where total > 100",
    "select status, count(distinct customer_id), count(distinct day) from orders group by 1 order by 1",
    "select var_pop(total), covar_samp(total, customer_id), corr(total, total * total) from orders",
    "select status, percentile_disc(0.3) within group (order by customer_id / 40) from orders group by 1 order by 1",
    "select min(age), max(age) from customers",
    "select count(*) filter (where status = 'paid') * 100.0 / count(*) from orders",
    "select kind, sum(quantity * price) from lines join products p on p.id = product_id where p.id < 6 group by 1 order by 1",
    "select tier, sum(quantity) from customers c join orders o on c.id = customer_id join lines on o.id = order_id group by 1 order by 1",
    "with spend as (select customer_id, sum(total) t, avg(total) a from orders group by 1) select avg(t), sum(a) from spend",
    "select count(*) from customers c where not exists (select 1 from orders where customer_id = c.id)",
    "select count(*) from customers where id in (select customer_id from orders where total > 400)",
    "select k, sum(x) from (select 'o' k, total x from orders union all select 'c', age from customers) u group by 1 order by 1",
    "select avg(total) from (select total, row_number() over (partition by customer_id order by placed) n from orders) o where n = 1",
    "select extract(year from day), count(*) from orders where day >= '2021-01-01' and day < '2023-01-01' group by 1 order by 1",
    "select floor(total / 100) * 100, count(*) from orders where total is not null group by 1 order by 1",
    "select n, count(*) from (select c.id, count(o.id) n from customers c left join orders o on customer_id = c.id group by 1) t group by 1 order by 1",
    "select sum(sqrt(total)), sum(ln(total)), sum(customer_id % 7), sum(total / (customer_id + 1)) from orders",
    "select count(distinct (status, day)), count(distinct (customer_id, total > 100)) filter (where id > 9) from orders",
    "select percentile_disc(0.5) within group (order by day), min(day), max(day) from orders where customer_id > 0",
    "select kind, count(quantity) from products p left join lines on p.id = product_id group by 1 order by 1",
]
# Trino takes seconds to plan each of them.
ON_TRINO = [ON_EVERY_STORE[position] for position in (1, 4, 7, 10, 12, 19)]
ELSEWHERE = [
    "select count(*) from customers where (age * 1234567)::real::numeric % 100 = 0 and (age / 1e4)::real::numeric > 0.0047",
    "select distinct status, count(*) over (partition by customer_id) from orders order by 2 desc, 1 limit 4",
    "select avg(s) from (select distinct customer_id, sum(total) over (partition by customer_id) s from orders) o",
    "select f, count(*) from (select distinct customer_id, first_value(status) over (partition by customer_id order by placed) f from orders) o group by 1 order by 1",
    "select extract(year from day) || '-Q' || extract(quarter from day), count(*) from orders group by 1 order by 1",
    "select concat(floor(age / 10) * 10, 's'), count(*) from customers where age between 10 and 79 group by 1 order by 1",
    "select extract(day from date_trunc('week', placed::timestamptz, 'Asia/Tokyo'))::int % 2, count(*) from orders group by 1 order by 1",
    "select status, (100.0 * count(*) / sum(count(*)) over ())::numeric(5,2), (sum(total)::numeric(12,2) / count(*))::int from orders group by 1 order by 1",
    "select status, count(*), rank() over (order by count(*) desc) from orders group by 1 having count(*) > 9 order by 2 desc limit 2",
    "select status, 100.0 * sum(total) / sum(sum(total)) over () from orders group by 1 order by 1",
    "select max(n), avg(n) from (select tier, count(*) n from customers group by 1) t",
    "select status, member, count(*), grouping(status, member) from orders join customers c on c.id = customer_id group by rollup (1, 2) order by 4, 1, 2",
    "select count(*) from orders where total > (select avg(total) from orders)",
    "select count(*) from orders, (select avg(total) a from orders) m where total > a",
    "select avg((select count(*) from orders where customer_id = c.id)) from customers c",
    "select avg(t) from customers c, lateral (select max(total) t from orders where customer_id = c.id) x",
    "select avg(total) from (select distinct on (customer_id) total from orders order by customer_id, placed desc) o",
    "select avg(gap) from (select day - lag(day) over (partition by customer_id order by placed) gap from orders) o",
    "select avg(s) from (select customer_id, stddev(total) s from orders group by 1) o",
    "select avg(q) from (select order_id, sum(quantity) q from lines group by 1 having count(*) > 1) l",
    "select count(*) from (select customer_id from orders where total > 300 intersect select id from customers where member) p",
    "select count(*), count(c.id), count(o.id) from (select * from customers where member) c full join orders o on customer_id = c.id",
    "select count(*) from customers where id not in (select customer_id from orders)",
    "select kind, n from (select product_id, count(*) n from lines group by 1) t join products on id = product_id order by id",
    "select count(*) from orders where total * 1.1 - 0.2 = round(total * 1.1 - 0.2, 1)",
    "select round(total / 30, 0), count(*) from orders where total is not null group by 1 order by 1",
    "select sum(total::int), sum(customer_id / 7), sum(power(total, 1.5)), sum(least(total, 50)) from orders",
    "select upper(tier) || '!', sum(length(email)) from customers where email like 'c1%' group by 1 order by 1",
    "select sum(substring(email from 2 for 1)::int) from customers",
    "select date_trunc('quarter', placed), count(*) from orders where placed between '2021-02-03' and '2021-11-01' group by 1 order by 1",
    "select regr_slope(height, age), regr_intercept(height, age) from customers",
    "select m, coalesce(n, 0) from generate_series(0, 13) m left join (select extract(month from day) mm, count(*) n from orders group by 1) t on mm = m order by 1",
    "select unnest(array[1, 2]), count(*) from orders order by 1",
    "select to_char(day, 'Dy FMDay'), count(*) from orders group by 1 order by 1",
    "select to_char(day, 'Mon FMMonth YY'), count(*) from orders where day between '2021-01-01' and '2021-12-31' group by 1 order by 1",
    "select distinct tier from customers order by 1",
    "select regr_count(total, id), regr_avgx(total, id), regr_avgy(total, id), regr_sxx(total, id), regr_syy(total, id) from orders",
    "select lpad(tier, 3, 'xy'), rpad(tier, 2), translate(tier, 'AB', 'a'), count(*) from customers group by 1, 2, 3 order by 1",
    "select make_date(extract(year from day)::int, extract(month from day)::int, 1), count(*) from orders group by 1 order by 1",
    "select date_bin('200 days', placed, '2020-12-30'), count(*) from orders group by 1 order by 1",
    "select p.id, count(distinct customer_id) from products p left join lines on p.id = product_id left join orders o on o.id = order_id group by 1 order by 1",
    "select status, count(*) * 100.0 / (select count(*) from orders) from orders group by 1 order by 1",
    "select extract(hour from placed at time zone 'UTC' at time zone 'Asia/Tokyo'), count(*) from orders group by 1 order by 1",
    "select (select count(*) from orders), (select count(*) from customers)",
    "select 'o', count(*) from orders union select 'c', count(*) from customers order by 1",
    "select count(*) from orders where status = any(array['new', 'sent']) and day > date '2021-01-01' + interval '1 year'",
    "select count(*), sum(age) from customers a full join (select id from customers) b on a.id = b.id and member",
    "select k, count(*) from (select age / 50 k, id from customers) a full join customers b on a.id = b.id and tier = 'A' group by 1 order by 1",
    "select kind, count(lines.*), count(*) filter (where quantity > 4), count(case when quantity < 3 then 1 end) from products p left join lines on p.id = product_id group by 1 order by 1",
    "select sum(coalesce(quantity, 0)), sum(case when quantity > 4 then price else 0 end) from lines right join products p on p.id = product_id",
    "select count(*) from products p left join lines on p.id = product_id where quantity > 4",
    "select low, count(id) from generate_series(0, 600, 150) low left join orders on total >= low and total < low + 150 group by 1 order by 1",
    "select count(*) from customers where email like any (array['c1%', 'c2%']) and email not like all ('{c11%}')",
    "select count(*) from orders where placed + customer_id * interval '1 day' > '2022-06-01' and to_timestamp(id * 1e6) > '1990-01-01'",
    "select count(*) from orders where make_date(2021, customer_id % 12 + 1, id % 28 + 1) < day - 200",
    "select avg(a), sum(b) from (select percentile_cont(0.5) within group (order by total) a, percentile_disc(0.3) within group (order by total desc) filter (where id > 9) b from orders group by customer_id) o",
    "select sum(sin(radians(height))), sum(cos(age / 99.0)), sum(acos(height / 400)), sum(degrees(atan(age))) from customers",
    "select avg(extract(epoch from t)) from (select sum(placed - timestamp '2021-01-01') t from orders group by customer_id) o",
    "select extract(year from avg(a)), extract(year from avg(age(date '2030-01-01', day))) from (select day, age(date '2061-06-01', day) a from orders) o",
]


@pytest.fixture(scope="module")
def analyst_in(shop_analyst):
    return cache(shop_analyst)


@pytest.mark.parametrize(
    ("kind", "sql"),
    [(kind, sql) for kind in stores.KINDS for sql in ON_EVERY_STORE if kind != "trino" or sql in ON_TRINO]
    + [(kind, sql) for kind in ("duckdb", "postgres") for sql in ELSEWHERE],
)
def test_the_answer_is_postgresqls(analyst_in, exactly, kind, sql):
    answer, expected = analyst_in(kind).ask(sql), exactly(sql, small=kind == "trino")
    assert len(answer.rows) == len(expected)
    for row, truth in zip(answer.rows, expected, strict=True):
        assert list(row) == [
            pytest.approx(cell, rel=2e-3) if isinstance(cell, float) else cell for cell in truth
        ]


def test_median_is_the_middle_percentile(analyst_in, exactly):
    answer = analyst_in("duckdb").ask("select median(total) filter (where status = 'paid') from orders")
    [truth] = exactly(
        "select percentile_cont(0.5) within group (order by total) from orders where status = 'paid'"
    )
    assert list(answer.rows[0]) == pytest.approx(list(truth), rel=2e-2)


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_a_day_that_its_month_lacks_is_null(analyst_in, exactly, kind):
    answer = analyst_in(kind).ask("select count(make_date(2021, 2, age)) from customers")
    assert answer.rows == exactly("select count(*) from customers where age <= 28")


def test_numbers_are_clamped_to_between_but_filters_see_them_whole(shop_analyst, exactly):
    analyst = shop_analyst(columns={"total": {"tag": "public", "between": [10, 100]}})
    [truth] = exactly(
        "select count(*), sum(greatest(least(total, 100), 10)) from orders where total > 200 or total < 5"
    )
    assert analyst.ask("select count(*), sum(total) from orders where total > 200 or total < 5").rows == [
        pytest.approx(truth, rel=1e-3)
    ]


@pytest.mark.parametrize("kind", ["duckdb", "postgres", "sqlite", "mysql"])
@pytest.mark.parametrize(
    "sql",
    [
        "select count(*) from orders where coalesce(total, 0) > 200",
        "select count(*) filter (where total * 2 > 900), sum(case when nullif(total, 0) < 5 then 1 end) from orders",
        "select count(*) from (select customer_id from orders group by 1, floor(total / 100) having floor(total / 100) > 2) t",
        "select count(*) from (select customer_id, floor(total / 100) > 2 big from orders group by 1, floor(total / 100)) t where big",
    ],
)
def test_any_condition_sees_them_whole(shop_analyst, exactly, kind, sql):
    analyst = shop_analyst(kind, columns={"total": {"tag": "public", "between": [10, 100]}})
    assert analyst.ask(sql).rows == [pytest.approx(exactly(sql)[0], rel=1e-3)]


def test_statistics_see_masked_and_filtered_rows(shop_analyst, exactly):
    analyst = shop_analyst(
        columns={"age": {"tag": "age", "between": [18, 80]}, "status": "status", "email": "email"},
        tags={
            "age": {"default": {"bucket": 10}},
            "status": {"default": "token"},
            "email": {"default": "hash"},
        },
        role={"rows": {"shop.customers": "country = 'DE'"}},
    )
    where = "where country = 'DE'"
    assert analyst.ask("select age, count(*) from customers group by 1").rows == exactly(
        "select g, count(id) from generate_series(10, 80, 10) g left join customers on age / 10 * 10 = g and country = 'DE' group by 1 order by 1"
    )
    assert analyst.ask("select count(distinct email) from customers").rows == exactly(
        f"select count(*) from customers {where}"
    )
    tokens = analyst.ask("select status, count(*), avg(total) from orders group by 1 order by 2").rows
    real = exactly(
        f"select status, count(*), avg(total) from orders join customers c on c.id = customer_id {where} group by 1 order by 2"
    )
    assert sorted(row[1:] for row in tokens) == [
        pytest.approx(row, rel=1e-3) for row in sorted(row[1:] for row in real)
    ]
    assert not {row[0] for row in tokens} & {row[0] for row in real}
    assert analyst.ask(f"select count(*) from orders where status = '{tokens[0][0]}'").value == tokens[0][1]
    with pytest.raises(Refusal, match="keyed mask"):
        analyst.ask("select count(*) from orders where status like 'p%'")


def test_a_budget_protects_the_kind_of_person_that_it_names(shop_url, exactly):
    table = {"people": {"buyer": "order_id", "maker": "product_id"}, "columns": {"quantity": "public"}}
    source = {"shop": {"url": shop_url("duckdb"), "tables": {"lines": table}}}
    caps = {}
    for kind in ("buyer", "maker"):
        with Analyst(source, {"epsilon": 1e8, "protects": kind}) as analyst:
            answer = analyst.ask("select count(*) from lines")
        assert answer.value == pytest.approx(exactly("select count(*) from lines")[0][0], rel=1e-3)
        caps[kind] = float(answer.notices[1].split("at most ")[1].split()[0].rstrip("."))
    assert 2 * caps["buyer"] < caps["maker"]


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_intervals_are_aggregated_as_seconds(analyst_in, exactly, kind):
    waited = "avg(placed - timestamp '2021-01-01')"
    answer = analyst_in(kind).ask(f"select {waited}, extract(epoch from {waited}) from orders")
    [(days, seconds)] = exactly(
        f"select extract(day from {waited}), extract(epoch from {waited}) from orders"
    )
    assert answer.rows[0][0].startswith(f"{days:.0f} days")
    assert answer.rows[0][1] == pytest.approx(seconds, rel=1e-4)
    assert answer.margins[0][0] > 0
