"""What is refused, and what is free: both follow from the text alone."""

import pytest

from louver.errors import Refusal
from louver.statistics.planning import MAX_STATISTICS

REFUSED = {
    "select email from customers": "try SELECT count\\(\\*\\) FROM customers",
    "select customer_id, sum(total) from orders group by 1": "one person's rows",
    "select order_id, count(*) from lines group by 1": "one person's rows",
    "select count(*) over () from orders": "statistics only",
    "select array_agg(age) from customers": "cannot be made private",
    "select max(email) from customers": "cannot be made private",
    "select count(distinct (status, (day, total))) from orders": "a row of several values",
    "select sum(distinct total) from orders": "cannot be made private",
    "select percentile_cont(2) within group (order by age) from customers": "between 0 and 1",
    "select sum(total) from (select total from orders order by 1 desc limit 9) t": "LIMIT across people",
    "select sum(n) from (select rank() over (order by total) n from orders) t": "a window across people",
    "select count(*) from (select tier from customers union select status from orders) t": "UNION across people",
    "select count(*) from (select id from customers union all select id from products) t": "about nobody",
    "select count(*) from products left join lines on product_id = id": "outer join",
    "select sum(coalesce(quantity, 1)) from products left join lines on product_id = id": "outer join",
    "select kind, sum(quantity) from products left join lines on product_id = id and id < 3 group by 1": "outer join",
    "select quantity, count(quantity) from products left join lines on product_id = id group by 1": "outer join",
    "select distinct kind from products left join lines on product_id = id where coalesce(quantity, 0) = 0": "outer join",
    "select kind, count(quantity) from products left join lines on product_id = id where order_id is null group by 1": "outer join",
    "select count(age) from products p left join lines on product_id = p.id join customers on age = p.id": "outer join",
    "select count(age) from products p left join lines on product_id = p.id left join customers on age = p.id": "outer join",
    "select sum(case when quantity > 4 then 0 else price end) from products left join lines on product_id = id": "outer join",
    "select count(*) filter (where quantity is null) from products left join lines on product_id = id": "outer join",
    "select count(day + customer_id * interval '300 years') from orders": "interval",
    "select count(t) from (select sum(age(day)) t from orders group by customer_id) o": "within one person",
    "select count(date_bin('1 month', placed, '2021-01-01')) from orders": "date_bin",
    "select count(date_bin('0 days', placed, '2021-01-01')) from orders": "date_bin",
    "select count(total::text) from orders": "to text",
    "select count(round(age, 1)::text) from customers": "to text",
    "select count((floor(height) * 1e15)::text) from customers": "to text",
    "select count(lpad(status, customer_id)) from orders": "lpad",
    "select count(*) from products where id in (select product_id from lines)": "not that person's own",
    "select count(*) from orders where day in (select day from orders where total > 400)": "other people's rows",
    "select count(*) from orders o where total > (select avg(total) from orders where status = o.status)": "outer query",
    "select count(*) from orders join (select status s, avg(total) a from orders group by 1) t on s = status": "joined back",
    "select count(*) from customers, products a, products b": "no equality",
    "select count(*) from customers, generate_series(1, age)": "set-returning",
    "select count(*) from customers, generate_series(1, 1000000000)": "set-returning",
    "select count(*) from customers join (select generate_series(1, 1000000000) n) t on n = age": "set-returning|generate_series",
    "select count(*) from customers where age in (select generate_series(1, 1000000000))": "set-returning|generate_series",
    "select count(*) from (select generate_series(1, 1000000000) from customers) t": "set-returning|generate_series",
    "with recursive r(n) as (select 1 union all select n + 1 from r) select count(*) from orders, r": "RECURSIVE",
    "select count(*) from customers where email ~ '(a*)*b'": "cannot be used",
    "select count(*) from customers where email like tier": "this LIKE",
    "select count(*) from customers where length(repeat(tier, age)) > 0": "repeat",
    "select count(*) from customers where random() < 0.5": "random",
    "select count(*) from orders where day > '2021-13-01'": "out of range",
    "select placed - day, count(*) from orders group by 1": "interval",
    f"select sum({'sqrt(' * 12}height{')' * 12}) from customers": "too complex",
    f"select {', '.join(f'sum(age + {n})' for n in range(MAX_STATISTICS + 1))} from customers": "at most",
    "with a0 as (select id from orders)"
    + "".join(f", a{n + 1} as (select id from a{n} union all select id from a{n})" for n in range(30))
    + " select count(*) from a30": "too complex",
}
FREE = [
    "select * from customers limit 0",
    "select * from customers where 1 <> 1",
    "select * from (select tier, count(*) from customers group by 1) t where false",
    "select tier, count(*) from customers where 1 = 0 group by 1",
    "select count(*) from customers having 1 = 0",
    "select count(*) from customers where 1 = 0 having count(*) > 0",
]


@pytest.mark.parametrize(("sql", "reason"), REFUSED.items(), ids=range(len(REFUSED)))
def test_a_refusal_says_why_and_costs_nothing(sharp, sql, reason):
    before = sharp.queries_left
    with pytest.raises(Refusal, match=reason) as refusal:
        sharp.ask(sql)
    assert refusal.value.hint or refusal.value.sqlstate.startswith("22")
    assert sharp.queries_left == before


@pytest.mark.parametrize("sql", FREE)
def test_a_probe_has_no_rows_and_costs_nothing(sharp, sql):
    before = sharp.queries_left
    assert sharp.ask(sql).rows == []
    assert sharp.queries_left == before


@pytest.mark.parametrize(
    "sql",
    [
        "select count(*), sum(total), coalesce(max(total), 7) from orders where 1 = 0",
        "select count(distinct tier) + 1 from (select * from customers limit 0) t",
        "select country, count(*) from customers where false group by rollup (country)",
        "select country from customers where false group by 1 union all select status from orders where false group by 1",
        "select count(*) from customers join orders on false",
    ],
)
def test_aggregates_of_no_rows_are_exact_and_free(sharp, exactly, sql):
    answer = sharp.ask(sql)
    assert (answer.rows, answer.spent, answer.notices) == (exactly(sql), 0, [])


@pytest.mark.parametrize(
    ("sql", "hint"),
    [
        ("select max(tier) from customers", "Count by that value"),
        ("select count(*) from customers where email ~ 'a'", "Use LIKE"),
        ("select count(*) from customers where email similar to 'a'", "Use LIKE"),
        ("select count(total::text) from orders", "bigint"),
    ],
)
def test_a_hint_names_what_would_work(sharp, sql, hint):
    with pytest.raises(Refusal) as refusal:
        sharp.ask(sql)
    assert hint in refusal.value.hint


def test_a_hint_speaks_of_tokens_only_where_they_are_the_cause(shop_analyst):
    def hint(analyst, sql):
        with pytest.raises(Refusal, match="the store cannot compute") as refusal:
            analyst.ask(sql)
        return refusal.value.hint

    masked = shop_analyst(columns={"email": "email"}, tags={"email": {"default": "token"}})
    assert "tokens" in hint(masked, "select count(*) from customers where email like 'a%'")
    latest = "select avg(total) from (select distinct on (customer_id) customer_id, total from orders) t"
    assert "tokens" not in hint(shop_analyst("mysql"), latest)


def test_a_noisy_number_that_does_not_fit_its_cast_is_null(sharp):
    casts = (
        "sum(total)::numeric(6,2), sum(total)::smallint, (count(*) * 1e30)::bigint, count(*)::numeric(6,1)"
    )
    *lost, kept = sharp.ask(f"select {casts} from orders").rows[0]
    assert lost == [None] * 3
    assert kept == sharp.ask("select count(*) from orders").value


def test_an_error_on_the_noisy_table_says_that_it_was_charged(sharp):
    with pytest.raises(Refusal, match="out of range") as refusal:
        sharp.ask("select count(*)::int * 2000000000 from orders")
    assert "charged" in refusal.value.hint


@pytest.mark.parametrize("sql", ["select count(*)::text from orders", "select distinct tier from customers"])
def test_a_noisy_answer_with_no_margin_still_says_so(sharp, sql):
    assert sharp.ask(sql).notices[0].startswith("Noisy answer. Spent 1;")


def test_public_tables_and_declared_values_cost_nothing(sharp):
    before = sharp.queries_left
    assert sharp.ask("select count(*) from products").value == 7
    assert sharp.ask("select distinct country from customers").rows == [("DE",), ("FR",), ("NO",), ("US",)]
    assert sharp.queries_left == before


def test_explain_foretells_the_cost_the_threshold_and_the_margin(shop_analyst):
    analyst, sql = shop_analyst(budget={}), "select tier, count(*) from customers group by 1"
    lines = "\n".join(line for (line,) in analyst.ask(f"explain {sql}").rows)
    assert analyst.queries_left == 100
    assert "Cost: 1 of the 100 queries of budget research" in lines
    answer = analyst.ask(sql)
    threshold = lines.split("threshold is about ")[1].split()[0]
    assert any(f"needs about {threshold} people" in notice for notice in answer.notices)
    assert answer.margins[0][1] == pytest.approx(float(lines.split("±")[1].split()[0]), rel=0.02)


def test_a_join_that_could_pair_two_people_says_so(sharp):
    def warned(on):
        notices = sharp.ask(f"select count(*) from orders a join orders b on {on}").notices
        return any("same person" in notice for notice in notices)

    assert warned("a.day = b.day")
    assert not warned("a.customer_id = b.customer_id")
    assert not warned("a.id = b.id")
