"""Where nothing is masked, a statement means through Louver what it means to PostgreSQL."""

from pathlib import Path

import psycopg
import pytest

from louver.sql.binding.overloads import is_operator, signatures

LINES = (Path(__file__).parent / "like_postgres.sql").read_text().splitlines()
SCHEMA = """
create type mood as enum ('sad', 'ok', 'glad');
create table people (id int primary key, name varchar(20), age int2, born date, seen timestamptz, score real,
    balance numeric(8, 2), active bool, tags text[], doc jsonb, code char(4), mood mood);
insert into people values
    (1, 'Ann', 30, '1990-05-06', '2024-01-02 03:04:05+00', 1.5, 10.5, true, '{a,b}', '{"a": 1, "b": [2]}', 'ab', 'ok'),
    (2, 'Bo_', 41, '1979-12-31', '2024-07-01 23:00:00+00', 0.25, -3, false, '{}', '{}', 'wxyz', 'glad'),
    (3, null, null, null, null, null, null, null, null, null, null, null);
create table orders (id int8 primary key, person int, total numeric(8, 2));
insert into orders values (1, 1, 5), (2, 1, 50.25), (3, 2, 7), (4, null, 1);
"""
COLUMNS = {
    "people": "id name age born seen score balance active tags doc code mood",
    "orders": "id person total",
}


@pytest.fixture(scope="module")
def both(postgres, gateways):
    url = postgres.database(SCHEMA)
    tables = ", ".join(
        f"{table}: {{columns: {{{', '.join(f'{name}: public' for name in names.split())}}}}}"
        for table, names in COLUMNS.items()
    )
    policy = f"""
        version: 1
        sources: {{shop: {{url: "{url}", tables: {{{tables}}}}}}}
        roles: {{reader: {{reads: [shop.*]}}}}
        users: {{ana: {{roles: [reader]}}}}
    """
    with psycopg.connect(url, autocommit=True, options="-c timezone=UTC") as direct:
        yield direct, gateways(policy).session("ana")


def direct_outcome(connection, sql):
    try:
        result = connection.execute(sql).pgresult
    except psycopg.Error as error:
        return error.sqlstate
    columns = range(result.nfields)
    cells = [[result.get_value(row, column) for column in columns] for row in range(result.ntuples)]
    rows = [tuple(cell if cell is None else cell.decode() for cell in row) for row in cells]
    return [(result.fname(column).decode(), result.ftype(column)) for column in columns], rows


@pytest.mark.parametrize("sql", [line for line in LINES if line and not line.startswith("--")])
def test_statement(both, sql):
    direct, session = both
    outcome = session.outcome(sql)
    got = outcome.sqlstate or ([(field.name, field.type.oid) for field in outcome.fields], outcome.rows)
    assert got == direct_outcome(direct, sql), outcome.message


def test_every_listed_function_is_one_of_postgresqls_that_reads_only_its_arguments(both):
    direct, _ = both
    volatile = dict(
        direct.execute(
            "select proname, bool_or(provolatile = 'v') from pg_proc where pronamespace = 11 group by 1"
        ).fetchall()
    )
    functions = {name for name in signatures() if not is_operator(name)}
    assert functions <= set(volatile)
    assert {name for name in functions if volatile[name]} == {"random", "gen_random_uuid", "clock_timestamp"}
