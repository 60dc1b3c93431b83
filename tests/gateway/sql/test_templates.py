"""A plan that serves for all values gives way to another for a value that the store cannot be given."""

import sqlite3
from contextlib import closing

POLICY = """
version: 1
sources:
  shop: {url: "%s", tables: {people: {person: id, columns: {id: public, card: card, joined: public}}}}
tags: {card: {default: token}}
roles: {analyst: {reads: [shop.*]}}
users: {ana: {roles: [analyst]}}
"""


def test_a_query_that_the_gateway_finishes_takes_a_date_beyond_the_stores_calendar(gateways, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as store:
        store.executescript("""create table people (id integer primary key, card text, joined date);
            insert into people values (1, '4111111111111111', '2020-01-01'), (2, '4222222222222222', '2024-01-01')""")
    ana = gateways(POLICY % (tmp_path / "shop.sqlite")).session("ana")
    sql = "select count(*), min(card) is not null from people where joined < '{}'"
    for day, count in ("2022-01-01", "1"), ("infinity", "2"), ("2023-01-01", "1"):
        assert ana.rows(sql.format(day)) == [(count, "t")]
