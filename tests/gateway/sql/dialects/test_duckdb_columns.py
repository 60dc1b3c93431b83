"""Columns of DuckDB's own types, as the dialect reads them."""

import duckdb

from testbed.embedded import Embedded

COLUMNS = {
    "200::utinyint": "200",
    "18446744073709551615::ubigint": "18446744073709551615",
    "(-0.5)::decimal(20, 20)": "-0.50000000000000000000",
    "timestamp_ms '2020-01-01 00:00:00.123'": "2020-01-01 00:00:00.123",
    "['a b', null]": '{"a b",NULL}',
    "[1.5, 2]::decimal(4, 1)[2]": "{1.5,2.0}",
    "{'x': 1}": "{'x': 1}",
    "'00000000-0000-0000-0000-00000000000A'::uuid": "00000000-0000-0000-0000-00000000000a",
}


def test_values_take_postgres_forms_and_text_is_compared_by_its_bytes(tmp_path):
    with duckdb.connect(tmp_path / "s.duckdb") as database:
        database.execute(f"create table t as select {', '.join(f'{v} c{i}' for i, v in enumerate(COLUMNS))}")
        database.execute("create table k (name text collate nocase); insert into k values ('a'), ('A')")
    listed = ", ".join(f"c{i}: public" for i in range(len(COLUMNS)))
    policy = f"""
        version: 1
        sources:
          s:
            url: {tmp_path / "s.duckdb"}
            tables:
              t: {{person: none, columns: {{{listed}}}}}
              k: {{person: none, columns: {{name: public}}}}
        roles: {{reader: {{reads: [s.*]}}}}
        users: {{ana: {{roles: [reader]}}}}"""
    gateway = Embedded(tmp_path, policy)
    ana = gateway.session("ana")
    assert ana.rows("select * from t") == [tuple(COLUMNS.values())]
    assert ana.rows("select count(distinct name), count(*) filter (where name = 'a') from k") == [("2", "1")]
    gateway.close()
