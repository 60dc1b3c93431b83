import json

from testbed.stores import Table

TYPES = {"id": "integer", "age": "integer", "zip": "text", "illness": "text"}
ROWS = [(1, 20, "a", "flu"), (1, 20, "a", "flu"), (2, 30, "a", "flu"), (3, 30, "a", "flu"), (4, None, "b", "gout"), (5, None, "b", "flu")]  # fmt: skip


def test_a_table_counts_people_and_a_file_rows_unless_told(home):
    home.people([Table("t", TYPES, ROWS)])
    found = json.loads(
        home.release("risk t --quasi age,zip --sensitive illness --format json --report r.html")
    )
    assert [found[key] for key in ("rows", "people", "classes", "k", "unique")] == [6, 5, 3, 1, 1]
    assert found["linkage_risk"] == 0.6
    assert found["sensitive"]["illness"]["disclosed"] == 3
    assert found["unique_without"] == {"age": 0, "zip": 1}
    assert "<svg" in (home.out / "r.html").read_text()
    home.release("copy --format csv --out c")
    home.release("copy --out p")
    for file in ("c/t.csv", "p/t.parquet"):
        assert json.loads(home.release(f"risk {file} --quasi age,zip --format json"))["unique"] == 0
        assert "singled out: 1 (20%)" in home.release(f"risk {file} --quasi age,zip --person id")


def test_a_file_that_cannot_be_read(home):
    (home.out / "x.parquet").write_text("age\n1\n")
    (home.out / "x.csv").write_text("age,zip\n1,2,3,4\n5,6\n")
    assert "no Parquet file" in home.refusal("risk x.parquet --quasi age")
    assert "line 2" in home.refusal("risk x.csv --quasi age")
    assert "No such file" in home.refusal("risk y.csv --quasi age")
    (home.out / "x.csv").write_text("zip,pay\na,1\nb,2\nTotal,3\n")
    assert "row of totals" in home.refusal("risk x.csv --quasi zip")


def test_a_files_secrets_are_numbers_however_they_are_written(home):
    for text in ("zip,pay\na,1.5\na,3000.5\nb,2.5\nb,4.5\n", "zip;pay\na;1,5\na;3.000,5\nb;2,5\nb;4,5\n"):
        (home.out / "x.csv").write_text(text)
        assert "pay: 2 and 0.167" in home.release("risk x.csv --quasi zip --sensitive pay")


def test_two_releases_that_are_each_safe_disclose_together(home):
    rows = [(1, 20, "a", "flu"), (2, 21, "b", "gout"), (3, 40, "a", "cold"), (4, 41, "b", "acne")]
    home.people([Table("t", TYPES, rows)])
    (home.out / "ages.csv").write_text(
        'age,zip,illness\n"[20, 21]",*,flu\n"[20, 21]",*,gout\n"[40, 41]",{a|b},cold\n"[40, 41]",{a|b},acne\n'
    )
    (home.out / "zips.csv").write_text("age,zip,illness\n*,{a|c},flu\n*,{a|c},cold\n*,b,gout\n*,b,acne\n")

    def together(*files):
        options = [f"--earlier={file}" for file in files]
        return json.loads(
            home.release("risk t --quasi age,zip --sensitive illness --k 2 --format json", *options)
        )["intersection"]

    safe = {
        "tried": 4,
        "found": 4,
        "k": 2,
        "smallest_crowd": 2,
        "alone": 0,
        "under_k": 0,
        "disclosed": {"illness": 0},
    }
    assert together("ages.csv", "ages.csv") == safe
    assert together("ages.csv", "zips.csv") == safe | {
        "smallest_crowd": 1,
        "alone": 4,
        "under_k": 4,
        "disclosed": {"illness": 4},
    }
    said = home.release(
        "anonymize t --quasi age --k 2 --sensitive illness --drop zip --earlier ages.csv --out new.csv"
    )
    assert "Left alone: 0 (0%)" in said
    said = home.release(
        "anonymize t --quasi age --k 2 --sensitive illness --drop zip --earlier zips.csv --out newer.csv"
    )
    assert "Newly disclosed: illness: 4 (100%)" in said
    (home.out / "nodes.csv").write_text("zip,illness\nnorth,flu\n")
    assert "--hierarchy" in home.refusal("risk t --quasi age,zip --earlier nodes.csv")


def test_a_statistics_role_pays_for_noisy_counts(home):
    home.people(
        [Table("t", TYPES, [(n, n // 2 if n < 200 else n, "a", "flu") for n in range(300)])], epsilon=1
    )
    answers = [
        json.loads(home.release("risk t --role analyst --quasi age --spend 10 --format json"))
        for _ in range(4)
    ]
    assert all(abs(own["unique"] - 100) <= 4 * own["margins"]["unique"] for own in answers)
    assert len({(own["unique"], own["people"]) for own in answers}) > 1
    assert "60" in home.louver("budget").stdout
    assert "need a role that reads" in home.refusal("risk t --role analyst --quasi age --sensitive illness")


def test_a_column_is_named_as_people_type_it(home):
    (home.clinic().out / "a.csv").write_text('"City, State",Zoe\u0308  Age\nx,1\nx,1\ny,1\n')
    said = home.release("risk a.csv --format json --quasi", '"city, state", zo\xeb age')
    assert json.loads(said)["unique_without"] == {"City, State": 0, "Zo\xeb Age": 1}
