"""Three hospitals whose stores and policies are alike, but know different things of their columns."""

import copy

import duckdb
import pytest

from testbed.parties import Stage, joint_policies

SIZES = {"north": 900, "south": 600, "west": 300}
# So large that next to no noise is added.
EXACT = {"epsilon": 1e9, "queries": 1000}


@pytest.fixture(scope="session")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hospitals")
    for number, (name, size) in enumerate(SIZES.items()):
        key, age, cost = [
            ("primary key", "int not null", "decimal(8, 2)"),
            ("", "bigint", "double"),
            ("", "smallint", "decimal(12, 3)"),
        ][number]
        with duckdb.connect(folder / f"{name}.duckdb") as store:
            store.execute(f"""
                create table patients (id bigint {key}, email text, ward text, age {age}, diagnosis text);
                insert into patients select i, 'person' || i || '@example.org', ['a', 'b', 'c'][1 + i % {3 - (number == 2)}],
                    20 + (i * 7 + {number}) % 60,
                    case when i = {number * 200} then 'secret-of-{name}' when i = {number * 200 + 1} then 'flu'
                        when {number} = 0 and i % 2 = 0 then 'flu' else 'cold' end
                from range({number * 200}, {number * 200 + size}) t(i);
                create table visits (patient bigint, cost {cost});
                insert into visits select id, (id % 13) * 10.25 + j + {number} from patients, range(3) t(j) where j <= id % 3;
            """)
    return {name: folder / f"{name}.duckdb" for name in SIZES}


@pytest.fixture(scope="session")
def pooled(stores):
    """What one store that held all the rows would answer."""
    with duckdb.connect() as store:
        for name, file in stores.items():
            store.execute(f"attach '{file}' as {name} (read_only)")
        for table, person in ("patients", "id"), ("visits", "patient"):
            parts = (
                f"select * replace ({person} + {n * 10**6} as {person}) from {name}.{table}"
                for n, name in enumerate(stores)
            )
            store.execute(f"create table {table} as {' union all '.join(parts)}")
        for name in stores:
            store.execute(f"detach {name}")
        yield lambda sql: store.execute(sql).fetchall()


@pytest.fixture(scope="session")
def policies_in(stores):
    def policies(folder, budget=EXACT, **joint):
        columns = {
            "id": "public",
            "email": "public",
            "ward": {"tag": "public", "values": ["a", "b", "c"]},
            "age": "public",
            "diagnosis": "public",
        }
        tables = {
            "patients": {"person": "id", "columns": columns},
            "visits": {"person": "patient", "columns": {"patient": "public", "cost": "public"}},
        }
        sources = {name: {"url": str(file), "tables": copy.deepcopy(tables)} for name, file in stores.items()}
        sources["north"]["tables"]["patients"]["columns"]["age"] = {"tag": "public", "between": [0, 120]}
        sources["west"]["tables"]["patients"]["columns"]["ward"]["values"] = ["a", "b"]
        return joint_policies(folder, sources, budget, **joint)

    return policies


@pytest.fixture(scope="session")
def hospitals(tmp_path_factory, policies_in):
    folder = tmp_path_factory.mktemp("stage")
    with Stage(folder, policies_in(folder, jobs=["statistics", "match"])) as stage:
        yield stage
