"""A statement that has run before takes the shortcut, and a client cannot tell."""

import threading

import psycopg
import pytest

from testbed import stores
from testbed.gateway import Served, write_policy

KEY = "shortcut-0123456789abcdefghijklmnop"
PEOPLE = stores.Table(
    "people",
    {"id": "integer", "card": "text", "shown": "boolean"},
    [(n, str(4 * 10**15 + n), n % 2 == 0) for n in range(1, 10)],
)
POLICY = """
sources:
  shop:
    url: {url}
    tables:
      people: {{person: id, columns: {{id: public, card: card}}}}
tags: {{card: {{default: token}}}}
roles:
  support: {{reads: [shop.*], rows: {{shop.people: shown}}}}
  brief: {{reads: [shop.*], limits: {{rows: 3/day}}}}
users:
  ana: {{roles: [support, brief], api_key: {key}}}
"""


@pytest.fixture(scope="module", params=["postgres", "sqlite", "duckdb"])
def served(request, tmp_path_factory):
    with stores.server(request.param) as store:
        url = store.load([PEOPLE])
        policy = write_policy(tmp_path_factory.mktemp("shortcut"), POLICY.format(url=url, key=KEY))
        with Served(policy) as served:
            served.direct = url
            yield served


@pytest.fixture(params=["simple", "prepared", "binary"])
def ask(request, served):
    kind = psycopg.ClientCursor if request.param == "simple" else psycopg.Cursor
    with psycopg.connect(served.dsn("ana", KEY, "shop"), autocommit=True, cursor_factory=kind) as connection:
        options = {} if request.param == "simple" else {"prepare": True, "binary": request.param == "binary"}

        def ask(sql, *values):
            return connection.execute(sql, values, **options).fetchall()

        ask.connection = connection
        yield ask


def test_any_number_of_rows_comes_masked_and_filtered(ask):
    sql = "select id, card from people where id between %s and %s"
    tokens = dict(ask(sql, 1, 9))
    assert list(tokens) == [2, 4, 6, 8]
    assert not any(token.startswith("400000000000") for token in tokens.values())
    for low, high in [(2, 2), (3, 3), (4, 4), (2, 6), (8, 8)] * 2:
        assert ask(sql, low, high) == [row for row in tokens.items() if low <= row[0] <= high]


def test_an_error_leaves_the_connection_usable(ask):
    sql = "select 8 / (id - 4) from people where id = %s"
    for _ in range(3):
        assert ask(sql, 2) == [(-4,)]
        with pytest.raises(psycopg.errors.DivisionByZero):
            ask(sql, 4)


def test_a_change_of_role_applies_at_once_and_limits_hold(ask):
    sql = "select id from people where id = %s"
    assert [ask(sql, 1), ask(sql, 1)] == [[], []]
    ask.connection.execute("set role brief")
    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded):
        for _ in range(4):
            assert ask(sql, 1) == [(1,)]
    ask.connection.execute("reset role")
    assert ask(sql, 1) == []


def test_each_answer_is_recorded(ask, served):
    sql = "select card as recorded from people where id = %s"

    def recorded():
        return sum(file.read_text().count("as recorded") for file in served.state.glob("audit/*.jsonl"))

    before = recorded()
    for _ in range(5):
        ask(sql, 2)
    assert recorded() == before + 5


@pytest.mark.parametrize("served", ["postgres"], indirect=True)
def test_a_waiting_query_can_be_cancelled_or_time_out(ask, served):
    sql = "select id from people where id = %s"
    ask.connection.execute("set statement_timeout = 1000")
    assert [ask(sql, 2), ask(sql, 2)] == [[(2,)], [(2,)]]
    with psycopg.connect(served.direct) as blocker:
        blocker.execute("lock table people")
        threading.Timer(0.1, ask.connection.cancel).start()
        with pytest.raises(psycopg.errors.QueryCanceled, match="user request"):
            ask(sql, 2)
        with pytest.raises(psycopg.errors.QueryCanceled, match="timeout"):
            ask(sql, 2)
    assert ask(sql, 2) == [(2,)]


def test_messages_of_one_length_whose_values_differ_in_theirs_are_told_apart(ask):
    sql = "select id, %s::text, %s::text from people where id = 2"
    for values in [("ab", "c"), ("ab", "c"), ("a", "bc"), ("", "abc"), (None, "abc"), ("é", "c")] * 2:
        assert ask(sql, *values) == [(2, *values)]
