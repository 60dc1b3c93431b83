import dataclasses

import duckdb
import pytest

from louver.state import State
from testbed import tpch
from testbed.oracle.comparison import difference, louver_under, postgres_at
from testbed.oracle.masks import Masks

SCALE = 0.01
# The role's filter, and what orders and their lines inherit of it.
CUSTOMERS = f"select c_custkey from customer where {tpch.ROW_FILTER}"
KEPT = {
    "customer": tpch.ROW_FILTER,
    "orders": f"o_custkey in ({CUSTOMERS})",
    "lineitem": f"l_orderkey in (select o_orderkey from orders where o_custkey in ({CUSTOMERS}))",
}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    with State.create(tmp_path_factory.mktemp("tpch") / "state") as state:
        yield state


@pytest.fixture(scope="module")
def copy(servers, keys):
    masks, tables = Masks(keys), []
    with duckdb.connect() as real:
        for table in tpch.TABLES:
            real.read_parquet(str(tpch.folder(SCALE) / f"{table.name}.parquet")).create_view(table.name)
        for table in tpch.TABLES:
            rows = real.execute(f"select * from {table.name} where {KEPT.get(table.name, 'true')}").fetchall()
            columns = [
                [masks.apply(tpch.MASKS[name], name, value, "") for value in values]
                if name in tpch.MASKS
                else values
                for name, values in zip(table.columns, zip(*rows, strict=True), strict=True)
            ]
            nullable = {name: type.removesuffix(" not null") for name, type in table.columns.items()}
            tables.append(dataclasses.replace(table, columns=nullable, rows=list(zip(*columns, strict=True))))
    with postgres_at(servers("postgres").load(tables)) as ask:
        yield ask


@pytest.fixture(scope="module", params=["postgres", "duckdb"])
def louver(request, postgres, keys):
    url = tpch.in_postgres(postgres, SCALE) if request.param == "postgres" else tpch.in_duckdb(SCALE)
    with louver_under(tpch.masking_policy(url, api_key="k" * 32), keys, "filtered") as ask:
        yield ask


@pytest.mark.parametrize("number", tpch.QUERIES)
def test_each_query_gives_what_the_masked_copy_gives(louver, copy, number):
    sql = tpch.QUERIES[number]
    right, got = copy(sql), louver(sql)
    assert right.rows
    assert not difference(sql, right, got, has_varchar=False)
    assert got.rows == right.rows
