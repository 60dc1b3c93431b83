"""Runs Qrlew, in its own environment.

It gets each question verbatim, with each column's true range and the values of the public keys. Its
epsilon is set so that the Gaussian noise that it reports costs the same rho as Louver's answer, and its
limit on a person's rows is the one that does best on that question (15 in a quick run).
"""

import json
import math

from job import serve
from pyqrlew import Dataset
from scoring import error

SPEC = "sarus_data_spec/sarus_data_spec"
ROW_LIMITS = [1, 4, 10, 20, 60]
TUNING_RUNS = 5


def column_type(database, table, name, native, listed):
    low, high = database.execute(f"SELECT min({name})::text, max({name})::text FROM {table}").fetchone()
    values = [str(value) for value in listed]
    if native == "VARCHAR":
        return {"text": {"encoding": "UTF-8", "possible_values": values}}
    if native == "DATE":
        return {"date": {"format": "%Y-%m-%d", "min": low, "max": high}}
    if native.endswith(("INT", "INTEGER")):
        return {"integer": {"base": "INT64", "min": low, "max": high, "possible_values": values}}
    return {"float": {"base": "FLOAT64", "min": low, "max": high}}


def dataset_of(database, tables):
    types, sizes = [], []
    for table, rule in tables.items():
        fields = [
            {"name": name, "type": column_type(database, table, name, native, values(rule["columns"][name]))}
            for name, native, *_ in database.execute(f"DESCRIBE {table}").fetchall()
        ]
        types.append({"name": table, "type": {"struct": {"fields": fields}}})
        [(size,)] = database.execute(f"SELECT count(*) FROM {table}").fetchall()
        sizes.append({"name": table, "statistics": {"struct": {"size": str(size), "multiplicity": 1}}})
    parts = (
        {"@type": f"{SPEC}.Dataset", "uuid": "d", "name": "data"},
        {"@type": f"{SPEC}.Schema", "dataset": "d", "name": "data", "type": {"union": {"fields": types}}},
        {"@type": f"{SPEC}.Size", "dataset": "d", "statistics": {"union": {"fields": sizes}}},
    )
    dataset = Dataset.from_str(*map(json.dumps, parts))
    for table, rule in tables.items():
        for name in rule["columns"]:
            [(unique,)] = database.execute(
                f"SELECT count(DISTINCT {name}) = count(*) FROM {table}"
            ).fetchall()
            if unique and name.endswith(("id", "key")):
                dataset = dataset.with_constraint(None, table, name, Dataset.CONSTRAINT_UNIQUE)
    return dataset


def values(rule):
    return rule.get("values", []) if isinstance(rule, dict) else []


def privacy_unit(tables):
    unit = []
    for table, rule in tables.items():
        path, person = [], rule["person"]
        while isinstance(person, dict):
            path.append((person["via"], person["table"], person["key"]))
            person = tables[person["table"]]["person"]
        if person != "none":
            unit.append((table, path, person))
    return unit, False


def rho_of(event):
    if event["class_name"] == "GaussianDpEvent":
        return 1 / (2 * event["noise_multiplier"] ** 2)
    if event["class_name"] == "EpsilonDeltaDpEvent":
        return event["epsilon"] ** 2 / (4 * math.log(1.25 / event["delta"]))
    return sum(map(rho_of, event.get("events", [])))


def rewrite(dataset, job, sql, limit):
    def at(epsilon):
        budget = {"epsilon": epsilon, "delta": job["delta"] / 2 / job["queries"]}
        return dataset.relation(sql).rewrite_with_differential_privacy(
            dataset, privacy_unit(job["tables"]), budget, max_multiplicity=limit, max_multiplicity_share=1.0
        )

    return at(math.sqrt(job["rho"] / rho_of(at(1.0).dp_event().to_dict()))).relation().to_query()


def outcome(database, dataset, job, question):
    def measure(limit, runs):
        sql = rewrite(dataset, job, question["sql"], limit)
        return error(
            (database.execute(sql).fetchall() for _ in range(runs)), question["truth"], question["keys"]
        )

    try:
        limit = 15 if job["quick"] else min(ROW_LIMITS, key=lambda limit: measure(limit, TUNING_RUNS))
        return {"verbatim": True, "error": measure(limit, 3 if job["quick"] else 21)}
    except KeyboardInterrupt:
        raise
    except BaseException:  # It refuses by a panic in Rust too, which is no Exception.
        return {"verbatim": False}


def outcomes(database, job):
    dataset = dataset_of(database, job["tables"])
    return {question["name"]: outcome(database, dataset, job, question) for question in job["questions"]}


if __name__ == "__main__":
    serve(outcomes)
