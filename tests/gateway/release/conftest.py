"""A clinic in a SQLite file, and the `louver release` command run on it in this process."""

import csv
import datetime as dt
import json
import random
from decimal import Decimal

import pytest
from click.testing import CliRunner

from louver.cli import main
from louver.state import State
from testbed.stores import Server, Table

CITIES = ["Bonn", "Kiel", "Lyon", "Nice", "Oslo", "Bergen"]
ILLS = ["flu", "cold", "gout", "asthma"]


def clinic(count=300):
    draw = random.Random(1)
    patients = [
        (
            n,
            f"Name{n} Surname",
            f"p{n}@example.org",
            None if n % 17 == 0 else draw.randint(18, 90),
            None if n % 23 == 0 else draw.choice(CITIES),
            dt.date(1990, 1, 1) + dt.timedelta(draw.randrange(9000)),
            n % 3 == 0,
            Decimal(draw.randrange(100_000, 900_000)) / 100,
            draw.choice(ILLS),
            draw.randrange(1, n) if n % 4 == 0 else None,
        )
        for n in range(1, count + 1)
    ]
    owners = [n for n in range(1, count + 1) for _ in range(10 if n % 50 == 0 else n % 3)]
    visits = [(v, n, n % 40, draw.choice(ILLS)) for v, n in enumerate(owners, 1)]
    doses = [(v, line, draw.randint(1, 3)) for v, *_ in visits for line in (1, 2)]
    columns = {
        "id": "integer not null", "name": "text not null", "email": "varchar(60) not null", "age": "integer", "city": "text",
        "joined": "date", "insured": "boolean", "pay": "numeric(8,2)", "illness": "text", "sent_by": "integer",
    }  # fmt: skip
    return [
        Table("drugs", {"id": "integer not null", "title": "text"}, [(1, '=1+1'), (2, 'a "b",\nc'), (3, None)], ("id",)),
        Table("patients", columns, patients, ("id",), [("city",)], [("email",)]),
        Table("visits", {"id": "integer not null", "patient_id": "integer", "ward": "integer", "reason": "text"}, visits, ("id",), references={"patient_id": "patients.id"}),
        Table("doses", {"visit_id": "integer not null", "line": "integer not null", "drug_id": "integer"}, doses, ("visit_id", "line"), references={"visit_id": "visits.id", "drug_id": "drugs.id"}),
    ]  # fmt: skip


def clinic_policy(url, tables):
    tags = {
        "id": "patient",
        "patient_id": "patient",
        "sent_by": "patient",
        "name": "name",
        "email": "email",
        "illness": "health",
    }
    via = {"via": "visit_id", "table": "visits", "key": "id"}
    people = {"drugs": "none", "patients": "id", "visits": "patient_id", "doses": via}
    listed = {
        table.name: {
            "person": people[table.name],
            "columns": {c: tags.get(c, "public") if c != "id" or table.name == "patients" else "public" for c in table.columns},
        }
        for table in tables
    }  # fmt: skip
    reads = {"reads": ["clinic.*"]}
    return {
        "version": 1,
        "sources": {"clinic": {"url": url, "tables": listed}},
        "tags": {"patient": {"default": "token"}, "name": {"default": "redact"}, "email": {"default": "email"}, "health": {"default": "clear"}},
        "roles": {
            "developer": {**reads, "limits": {"rows": "10/hour", "new_rows": "10/day"}},
            "doctor": {**reads, "sees": {"patient": "clear", "name": "clear", "email": "clear"}},
            "stranger": {**reads, "sees": {"patient": "hidden"}},
            "local": {**reads, "rows": {"clinic.patients": "city = 'Bonn'"}},
            "analyst": {"statistics": {"of": ["clinic.*"], "budget": "study"}},
        },
        "budgets": {"study": {"epsilon": 100, "delta": 1e-6, "queries": 100}},
        "users": {"ana": {"roles": ["developer", "doctor", "stranger", "local", "analyst"]}},
    }  # fmt: skip


class Home:
    """A folder with a policy and its state. Releases go in `out`, which is also the working folder."""

    def __init__(self, folder):
        self.folder, self.out = folder, folder / "out"
        self.out.mkdir()
        State.create(folder / ".louver").close()

    def clinic(self, server=None, tables=None):
        self.tables = tables or clinic()
        self.url = (server or Server("sqlite", str(self.folder))).load(self.tables)
        return self.use(clinic_policy(self.url, self.tables))

    def people(self, tables, columns={}, delta=1e-6, epsilon=100, kind="sqlite"):  # noqa: B006
        """Any tables, whose first column is the person. All is public."""
        listed = {
            t.name: {"person": next(iter(t.columns)), "columns": {name: columns.get(name, "public") for name in t.columns}}
            for t in tables
        }  # fmt: skip
        return self.use({
            "version": 1,
            "sources": {"own": {"url": Server(kind, str(self.folder)).load(tables), "tables": listed}},
            "roles": {"reader": {"reads": ["own.*"]}, "analyst": {"statistics": {"of": ["own.*"], "budget": "study"}}},
            "budgets": {"study": {"epsilon": epsilon, "delta": delta, "queries": 100}},
            "users": {"ana": {"roles": ["reader", "analyst"]}},
        })  # fmt: skip

    def use(self, policy):
        self.policy = policy
        (self.folder / "louver.yaml").write_text(json.dumps(policy))
        return self

    def louver(self, *words):
        return CliRunner().invoke(main, [*map(str, words), "--policy", str(self.folder / "louver.yaml")])

    def release(self, line, *words):
        done = self.louver("release", *line.split(), *words)
        assert done.exit_code == 0, done.stderr
        return done.stdout

    def refusal(self, line, *words, status=1):
        """What it said. It must have written nothing."""
        before = self.files()
        done = self.louver("release", *line.split(), *words)
        assert (done.exit_code, self.files()) == (status, before), done.stderr
        assert "internal error" not in done.stderr
        return done.stderr

    def files(self):
        return {str(p.relative_to(self.out)): p.is_file() and p.read_bytes() for p in self.out.rglob("*")}

    def rows(self, name):
        with (self.out / name).open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def audit(self):
        return [json.loads(line) for line in self.louver("audit", "show").stdout.splitlines()]


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = Home(tmp_path)
    monkeypatch.chdir(home.out)
    monkeypatch.setattr("louver.release.regrouping._MOST_ROUNDS", 3)
    for name in ("LOUVER_STATE", "LOUVER_MASTER_KEY"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def clinic_tables():
    return clinic
