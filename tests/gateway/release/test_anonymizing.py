"""Each release is read back from its file and checked by plain Python that shares nothing with the product."""

import datetime as dt
import json
import math
import re
import statistics
from collections import Counter, defaultdict

import pytest

from testbed.stores import Table

CITIES = "Bonn,DE,*\nKiel,DE,*\nLyon,FR,*\nNice,FR,*\nOslo,NO,*\nBergen,NO,*\n"
METHODS = ["mondrian", "full-domain"]


def classes(rows, *quasi):
    found = defaultdict(list)
    for row in rows:
        found[tuple(row[name] for name in quasi)].append(row)
    return list(found.values())


def covers(cell, value):
    if cell == "*" or value is None:
        return cell in ("*", "")
    if ends := re.fullmatch(r"\[(.+), (.+)\]", cell):
        read = dt.date.fromisoformat if isinstance(value, dt.date) else float
        return read(ends[1]) <= value <= read(ends[2])
    return str(value).lower() in cell.lower().strip("{}").split("|") or f"{value},{cell}," in CITIES


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("hierarchy", ["", "--hierarchy city=../cities.csv"])
def test_k_holds_with_nulls_and_each_cell_covers_its_value(home, method, hierarchy):
    (home.clinic().folder / "cities.csv").write_text(CITIES)
    home.release(
        f"anonymize patients --role doctor --quasi age,city,joined,insured --k 5 --keep pay --method {method} {hierarchy} --out a.csv"
    )
    rows, real = home.rows("a.csv"), {str(row[7]): row for row in home.tables[1].rows}
    assert list(rows[0]) == ["age", "city", "joined", "insured", "pay", "illness"]
    assert len(rows) == 300 if method == "mondrian" else len(rows) >= 285
    found = classes(rows, "age", "city", "joined", "insured")
    assert min(map(len, found)) >= 5
    assert len(found) > (35 if method == "mondrian" else 10)
    sources = [real[row["pay"].rstrip("0").rstrip(".")] for row in rows]
    for row, source in zip(rows, sources, strict=True):
        assert all(
            covers(row[name], source[at]) for at, name in enumerate(("age", "city", "joined", "insured"), 3)
        )
    assert abs(statistics.correlation([source[0] for source in sources], range(len(rows)))) < 0.4


@pytest.mark.parametrize("role", ["developer", "stranger"])
@pytest.mark.parametrize("method", METHODS)
def test_k_counts_people_whose_identifier_is_masked_or_hidden(home, role, method):
    home.clinic().release(f"anonymize visits --role {role} --quasi ward --k 10 --method {method} --out a.csv")
    assert list(home.rows("a.csv")[0]) == ["ward", "reason"]
    for own in classes(home.rows("a.csv"), "ward"):
        assert len({visit[1] for visit in home.tables[2].rows if covers(own[0]["ward"], visit[2])}) >= 10


def test_ten_rows_of_one_person_are_no_class(home):
    rows = [(1, 99)] * 10 + [(n, 20) for n in range(2, 30)] + [(None, 50)] * 12
    home.people([Table("t", {"who": "integer", "age": "integer"}, rows)]).release(
        "anonymize t --quasi age --k 10 --out a.csv"
    )
    assert {row["age"] for row in home.rows("a.csv")} <= {"20", "[20, 99]", "[20, 50]"}
    assert "k = 30 is impossible: the table has only 29 people" in home.refusal(
        "anonymize t --quasi age --k 30 --out b.csv"
    )


def test_people_are_traced_through_via(home):
    people = len({visit[1] for visit in home.clinic().tables[2].rows})
    assert f"only {people} people" in home.refusal(
        "anonymize doses --role stranger --quasi drug_id --k 250 --out a.csv"
    )


@pytest.mark.parametrize("method", METHODS)
def test_diversity_closeness_and_nearness(home, method):
    def released(options):
        home.release(
            f"anonymize patients --quasi age,joined --k 4 {options} --method {method} --overwrite --out a.csv"
        )
        found = classes(home.rows("a.csv"), "age", "joined")
        assert len(found) > 2
        return found

    def shares(rows, name):
        return {value: count / len(rows) for value, count in Counter(row[name] for row in rows).items()}

    home.clinic()
    for option in ("--l 4", "--p 4"):
        assert all(len(shares(own, "illness")) == 4 for own in released(f"--sensitive illness {option}"))
    for own in released("--sensitive illness --l 3 --entropy"):
        assert -sum(p * math.log(p) for p in shares(own, "illness").values()) >= math.log(3) - 1e-9
    found, overall = released("--sensitive illness --t 0.15"), shares(home.rows("a.csv"), "illness")
    assert all(
        sum(abs(shares(own, "illness").get(v, 0) - p) for v, p in overall.items()) / 2 <= 0.15
        for own in found
    )
    found, overall = released("--sensitive pay --t 0.1"), shares(home.rows("a.csv"), "pay")
    for own in (shares(rows, "pay") for rows in found):
        moved = [own.get(value, 0) - overall[value] for value in sorted(overall, key=float)]
        assert sum(abs(sum(moved[:end])) for end in range(len(moved))) / (len(moved) - 1) <= 0.1
    for own in released("--sensitive pay --epsilon 300 --m 4"):
        pay = [float(row["pay"]) for row in own]
        assert max(sum(abs(one - other) <= 300 for other in pay) for one in pay) * 4 <= len(pay)


def test_full_domain_keeps_to_the_limit_on_suppression(home):
    rows = [(n, "ab"[n % 2]) for n in range(98)] + [(98, "x"), (99, "y")]
    home.people([Table("t", {"id": "integer", "kind": "text"}, rows)])
    for limit, cells in (("2%", {"a": 49, "b": 49}), ("1%", {"*": 100})):
        home.release(
            f"anonymize t --quasi kind --method full-domain --suppress {limit} --overwrite --out a.csv"
        )
        assert Counter(row["kind"] for row in home.rows("a.csv")) == cells


def test_perturbation(home):
    rows = [(n // 2, n // 2, 1000.0, n) for n in range(2000)]
    home.people(
        [
            Table(
                "t",
                {"id": "integer", "added": "bigint", "scaled": "double precision", "swapped": "integer"},
                rows,
            )
        ]
    )
    home.release("anonymize t --multiply-noise scaled=10% --add-noise added=10% --keep swapped --out a.csv")
    rows = sorted(home.rows("a.csv"), key=lambda row: int(row["swapped"]))
    errors = [int(row["added"]) - n // 2 for n, row in enumerate(rows)]
    assert errors[::2] == errors[1::2]
    assert 24 < statistics.stdev(errors) < 34
    assert 85 < statistics.stdev(float(row["scaled"]) for row in rows) < 115
    home.release("anonymize t --swap swapped=5% --keep added --out b.csv")
    moves = [abs(int(row["swapped"]) - 2 * int(row["added"])) for row in home.rows("b.csv")]
    assert sorted(int(row["swapped"]) for row in home.rows("b.csv")) == list(range(2000))
    assert max(moves) <= 100 and statistics.mean(moves) > 20


def test_identifiers_that_no_policy_marks_are_dropped(home):
    rows = [(n, n + 500, f"ref-{n}", "Ann", n % 5, n % 3) for n in range(100)]
    types = {
        "id": "integer",
        "badge_no": "integer",
        "ref": "text",
        "firstName": "text",
        "age": "integer",
        "shop_id": "integer",
    }
    said = home.people([Table("t", types, rows)]).release("anonymize t --quasi age --keep ref --out a.csv")
    assert list(home.rows("a.csv")[0]) == ["ref", "age", "shop_id"]
    assert "Dropped badge_no" in said
    home.release("anonymize t --quasi AGE --out b.csv")
    assert list(home.rows("b.csv")[0]) == ["age", "shop_id"]


def test_a_column_that_nobody_named_shows_only_values_that_k_people_share(home):
    start = dt.datetime(2020, 1, 1)
    rows = [
        (n // 2, n % 7, 9000 + n // 2, start + dt.timedelta(seconds=n), "ask Omar" if n < 12 else "none", n if n < 4 else None, n % 2 == 0, n % 20, n // 10 % 2 + n // 20 * 2)
        for n in range(200)
    ]  # fmt: skip
    types = {"id": "integer", "age": "integer", "account": "bigint", "seen": "timestamp", "note": "text", "badge": "integer", "vip": "boolean", "seat": "integer", "aisle": "integer"}  # fmt: skip
    home.people([Table("t", types, rows, unique=[("seat", "aisle")])])
    said = home.release("anonymize t --quasi age --k 5 --out a.csv")
    assert list(home.rows("a.csv")[0]) == ["age", "note", "vip"]
    assert "Dropped seat: it is part of a key" in said
    said = home.release("anonymize t --quasi age --k 7 --keep account --out b.csv")
    assert Counter(row["note"] for row in home.rows("b.csv")) == {"*": 12, "none": 188}
    assert "could single out 100 people" in said


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("criterion", ["--l 3", "--l 2 --entropy", "--t 0.2", "--epsilon 0 --m 2"])
def test_one_persons_many_rows_do_not_make_a_class_diverse(home, method, criterion):
    """By rows alone, those aged 20 would pass, and nine of the ten have secret 0."""
    rows = [(n, 20, 0) for n in range(9)] + [(9, 20, n % 4) for n in range(400)]
    rows += [(n, 30 + n % 2, n // 2 % 4) for n in range(10, 210)]
    home.people([Table("t", {"id": "integer", "age": "integer", "secret": "integer"}, rows)])
    line = f"anonymize t --quasi age --sensitive secret --method {method} --overwrite --out a.csv"
    home.release(line)
    assert "20" in {row["age"] for row in home.rows("a.csv")}
    home.release(f"{line} {criterion}")
    assert "20" not in {row["age"] for row in home.rows("a.csv")}


def test_regrouping_loses_less_and_gives_the_same_classes_again(home, monkeypatch):
    def released():
        said = home.release("anonymize patients --quasi age,city,joined,insured --overwrite --out a.csv")
        cells = Counter((row["age"], row["city"], row["joined"]) for row in home.rows("a.csv"))
        return float(re.search(r"NCP\): ([\d.]+)", said)[1]), cells

    home.clinic()
    monkeypatch.setattr("louver.release.regrouping._MOST_ROUNDS", 20)
    assert (best := released()) == released()
    monkeypatch.setattr("louver.release.regrouping._MOST_ROUNDS", 0)
    assert best[0] < 0.97 * released()[0]


def test_odd_values(home):
    numbers = [math.nan, math.inf, -math.inf, None, 1e308, -1e308, 0.0]
    rows = [(n, numbers[n % 7], 2**62 + n % 4, ["a|b", "=cmd()", "<script>", ""][n % 4]) for n in range(140)]
    home.people(
        [Table("t", {"id": "integer", "x": "double precision", "big": "bigint", "text": "text"}, rows)],
        kind="duckdb",
    )
    home.release("anonymize t --quasi x,big,text --k 5 --out a.csv")
    found = home.rows("a.csv")
    assert {row["big"] for row in found} == {str(2**62 + n) for n in range(4)}
    assert {row["text"] for row in found} == {"a|b", "'=cmd()", "<script>", ""}
    assert {row["x"] for row in found} == {"NaN", "Infinity", "'-Infinity", "", "1e+308", "-1e+308", "0"}
    assert "<script>" not in (home.out / "a.report.html").read_text()
    home.release("anonymize t --quasi x,text --k 30 --out b.csv --earlier a.csv")


@pytest.mark.parametrize(
    ("options", "said", "status"),
    [
        ("patients --quasi age --k 301", "k = 301 is impossible: the table has only 300 people", 1),
        ("patients --quasi age --sensitive illness --l 5", "l = 5 is impossible: there are only 4 distinct values of illness", 1),
        ("patients --quasi age --sensitive insured --l 2 --entropy", "entropy l = 2 is impossible", 1),
        ("patients --quasi age --sensitive pay --epsilon 50% --m 9", "m = 9 is impossible", 1),
        ("patients --quasi age --sensitive city --epsilon 1 --m 2", "--epsilon is for numbers", 1),
        ("patients --quasi agee", 'Did you mean "age"?', 1),
        ("patients --quasi age --sensitive age", "named by both --quasi and --sensitive", 1),
        ("patients --quasi age --keep id", "id is a key", 1),
        ("patients --quasi age --add-noise city=1", "does not fit column city", 1),
        ("patients --quasi age --hierarchy city=x.csv", "is no quasi-identifier", 1),
        ("patients --quasi id --role stranger", "column patients.id does not exist", 1),
        ("patients --quasi age --role analyst", "gets only statistics", 1),
        ("nurses --quasi age", "does not exist", 1),
        ("pg_class --quasi relname", "does not exist", 1),
        ("patients --quasi age --l 2", "need --sensitive", 2),
        ("patients --quasi age --k 0", "--k", 2),
        ("patients --quasi age --sensitive pay --t nan", "not a number", 2),
        ("patients", "--quasi", 2),
    ],
)  # fmt: skip
def test_what_cannot_be_done_says_why_and_writes_nothing(home, options, said, status):
    assert said in home.clinic().refusal(f"anonymize {options} --out a.csv", status=status)


def test_an_empty_table_is_impossible(home):
    home.people([Table("t", {"id": "integer", "age": "integer"})])
    assert "only 0 people" in home.refusal("anonymize t --quasi age --out a.csv")
    assert json.loads(home.release("risk t --quasi age --sensitive id --format json"))["people"] == 0


def test_a_hierarchy_that_lacks_or_repeats_a_value_names_both(home):
    path, line = home.clinic().folder / "h.csv", "anonymize patients --quasi city,age --out a.csv --hierarchy"
    for column, text, said in [
        ("city", CITIES.replace("Nice,FR,*\n", ""), 'lacks the value "Nice"'),
        ("city", CITIES + "Kiel,FR,*\n", 'lists "Kiel" twice'),
        ("age", "18,young\n18.0,old\n", 'lists "18.0" twice'),
    ]:
        path.write_text(text)
        assert f"{path} {said}" in home.refusal(line, f"{column}={path}")
    assert "cities.csv cannot be read" in home.refusal(line, "city=cities.csv")


def test_hierarchies_as_people_save_them(home):
    path, results = home.clinic().folder / "h.csv", []
    for text in [
        CITIES,
        "\ufeff" + CITIES.replace(",", ";").replace("\n", "\r\n") + ";;\r\n",
        "Our cities\n\ncity,country,all\n,*\n" + CITIES.replace(",", ", ") + "Rome, Lazio, IT, *",
        CITIES.replace("Bonn,DE,*", "Bonn,DE,*,checked"),
        CITIES.replace(",*", "").replace(",", "\t"),
    ]:
        path.write_text(text, newline="")
        home.release(
            f"anonymize patients --quasi city --k 70 --method full-domain --hierarchy city={path} --overwrite --out a.csv"
        )
        results.append(Counter(row["city"] for row in home.rows("a.csv")))
    assert set(results[0]) == {"DE", "FR", "NO"}
    assert all(result == results[0] for result in results)


def test_a_grouping_that_is_wrong_is_never_written(home, monkeypatch):
    monkeypatch.setattr("louver.release.anonymizing.regrouped", lambda scales, *_: scales[0].column.codes)
    assert "would leave out" in home.clinic().refusal("anonymize patients --quasi joined --out a.csv")


def test_it_is_recorded_with_no_value(home):
    home.clinic().release("anonymize patients --quasi age,city --k 5 --out a.parquet")
    home.refusal("anonymize patients --quasi age --k 999 --out b.csv")
    records = [record for record in home.audit() if record["kind"] == "release"]
    assert [(r.get("rows"), r.get("error")) for r in records] == [
        (None, None),
        (300, None),
        (None, None),
        (None, "22023"),
    ]
    assert records[1]["terms"] == {"quasi": ["age", "city"], "sensitive": [], "k": "5"}
    assert (records[1]["user"], records[1]["role"], list(records[1]["tables"])) == (
        "ana",
        "developer",
        ["patients"],
    )
    assert "Bonn" not in str(records)
