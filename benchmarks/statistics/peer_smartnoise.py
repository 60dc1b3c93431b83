"""Runs SmartNoise SQL, in its own environment.

It gets what an expert who may look at the data would give it: a view that does the joins, each column's
true range, no threshold on public keys, and the row limit that does best on that very question. Its
epsilon is the largest at which its own odometer fits the job's queries into the budget.
"""

import timeit
from types import SimpleNamespace

import numpy as np
from job import serve
from scoring import error
from snsql import Privacy, from_connection
from snsql.sql.odometer import OdometerHeterogeneous

SHARES_OF_PEOPLE = [0.5, 0.75, 0.9, 0.95, 0.98, 0.99, 0.998, 1]
TYPES = {"VARCHAR": "string", "DOUBLE": "float", "DATE": "datetime", "BOOLEAN": "boolean"}


def describe(database, table, person):
    columns = {}
    for name, native, *_ in database.execute(f"DESCRIBE {table}").fetchall():
        kind = TYPES.get(native, "float" if native.startswith("DECIMAL") else "int")
        columns[name] = {"type": kind, "private_id": name == person}
        if kind in ("int", "float") and name != person:
            low, high = database.execute(f"SELECT min({name}), max({name}) FROM {table}").fetchone()
            columns[name] |= {"lower": float(low), "upper": float(high)}
    return columns


def reader_of(database, tables, epsilon):
    def cursor():
        # SmartNoise iterates over a cursor, which DuckDB's does not allow.
        class Rows(list):
            def execute(self, sql):
                self.description = database.execute(sql).description
                self.extend(database.fetchall())

        return Rows()

    connection = SimpleNamespace(cursor=cursor, commit=lambda: None, rollback=lambda: None)
    privacy = Privacy(epsilon=epsilon, delta=0)
    return from_connection(connection, privacy=privacy, metadata={"": {"": tables}}, engine="postgres")


def epsilon_each(job, statistics):
    low, high = 0.0, job["epsilon"]
    for _ in range(25):
        privacy = Privacy(epsilon=(low + high) / 2, delta=0)
        # The odometer spends half of the delta that it is given.
        odometer = OdometerHeterogeneous(Privacy(delta=2 * job["delta"]))
        odometer.steps = [(privacy.epsilon, 0)] * (statistics * job["queries"])
        low, high = (privacy.epsilon, high) if odometer.spent[0] <= job["epsilon"] else (low, privacy.epsilon)
    return low


def answers(reader, question, readings, runs, release):
    """`runs` answers from each reading of the store: `reader.execute`, less its slow set-up."""
    inner, outer = reader._rewrite(question["ask"])
    names, mechanisms = (
        [symbol.name.lower() for symbol in inner._select_symbols],
        reader._get_mechanisms(inner),
    )
    outputs = {str(each.name or each): each.expression for each in outer.select.namedExpressions}
    units = [1] * question["keys"] + (question["units"] or [1] * len(outputs))
    for _ in range(readings):
        exact = reader.reader._execute_ast(inner)[1:]
        columns = [
            release(mechanism, [value or 0 for value in column] * runs) if mechanism else column * runs
            for mechanism, column in zip(mechanisms, zip(*exact, strict=True), strict=True)
        ]
        noisy = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        rows = [{name: output.evaluate(row) for name, output in outputs.items()} for row in noisy]
        for start in range(0, len(rows), len(exact)):
            yield [
                [value * unit for value, unit in zip(row.values(), units, strict=False)]
                for row in rows[start : start + len(exact)]
                if outer.having is None or outer.having.condition.evaluate(row)
            ]


def really(mechanism, totals):
    return mechanism.release(totals)


def simulated(mechanism, totals):
    """The same noise, drawn faster, for tuning only."""
    return (
        np.array(totals, float) + mechanism.scale * np.random.default_rng().laplace(size=len(totals))
    ).tolist()


def tuned(database, job, question):
    """The reader with the best row limit."""
    database.execute(f"CREATE OR REPLACE TEMP VIEW t AS {question['view']}")
    columns, sql = describe(database, "t", "person"), question["ask"]
    [(limits,)] = database.execute(
        "SELECT quantile_disc(n, ?) FROM (SELECT count(*) AS n FROM t GROUP BY person)",
        [SHARES_OF_PEOPLE[job["quick"] :: 1 + job["quick"]]],
    ).fetchall()

    def reader(limit, epsilon):
        return reader_of(database, {"t": {"max_ids": limit, "censor_dims": False, **columns}}, epsilon)

    epsilon = epsilon_each(job, sum(map(bool, reader(1, 1.0)._get_mechanism_costs(sql))))
    readers = {limit: reader(limit, epsilon) for limit in sorted({1, *limits})}
    errors = {
        limit: error(
            answers(each, question, 1, 75 if job["quick"] else 201, simulated),
            question["truth"],
            question["keys"],
        )
        for limit, each in readers.items()
    }
    return readers[min(errors, key=errors.get)]


def takes_verbatim(database, job, sql):
    tables = {
        table: {"censor_dims": False, **describe(database, table, rule["person"])}
        for table, rule in job["tables"].items()
        if table in sql
    }
    try:
        reader_of(database, tables, 1.0).execute(sql)
    except Exception:  # It refuses with whatever its parser or its rewriter happens to raise.
        return False
    return True


def outcome(database, job, question):
    found = {"verbatim": takes_verbatim(database, job, question["sql"])}
    if question["ask"]:
        reader = tuned(database, job, question)
        # Its sample of each person's rows is random too, so the store is read several times.
        runs = answers(reader, question, 3 if job["quick"] else 8, 15, really)
        seconds = min(timeit.repeat(lambda: reader.execute(question["ask"]), number=1, repeat=2))
        found |= {"error": error(runs, question["truth"], question["keys"]), "seconds": seconds}
    return found


if __name__ == "__main__":
    serve(lambda database, job: {each["name"]: outcome(database, job, each) for each in job["questions"]})
