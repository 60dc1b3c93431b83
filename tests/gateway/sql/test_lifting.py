"""A cached plan gives what planning afresh would, and no text can make it do otherwise."""

from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from louver.errors import Refusal
from louver.sql.lexing import lex
from louver.sql.lifting import constant_starts, lift, value_of, without_constants
from louver.sql.plan import Planning
from louver.sql.templates import MAX_CACHED, Templates

FRAGMENTS = [
    *"'\"\\$e.-/*\n 19xb;",
    "''",
    "$$",
    "$a$",
    "--",
    "/*",
    "*/",
    "e'",
    "1e",
    "'a'",
    "1.5",
    "U&",
    "é",
    "\r",
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join)
CONSTANTS = st.sampled_from(
    ["''", "'a''b'", "'\\'", "'--'", "'/*'", "'\n'", "'$$'", "0", "42", "1.", ".5", "1e3", "2.5E-1"]
)


@settings(max_examples=3000, derandomize=True, deadline=None)
@given(TEXTS, CONSTANTS, CONSTANTS, TEXTS)
def test_replacing_a_lifted_constant_changes_nothing_else(before, first, second, after):
    one, other = before + first + after, before + second + after
    with suppress(Refusal):
        lexemes = lex(one)
        number = constant_starts(one, lexemes).get(len(before))
        (shape, pieces), (other_shape, other_pieces) = lift(one), lift(other)
        if (
            number is None
            or shape != other_shape
            or pieces[:number] + pieces[number + 1 :] != other_pieces[:number] + other_pieces[number + 1 :]
        ):
            return
        expected = [
            (each.kind, value_of(other_pieces[number]) if each.start == len(before) else each.text)
            for each in lexemes
        ]
        try:
            assert [(each.kind, each.text) for each in lex(other)] == expected
        except Refusal:
            pytest.fail("only the first of the two is SQL")


@settings(max_examples=1500, derandomize=True, deadline=None)
@given(words=st.lists(st.sampled_from(
    """select from where people p id card ( ) , . * :: int [ ] = - + 'a' 1 $1 and not in is null case when then end
    as join on left group by order limit union with over count array interval -> || like any distinct values lateral
    using between filter row exists cast extract rows having""".split()), max_size=14))  # fmt: skip  # noqa: SIM905
def test_any_words_give_an_answer_or_a_refusal(shop, words):
    assert shop.ana.outcome("select " + " ".join(words)).sqlstate != "XX000"


def test_statements_that_differ_in_constants_share_a_plan(shop):
    tally = shop.ana.session.tally
    shop.ana.rows("select id from people where id = 2 and city <> 'a' /* 1 */")
    planned = tally.planned
    assert shop.ana.column("select id from people where id = 44 and city <> 'it''s' /* 1 */") == ["44"]
    assert shop.embedded.session("bo").column(
        "select id from people where id = 45 and city <> '' /* 1 */"
    ) == ["45"]
    assert tally.planned == planned


def test_lists_of_a_thousand_tokens_share_a_plan(shop):
    cards = shop.di.column("select card from people where card is not null order by id")
    tally, found = shop.di.session.tally, []
    for listed in cards[:1000], cards[1000:2000]:
        planned = tally.planned
        found += shop.di.column(f"select card from people where card in {tuple(listed)} order by id")
    assert found == cards[:2000] and tally.planned == planned


def test_a_query_that_the_gateway_finishes_is_planned_once_unless_it_needs_a_value_there(shop, monkeypatch):
    cards = shop.di.column("select card from people where id between 10 and 19 order by id")
    ranged = "select card from people where id between {} and {} order by card"
    above = "select count(*) from people where id between 10 and 19 and card > '{}'"
    assert shop.di.column(ranged.format(10, 14)) == sorted(cards[:5])
    assert [shop.di.column(above.format(card)) for card in sorted(cards)[-2:]] == [["1"], ["0"]]
    monkeypatch.delattr(Planning, "plan")
    assert shop.di.column(ranged.format(15, 19)) == sorted(cards[5:])


def test_a_statement_too_long_to_cache_leaves_nothing_in_the_cache():
    cache, sql = Templates(None, None, ()), "select 1" + " " * MAX_CACHED
    cache.keep(sql, (), SimpleNamespace(lifted=frozenset()))
    assert not (cache._fixed or cache._cached)


@pytest.mark.parametrize(
    ("template", "answers"),
    [
        (
            "select count(*) from people where id < {}",
            {"99": "49", "100.5": "50", "3000000000": "1500", "1e1": "4"},
        ),
        ("select id, -id from people order by {} limit 1", {"1": "2", "2": "3000"}),
        ("select id from people order by id limit 1 offset {}", {"1": "4", "2": "6"}),
        ("select id > {0} from people where id > {0} group by id > {0}", {"1": "t", "2": "t"}),
        ('select "{}" from people where id = 2', {"id": "2", "city": "Bonn"}),
        ("select count(*) from people where city = e'Bon{}'", {"n": "1500", "\\156": "1500", "\\'": "0"}),
        ("select count(*) from people where city = 'Bo'\n'{}'", {"nn": "1500", "n": "0"}),
        ("select count(*) from people where id = -{}", {"2": "0", "-2\n 0 or true": "1500"}),
        ("select count(*) from people where city like '{}'", {"B%": "1500", "x%": "0"}),
        ("select city::varchar({}) from people where id = 2", {"1": "B", "2": "Bo"}),
    ],
)
def test_constants_that_matter_are_not_lifted(shop, template, answers):
    for constant, answer in [*answers.items()] * 2:
        assert shop.ana.column(template.format(constant))[0] == answer


def test_the_recorded_statement_holds_no_constant():
    sql = """select "A", e'x\\'y', $q$z$q$ from t /* 4111 */ where a in (1.5, 'b') -- c"""
    assert without_constants(sql, lex(sql)) == 'select "A", ?, ? from t where a in (?, ?)'
