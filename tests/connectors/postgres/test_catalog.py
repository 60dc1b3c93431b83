import psycopg
import pytest

from louver_connectors.catalog import ForeignKey, Index
from louver_connectors.types import INT4, TEXT, SqlType, array_of

SCHEMA = """
CREATE EXTENSION citext;
CREATE EXTENSION file_fdw;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TYPE mood AS ENUM ('sad', 'glad');
ALTER TYPE mood ADD VALUE 'fine' BEFORE 'glad';
CREATE TYPE pair AS (a int, b int);
CREATE DOMAIN code AS varchar(5);
CREATE DOMAIN short_code AS code;
CREATE DOMAIN feeling AS mood;
CREATE TABLE kinds (
    id int PRIMARY KEY, gone int, price numeric(9, 2), hundreds numeric(5, -2), at timestamptz(3), span interval day,
    letters char(2)[], code short_code, codes code[], mood mood, moods mood[], feeling feeling, email citext,
    pair pair, spot point, name text COLLATE blind);
ALTER TABLE kinds DROP gone;
CREATE UNIQUE INDEX some_prices ON kinds (price, (id + 1)) INCLUDE (at) WHERE id > 0;
CREATE SCHEMA "Sales";
CREATE TABLE "Sales".orders (id int PRIMARY KEY, kind int REFERENCES kinds, card text) PARTITION BY RANGE (id);
CREATE TABLE early PARTITION OF "Sales".orders DEFAULT;
CREATE INDEX by_card ON early (card);
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE heir () INHERITS (parent);
CREATE VIEW seen AS SELECT id FROM kinds;
CREATE MATERIALIZED VIEW kept AS SELECT 1 AS one;
CREATE FOREIGN TABLE far (id int NOT NULL) SERVER files OPTIONS (filename 'absent.csv');
"""


@pytest.fixture(scope="module")
def url(postgres):
    return postgres.database(SCHEMA)


@pytest.fixture
def tables(url, reading):
    return {table.name: table for table in reading(url)(lambda reader: reader.store.catalog()).tables}


def test_types(tables):
    columns = {column.name: column for column in tables["kinds"].columns}
    mood = columns["mood"].type
    assert (mood.enum.schema, mood.enum.name, mood.enum.labels) == ("public", "mood", ("sad", "fine", "glad"))
    assert {name: (column.type, column.foreign) for name, column in columns.items()} == {
        "id": (INT4, False),
        "price": (SqlType("numeric", 9, 2), False),
        "hundreds": (SqlType("numeric", None, 0), False),
        "at": (SqlType("timestamptz", 3), False),
        "span": (SqlType("interval"), False),
        "letters": (array_of(SqlType("bpchar", 2)), False),
        "code": (SqlType("varchar", 5), True),
        "codes": (array_of(SqlType("varchar", 5)), True),
        "mood": (mood, False),
        "moods": (array_of(mood), False),
        "feeling": (mood, True),
        "email": (TEXT, True),
        "pair": (TEXT, True),
        "spot": (TEXT, True),
        "name": (TEXT, False),
    }
    assert [name for name, column in columns.items() if column.loose or not column.nullable] == ["id", "name"]
    assert {name: column.collation for name, column in columns.items() if column.collation} == {
        "name": "blind"
    }


def test_kinds_of_table_with_their_indexes_and_keys(tables):
    kinds = {name: table.kind for name, table in tables.items() if table.kind != "table"}
    assert kinds == {"orders": "partitioned", "seen": "view", "kept": "materialized", "far": "view"}
    assert tables["kinds"].indexes == (
        Index("kinds_pkey", ("id",), True, True),
        Index("some_prices", ("price", None)),
    )
    assert tables["orders"].indexes == (
        Index("orders_pkey", ("id",), True, True),
        Index("by_card", ("card",)),
    )
    assert tables["parent"].indexes == (Index("parent_pkey", ("id",)),)
    assert tables["orders"].path == ("Sales", "orders")
    assert tables["orders"].foreign_keys == (
        ForeignKey("orders_kind_fkey", ("kind",), "public", "kinds", ("id",)),
    )
    assert tables["far"].columns[0].nullable


def test_a_table_that_the_login_may_not_read_is_named_with_the_cause(postgres, reading):
    sql = "CREATE USER reader PASSWORD 'x'; CREATE TABLE a (n int); CREATE TABLE b (n int); GRANT SELECT ON a TO reader"
    postgres.database(sql, name="granted")
    catalog = reading(postgres.url("granted", "reader", "x"))(lambda reader: reader.store.catalog())
    assert ([table.name for table in catalog.tables], catalog.collation) == (["a"], "C")
    assert catalog.unreadable == (("b", "the source's login has not been granted SELECT on it"),)


def test_every_change_is_seen_and_nothing_else_is_read_again(postgres, reading):
    url = postgres.database(
        "CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t (a int, m mood); CREATE SCHEMA s"
    )
    changes = """ALTER TABLE t ADD b int; ALTER TABLE t RENAME b TO c; ALTER TABLE t ALTER c TYPE text;
        ALTER TABLE t ALTER a SET NOT NULL; CREATE UNIQUE INDEX i ON t (a); ALTER INDEX i RENAME TO j;
        ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES t (a); ALTER TYPE mood ADD VALUE 'glad';
        ALTER TYPE mood RENAME TO humour; ALTER TABLE t DROP c; ALTER TABLE t SET SCHEMA s;
        ALTER SCHEMA s RENAME TO z; DROP TABLE z.t"""

    @reading(url)
    async def _(reader):
        with psycopg.connect(url, autocommit=True) as owner:
            catalog = await reader.store.catalog()
            owner.execute("INSERT INTO t VALUES (1); CREATE TEMP TABLE scratch (n int PRIMARY KEY)")
            assert await reader.store.catalog() is await reader.store.catalog() is catalog
            for change in changes.split(";"):
                owner.execute(change)
                before, catalog = catalog, await reader.store.catalog()
                assert catalog != before, change
