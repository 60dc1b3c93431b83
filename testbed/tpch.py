"""TPC-H: its data at any scale in PostgreSQL or DuckDB, its 22 queries, and policies for it.

Policies are plain values; `json.dumps` of one is a policy file. Text columns are `varchar`, which the
specification allows, so that all stores agree on them.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final

import duckdb
import psycopg

from testbed import Unavailable
from testbed.postgres import Postgres
from testbed.stores import Table

CACHE: Final = Path(__file__).parents[1] / ".servers" / "tpch"

QUERIES: Final = {
    int(number): sql
    for number, sql in re.findall(r"(?ms)^-- (\d+)\n(.*?);", Path(__file__).with_suffix(".sql").read_text())
}


def _table(name: str, prefix: str, columns: str, key: int = 1, indexes: tuple[str, ...] = ()) -> Table:
    """Each column is `name:type`, where a number is the length of a text. The first `key` are the key."""
    spelled = {"i": "integer", "l": "bigint", "n": "numeric(15,2)", "d": "date"}
    pairs = (column.split(":") for column in columns.split())
    typed = {prefix + column: f"{spelled.get(type, f'varchar({type})')} not null" for column, type in pairs}
    keys = ("l_orderkey", "l_linenumber") if name == "lineitem" else tuple(typed)[:key]
    return Table(name, typed, key=keys, indexes=[tuple(index.split()) for index in indexes])


TABLES: Final = (
    _table("region", "r_", "regionkey:i name:25 comment:152"),
    _table("nation", "n_", "nationkey:i name:25 regionkey:i comment:152"),
    _table(
        "part",
        "p_",
        "partkey:i name:55 mfgr:25 brand:10 type:25 size:i container:10 retailprice:n comment:23",
    ),
    _table("supplier", "s_", "suppkey:i name:25 address:40 nationkey:i phone:15 acctbal:n comment:101"),
    _table("partsupp", "ps_", "partkey:i suppkey:i availqty:i supplycost:n comment:199", 2, ("ps_suppkey",)),
    _table(
        "customer",
        "c_",
        "custkey:i name:25 address:40 nationkey:i phone:15 acctbal:n mktsegment:10 comment:117",
    ),
    _table(
        "orders",
        "o_",
        "orderkey:l custkey:i orderstatus:1 totalprice:n orderdate:d orderpriority:15 clerk:16 shippriority:i"
        " comment:79",
        indexes=("o_custkey",),
    ),
    _table(
        "lineitem",
        "l_",
        "orderkey:l partkey:i suppkey:i linenumber:i quantity:n extendedprice:n discount:n tax:n returnflag:1"
        " linestatus:1 shipdate:d commitdate:d receiptdate:d shipinstruct:25 shipmode:10 comment:44",
        indexes=("l_partkey l_suppkey", "l_suppkey"),
    ),
)

PEOPLE: Final = {
    "customer": "c_custkey",
    "orders": "o_custkey",
    "lineitem": {"via": "l_orderkey", "table": "orders", "key": "o_orderkey"},
}

MASKS: Final = {
    "c_name": "token",
    "c_address": "redact",
    "c_phone": {"keep_first": 2},
    "c_acctbal": {"bucket": 100},
    "c_comment": "blank",
    "o_clerk": "hash",
    "s_address": "redact",
    "s_phone": {"keep_last": 4},
    "s_acctbal": {"bucket": 100},
}
ROW_FILTER: Final = "c_mktsegment <> 'HOUSEHOLD'"

# The values that the specification fixes, and so are public knowledge.
PUBLIC_VALUES: Final = {
    "c_mktsegment": ["AUTOMOBILE", "BUILDING", "FURNITURE", "HOUSEHOLD", "MACHINERY"],
    "c_nationkey": list(range(25)),
    "o_orderstatus": ["F", "O", "P"],
    "o_orderpriority": ["1-URGENT", "2-HIGH", "3-MEDIUM", "4-NOT SPECIFIED", "5-LOW"],
    "l_returnflag": ["A", "N", "R"],
    "l_linestatus": ["F", "O"],
    "l_shipmode": ["AIR", "FOB", "MAIL", "RAIL", "REG AIR", "SHIP", "TRUCK"],
}


def folder(scale: float) -> Path:
    """A Parquet file for each table, generated once."""
    path = CACHE / f"{scale:g}"
    if not path.exists():
        program = shutil.which("tpchgen-cli", path=Path(sys.executable).parent) or shutil.which("tpchgen-cli")
        if not program:
            raise Unavailable("tpchgen-cli was not found; run `pip install tpchgen-cli`")
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            made = Path(scratch, "made")
            subprocess.run(
                [program, "parquet", "-s", str(scale), "-o", made], check=True, capture_output=True
            )
            if not path.exists():
                made.rename(path)
    return path


def in_duckdb(scale: float) -> Path:
    """A database file, made once. It has no keys, as DuckDB's users seldom declare any."""
    source, path = folder(scale), CACHE / f"{scale:g}.duckdb"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            with duckdb.connect(made := Path(scratch, "tpch.duckdb")) as connection:
                for table in TABLES:
                    connection.execute(Table(table.name, table.columns).definition("duckdb")[0])
                    connection.read_parquet(str(source / f"{table.name}.parquet")).insert_into(table.name)
            made.rename(path)
    return path


def in_postgres(server: Postgres, scale: float) -> str:
    """The URL of a new database, with keys, indexes and statistics."""
    url = server.database()
    with psycopg.connect(url, autocommit=True) as connection:
        for table in TABLES:
            create, *indexes = table.definition("postgres")
            connection.execute(create)
            with tempfile.TemporaryDirectory() as scratch:
                rows = duckdb.connect().read_parquet(str(folder(scale) / f"{table.name}.parquet"))
                rows.write_csv(path := f"{scratch}/rows.csv", header=False)
                command = f"copy {table.name} from stdin (format csv)"
                with Path(path).open("rb") as file, connection.cursor().copy(command) as copy:
                    shutil.copyfileobj(file, copy)
            for statement in indexes:
                connection.execute(statement)
        connection.execute("vacuum analyze")
    return url


def source(url: str | Path, columns: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A policy's entry for the data, where the person is the customer.

    `columns` describes some of the columns, and the rest are public. By default it gives `PUBLIC_VALUES`.
    """
    if columns is None:
        columns = {name: {"tag": "public", "values": values} for name, values in PUBLIC_VALUES.items()}
    tables = {
        table.name: {
            "person": PEOPLE.get(table.name, "none"),
            "columns": {name: columns.get(name, "public") for name in table.columns},
        }
        for table in TABLES
    }
    return {"url": str(url), "tables": tables}


def masking_policy(url: str | Path, api_key: str = "env:TPCH_KEY") -> dict[str, Any]:
    """The user `ana` reads the source `tpch` under `MASKS`; in her second role, also under `ROW_FILTER`."""
    role = {"reads": ["tpch.*"], "guard": "observe"}
    return {
        "version": 1,
        "sources": {"tpch": source(url, {name: name for name in MASKS})},
        "tags": {name: {"default": mask} for name, mask in MASKS.items()},
        "roles": {"masked": role, "filtered": {**role, "rows": {"tpch.customer": ROW_FILTER}}},
        "users": {"ana": {"roles": ["masked", "filtered"], "api_key": api_key}},
    }
