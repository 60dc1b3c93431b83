"""The four ways of using a token, and the order of the rows that they give."""

import pytest

IN_GATEWAY = "In the gateway"


@pytest.fixture(scope="module")
def tokens(shop):
    return {int(id): card for id, card in shop.di.rows("select id, card from people")}


@pytest.mark.parametrize(
    "sql",
    [
        "select card, card is null from people",
        "select count(card), count(distinct card) from people",
        "select id from people where card = '1' or card in ('2', '3') or card <> all('{4}')",
        "select card, count(*) from people p join orders o using (card) group by card order by 2 limit 5",
        "select card from people union select card from orders",
        "select id from people where card in (select card from orders)",
        "select card from people p full join orders o using (card)",
        "select count(*) over (partition by card) from orders",
        "select card, avg(total::float8), max(total / 3) from orders group by card",
        "select extract(year from now()), total, count(*) from people join orders using (card) group by 1, 2",
        "select id from (select * from people where upper(city) = 'BONN') p",
    ],
)
def test_uses_that_the_store_can_serve_stay_in_it(shop, sql):
    assert IN_GATEWAY not in shop.di.explain(sql)


def test_a_subquery_that_only_matches_by_a_token_can_still_become_a_join(shop):
    sql = "select id from people p where exists (select from orders where card = p.card and 9 / total > 1)"
    assert "OFFSET" not in shop.di.explain(sql)


def test_a_token_finds_its_row_and_a_real_value_none(shop, tokens):
    (real,) = shop.real("select card from people where id = 6")
    assert shop.di.column(f"select id from people where card = '{tokens[6]}'") == ["6"]
    assert shop.di.column("select id from people where card = $1", tokens[8]) == ["8"]
    assert shop.di.column(
        "select id from people where card = any($1) order by 1", f"{{{tokens[6]},{tokens[8]},x}}"
    ) == ["6", "8"]
    assert shop.di.rows(f"select id from people where card = '{real}'") == []


def test_text_that_is_no_token_is_unequal_rather_than_unknown(shop, tokens):
    sql = f"""select card = 'é', card <> '', card in ('', '{tokens[6]}'), card not in ('', null), card = $1
        from people where id in (2, 4, 6) order by id"""
    assert shop.di.rows(sql, None) == [("f", "t", "f", None, None), (None,) * 5, ("f", "t", "t", None, None)]
    assert shop.di.column("select count(*) from people where not card = ''") == ["2999"]


def test_looking_inside_sees_the_tokens(shop, tokens):
    known = sorted(filter(None, tokens.values()))
    assert shop.di.column("select card from people order by card limit 5") == known[:5]
    assert shop.di.rows("select min(card), count(*) filter (where card like '4%') from people") == [
        (known[0], str(sum(card.startswith("4") for card in known)))
    ]
    assert shop.di.column("select left(card, 3) from people order by id desc limit 2") == [
        tokens[3000][:3],
        tokens[2999][:3],
    ]


def test_the_store_does_all_that_it_can_before_the_finish(shop):
    assert shop.di.outcome("select min(card) from orders").sqlstate == "54000"
    assert len(shop.di.rows("select card, sum(total) from orders group by card order by card")) == 3000
    assert len(shop.di.rows("select upper(card) from orders order by id limit 3")) == 3
    assert (
        len(
            shop.di.rows(
                "select o.id from orders o join people p on p.id = person where p.id < 3 and o.card > ''"
            )
        )
        == 4
    )


@pytest.mark.parametrize(
    "sql",
    [
        "select card from people where card is not null",
        "select distinct card from people",
        "select card from spending",
        "select card from cards limit 200",
        "select distinct card from people limit 200",
        "select card from people group by card limit 200 offset 5",
        "select card from people union select card from orders",
        "select p.card from people p join orders o on o.card = p.card where o.id <= 3000 order by country",
        "select unnest(array_agg(card)) from (select distinct card from people) p",
        "select card from (select card, row_number() over () n from (select distinct card from people) p) q where n < 200",
    ],
)
def test_order_does_not_follow_the_real_values(shop, tokens, sql):
    rank = {tokens[id]: rank for rank, id in enumerate(shop.real("select id from people order by card"))}
    ranks = [rank[card] for card in shop.di.column(sql) if card][:200]
    assert max(ranks) > 1500
    assert ranks != sorted(ranks)
    assert ranks == [rank[card] for card in shop.di.column(sql) if card][:200], "paging needs a stable order"


def test_order_does_not_follow_a_covering_index_on_a_hidden_column(shop):
    ids = [int(id) for id in shop.di.column("select id from people where id <> 4")]
    assert ids == sorted(ids)
    assert "physical_order=True" in repr(
        shop.di.runner.run(shop.di.session.template("select id from people"))[1].plan
    )


def test_the_first_error_does_not_follow_the_real_values(shop):
    named_the_least = 0
    for start in range(100, 1100, 100):
        rows = f"from people where id between {start} and {start + 99}"
        message = shop.di.outcome(f"select ('#' || id)::int from (select distinct card, id {rows}) p").message
        assert '"#' in message
        named_the_least += str(shop.real(f"select id {rows} order by card")[0]) in message
    assert named_the_least < 4


# Each would tell whether person `a` comes first in the store's own order, that of the real cards.
ORDER_PROBES = [
    "select max(case id when {a} then 1.0 else 1.00 end) from {rows}",
    "select distinct case id when {a} then 1.0 else 1.00 end from {rows}",
    "select x from (select case id when {a} then 1.0 else 1.00 end x from {rows}) q group by x",
    "select case id when {a} then 1.0 else 1.00 end from {rows} intersect select 1",
    "select max(case id when {a} then interval '1 day' else '24 hours' end) over () from {rows} limit 1",
    "select case id when {a} then '0'::float8 else '-0' end from {rows}",
    "select id - {a} from {rows} order by id > 0 offset 1 fetch first row with ties",
    "select sum(x) from {rows}, unnest(case id when {a} then '{{1e29,-1e29}}'::float8[] else '{{1}}' end) x",
    "select (case id when {a} then $$'a$$ else $$'b$$ end)::tsvector from {rows}",
    "select exists (select from {rows}, (values ({a}), (0)) v (x) where {trap})",
    "select 1 from {rows}, (values ({a}), (0)) v (x) where {trap} limit 1",
]


@pytest.mark.parametrize("probe", ORDER_PROBES)
def test_no_value_or_error_tells_which_real_value_is_less(shop, probe):
    outcomes = {True: set(), False: set()}
    for a in range(10, 2900, 10):
        # An outcome that comes by chance may take more tries to show on both sides. One that leaks never does.
        if a > 500 and outcomes[True] == outcomes[False]:
            break
        rows = f"(select distinct card, id from people where id in ({a}, {a + 1})) p"
        trap = f"case when id = x then 1 / (id - x) = 1 else id = {a + 1} end"
        (least,) = shop.real(f"select id from {rows} order by card limit 1")
        outcome = shop.di.outcome(probe.format(a=a, rows=rows, trap=trap))
        outcomes[least == a].add((*outcome.rows, outcome.message))
    assert outcomes[True] == outcomes[False]


def test_look_up_and_reveal_in_sql(shop, tokens):
    (real,) = shop.real("select card from people where id = 6")
    assert shop.di.column("select id from people where card = louver.token('card', $1)", real) == ["6"]
    assert shop.di.column(f"select louver.reveal('{tokens[6]}', 'a refund')") == [real]
    assert shop.ana.outcome(f"select louver.reveal('{tokens[6]}', 'a refund')").sqlstate == "42501"
    assert shop.di.outcome("select louver.reveal(card, 'all of them') from people").sqlstate == "0A000"
