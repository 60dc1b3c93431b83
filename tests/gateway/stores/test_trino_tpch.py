"""TPC-H on Trino, whose data is past one machine: each query must run there whole."""

import json
from dataclasses import replace

import pytest

from testbed import tpch, trino


@pytest.fixture(scope="module")
def cluster(servers):
    return servers("trino").address


@pytest.fixture(scope="module")
def ana(cluster, gateways):
    policy = tpch.masking_policy(f"{cluster}/tpch/tiny", api_key="k" * 32)
    return gateways(json.dumps(policy)).session("ana", "filtered")


@pytest.fixture(scope="module")
def postgres_ana(ana, cluster, servers, gateways):
    """The same rows in PostgreSQL."""
    tables = [
        replace(
            table, rows=trino.run(cluster, f"select {', '.join(table.columns)} from tpch.tiny.{table.name}")
        )
        for table in tpch.TABLES
    ]
    policy = tpch.masking_policy(servers("postgres").load(tables), api_key="k" * 32)
    return gateways(json.dumps(policy), ana.session.gateway.state).session("ana", "filtered")


@pytest.mark.parametrize("number", tpch.QUERIES)
def test_each_query_runs_in_the_cluster(ana, postgres_ana, number):
    sql = tpch.QUERIES[number]
    assert "In the gateway" not in ana.explain(sql)
    assert ana.rows(sql) == postgres_ana.rows(sql)


def test_both_nodes_read_rows_under_a_barrier(ana, cluster):
    assert ana.rows("select sum(4242 / l_linenumber) from lineitem")
    tasks = """
        select count(distinct node_id) from system.runtime.tasks join system.runtime.queries using (query_id)
        where query like 'SELECT%4242%' and query like '%rand()%' and raw_input_rows > 1000"""
    assert trino.run(cluster, tasks) == [[2]]
