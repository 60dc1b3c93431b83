import asyncio

import psycopg
import pytest

from louver.drafting.findings import Known, find
from testbed.estates import estates

SHOP = next(estates("tuned"))


def drafted(url):
    findings = asyncio.run(find("s", url, Known()))
    return findings, {(t.key, c.key): c.value for t in findings.tables for c in findings.columns_of(t)}


def test_a_stores_comments_are_read(servers):
    legacy = next(estate for estate in estates("tuned", 30) if estate.name == "legacy")
    with psycopg.connect(url := servers("postgres").load(legacy.tables)) as owner:
        owner.execute(legacy.commenting())
    tags = drafted(url)[1]
    assert (tags["CUSTMAST", "F09"], tags["CUSTMAST", "F10"]) == ("income", "public")


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "mysql", "trino"])
def test_every_kind_of_store_is_sampled_and_gives_its_people(servers, kind):
    findings, tags = drafted(servers(kind).load(SHOP.tables))
    assert not {column for column in SHOP.personal if tags[column] == "public"}
    assert [tags[column] for column in (("customers", "label"), ("payments", "data"))] == ["name", "card"]
    assert findings.ways["order_items"]["person"].table == "orders"
    assert findings.ways["products"] is None


def test_a_masked_key_still_joins_and_late_or_sparse_values_are_seen(postgres):
    _, tags = drafted(
        postgres.database("""
        create table users (email text primary key); create table posts (id int primary key, x text references users);
        create table products (id int primary key, title text, label text);
        insert into products select n, case when n > 2900 then 'a@example.org' else 'Oak lamp ' || n end,
            case when n = 1500 then 'b@example.org' end from generate_series(1, 3000) n""")
    )
    assert tags["posts", "x"] == tags["users", "email"] == "email"
    assert "public" not in (tags["products", "title"], tags["products", "label"])
