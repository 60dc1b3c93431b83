"""CSV and Parquet files as people save them."""

import duckdb
import pytest

from louver_connectors.duckdb import csv_numbers
from louver_connectors.types import INT8, NUMERIC, TEXT

CLEAN = 'id,name,zip,amount\n1,Zoë,01234,1234.50\n2,"Smith, J",99999,-7.25\n'
TABLE = {
    "id": ("BIGINT", ["1", "2"]),
    "name": ("VARCHAR", ["Zoë", "Smith, J"]),
    "zip": ("VARCHAR", ["01234", "99999"]),
    "amount": ("DECIMAL(18,2)", ["1234.50", "-7.25"]),
}
SAME = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends, none at the end": CLEAN.replace("\n", "\r").strip(),
    "tabs": "id\tname\tzip\tamount\n1\tZoë\t01234\t1234.50\n2\tSmith, J\t99999\t-7.25\n",
    "semicolons and decimal commas": "id;name;zip;amount\n1;Zoë;01234;1.234,50\n2;Smith, J;99999;-7,25\n",
    "stated separator": "sep=|\nid|name|zip|amount\n1|Zoë|01234|1,234.50\n2|Smith, J|99999|(7.25)\n",
    "empty rows": "\n" + CLEAN.replace("\n2", "\n\n,,,\n   \n2") + ",,,\n\n",
    "title": "Customers, by name\n\n" + CLEAN,
    "padded title": "Customers,,,\n" + CLEAN,
    "notes": "Exported:,today\nBy:,shop\n\n" + CLEAN,
    "spaces": ' id , name,zip ,amount\n1, Zoe\u0308 ,01234, 1234.50\n2, "Smith, J", 99999,\u22127.25\n',
    "trailing separator": CLEAN.replace("\n", ",\n"),
}


@pytest.fixture
def read(source, tmp_path):
    """Saves a file, and gives each column's type and values, or why it cannot be read."""

    def read(content):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        catalog = folder.catalog()
        if catalog.unreadable:
            return dict(catalog.unreadable)["t"]
        return {
            column.name: (
                column.native,
                [v for (v,) in folder.answer(f'select "{column.name}" from t', (column.type,))],
            )
            for column in catalog.tables[0].columns
        }

    folder = source(tmp_path)
    return read


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_every_way_of_saving_gives_the_same_table(read, content):
    assert read(content) == TABLE


@pytest.mark.parametrize(
    ("cells", "native", "values"),
    [
        ("4111111111111111|5500000000000004", "VARCHAR", None),
        ("+4930123456|+4940654321", "VARCHAR", None),
        ("12E3|1e5", "VARCHAR", None),
        ("NA|DE", "VARCHAR", None),
        ("2020-02-30|2020-01-01", "VARCHAR", None),
        ("1|1e+05|NA|", "BIGINT", ["1", "100000", None, None]),
        ("1.5|2.5e-3", "DECIMAL(18,4)", ["1.5000", "0.0025"]),
        ("+1.5|-.25E1|(3.125)", "DECIMAL(18,3)", ["1.500", "-2.500", "-3.125"]),
        ("1.5e-20|-2.25e-21", "DOUBLE", ["1.5e-20", "-2.25e-21"]),
        ("0.12345678901234567|184.6e-7", "DOUBLE", ["0.12345678901234566", "1.846e-05"]),
        ("1.234|2.500", "DECIMAL(18,3)", None),
        ("0.30000000000000004|123456", "DOUBLE", ["0.30000000000000004", "123456"]),
        ("0.300000000000000044|12", "DECIMAL(38,18)", ["0.300000000000000044", "12.000000000000000000"]),
        ("1.5|NaN|1.0e300", "DOUBLE", ["1.5", "NaN", "1e+300"]),
        ("17\xa0000|1 234.5", "DECIMAL(18,1)", ["17000.0", "1234.5"]),
        ("612 345 678|699 000 111", "VARCHAR", None),
        ("TRUE|false", "BOOLEAN", ["t", "f"]),
        ("31/01/2024|01/02/2024", "DATE", ["2024-01-31", "2024-02-01"]),
        ("1/31/2024 3:04 PM|1/2/2024", "TIMESTAMP", ["2024-01-31 15:04:00", "2024-01-02 00:00:00"]),
        ("01.02.2024|3.4.2024", "DATE", ["2024-02-01", "2024-04-03"]),
        ("31 Jan 2024|1-March-2024", "DATE", ["2024-01-31", "2024-03-01"]),
        (
            "2024-01-31T10:00:00+02:00|2024-01-31 10:00:00Z",
            "TIMESTAMP WITH TIME ZONE",
            ["2024-01-31 08:00:00+00", "2024-01-31 10:00:00+00"],
        ),
    ],
)
def test_a_column_takes_the_type_of_all_its_values(read, cells, native, values):
    content = "id,First Value\n" + "".join(f"1,{cell}\n" for cell in cells.split("|"))
    assert read(content)["First Value"] == (native, values or cells.split("|"))


def test_a_type_that_changes_after_many_rows_is_seen(read):
    table = read("a,b\n" + "1,1\n" * 120_000 + "2.5,x\n")
    assert [(native, values[0], values[-1]) for native, values in table.values()] == [
        ("DECIMAL(18,1)", "1.0", "2.5"),
        ("VARCHAR", "1", "x"),
    ]


def test_another_column_settles_what_one_leaves_open(read):
    table = read("a;b;c;d\n1.234;0,5;01/02/2024;13/02/2024\n")
    assert (table["a"][1], table["c"][1]) == (["1234"], ["2024-02-01"])


def test_one_column_may_hold_punctuation_and_an_index_may_have_no_name(read):
    assert read("note\na;b\nc\nd\n") == {"note": ("VARCHAR", ["a;b", "c", "d"])}
    assert read(",name\n0,a\n") == {"column1": ("BIGINT", ["0"]), "name": ("VARCHAR", ["a"])}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b,c\n1,2,3\n\n4,secret\n", " line 4: the row has 2 fields, but the header has 3"),
        ('a,b\n1,"x\ny"\n1,2,secret\n', " line 4: the row has 3 fields, but the header has 2"),
        ("a,b\nx,y,secret\nz,y,secret\n", " line 2: the row has 3 fields, but the header has 2"),
        ('a,b\n1,"secret\n2,3\n', " line 2: a quote opened here is never closed"),
        ('a,b\n1,"se"cret\n', " line 2: text follows a closing quote"),
        ("a,b\n1,x\n2,secrét\n".encode("latin-1"), " line 3: it is not UTF-8 text"),
        ("a,b\n1,x\n".encode("utf-16"), " line 1: it is not UTF-8 text"),
        ("a,b\n1,secret\0\n", " line 2: it holds a NUL character"),
        ("a,b\n1,01/02/2024\n", " line 2: column 2 has dates that could have the day or the month first"),
        (
            "a;b\n1;1.234\n",
            " line 2: column 2 has numbers whose comma or point could mark decimals or thousands",
        ),
        ('a,b\n1,"1,234"\n', " line 2: column 2 has numbers whose comma or point"),
        ("Ann,secret@example.org\nBo,b@example.org\n", " line 1: the first row holds values"),
        ("a,b,A\n1,2,3\n", " line 1: columns 1 and 3 have the same name"),
        ("a,b\n,kg\n1,2\n3,4\n", " line 2: this looks like a second header row"),
        ("who,pay\nname,amount\nx,1\ny,2\nz,3\n", " line 2: this looks like a second header row"),
        ("a,b\nx,1\ny,2\nTotal,3\n", " line 4: this looks like a row of totals"),
        ("", ": the file is empty"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_cause_and_no_value(read, content, cause):
    problem = read(content)
    assert problem.startswith(f"t.csv{cause}")
    assert "secr" not in problem


def test_each_file_is_a_table_and_a_bad_one_costs_only_itself(source, tmp_path):
    folder = tmp_path / "it's [my] files (2)"
    folder.mkdir()
    for name in ("PEOPLE.CSV", "twice.csv", "Twice.tsv", "broken.parquet", "._hidden.csv", "notes.txt"):
        (folder / name).write_text("id\n1\n")
    duckdb.connect().sql("select 5 id").write_parquet(str(tmp_path / "orders.parquet"))
    (tmp_path / "orders.parquet").rename(folder / "orders [1].parquet")
    opened = source(folder)
    catalog = opened.catalog()
    assert [table.name for table in catalog.tables] == ["PEOPLE", "orders [1]"]
    assert dict(catalog.unreadable) == {
        "Twice": "Twice.tsv: twice.csv would be the same table; rename one of them",
        "broken": "broken.parquet: it is damaged, or is no Parquet file",
    }
    assert opened.answer('select id from "orders [1]"', (INT8,)) == [("5",)]


def test_changes_to_the_files_are_noticed(source, tmp_path):
    file, folder = tmp_path / "t.csv", source(tmp_path)
    file.write_text("a\n1\n")
    first = folder.catalog()
    assert folder.catalog() is first
    file.write_text("a\nx\n")
    assert folder.catalog().tables[0].columns[0].type == TEXT
    assert folder.answer("select a from t") == [("x",)]
    file.write_text('a\n"')
    assert folder.catalog().tables == ()
    assert folder.answer("select a from t").startswith("42P01")
    file.unlink()
    assert folder.catalog().unreadable == ()


@pytest.mark.data
def test_the_census_files(source, data_dir):
    folder = source(data_dir / "pums")
    assert [table.name for table in folder.catalog().tables] == ["PUMS_dup", "PUMS_null", "PUMS_pid"]
    for table in folder.catalog().tables:
        incomes = [
            line.split(",")[4] for line in (data_dir / f"pums/{table.name}.csv").read_text().splitlines()[1:]
        ]
        [(total,)] = folder.answer(f'select sum(income) from "{table.name}"', (NUMERIC,))
        assert float(total) == sum(float(income or 0) for income in incomes)


def _numbers(*odd, separator=","):
    """More rows than are sampled, and then the `odd` ones."""
    rows = [f"{n},{n / 8},{(n + 1) ** -1.5},a b,2024-01-{n % 9 + 10}" for n in range(250)]
    return "\n".join(["id,exact,float,name,day", *rows, *odd]).replace(",", separator)


LARGE = {
    "plain": (_numbers(), True),
    "as Windows saves it": ("\ufeffA title\r\n\r\n" + _numbers("", "").replace("\n", "\r\n"), True),
    "an index with no name": (_numbers().removeprefix("id"), True),
    "an index whose name is taken": (_numbers().removeprefix("id").replace("exact", "Column1"), True),
    "a trailing separator": (_numbers("").replace("\n", ",\n").removesuffix(","), False),
    "tabs": (_numbers(separator="\t"), True),
    "gaps": (_numbers("NA,,null,NA,", ",-,?,b,N/A", "1,1,1,,"), True),
    "quotes": (_numbers('1,1,1," Zoe\u0308, ""Z"" ","2024-02-01"'), True),
    "exponents": (_numbers("-1.5e+03,-1.25E-07,1.234567890123456789e-09,a,"), True),
    "exponents as Arrow and JavaScript write them": (_numbers("1e+3,1.5e-7,-2e-7,a,", "7,7,7,a,"), True),
    "exponents as Java writes them": (_numbers("1.0E7,-1.25E10,1.0E-4,a,"), True),
    "a code that looks like an exponent": (_numbers("12E3,1,1,a,"), False),
    "more digits than a double": (_numbers("1,-12345678901234567890.5,-0.00123456789012345678,a,"), True),
    "more digits than a decimal": (_numbers("1,1e+50,1,a,"), True),
    "a card": (_numbers("4111111111111111,1,1,a,"), False),
    "a postcode": (_numbers("01234,1,1,a,"), False),
    "an empty row": (_numbers(",,, ,", "1,1,1,a,"), False),
    "a line break": (_numbers('1,1,1,"a\nb",'), False),
    "a short row": (_numbers("1,1"), False),
    "a stray quote": (_numbers('1,1,1,"a"b,'), False),
    "totals": (_numbers(",,,Total,"), False),
    "decimal commas": ("a,b\n" + '1.234,"1,5"\n' * 3, False),
    "no UTF-8": (_numbers(*["1,1,1,a,"] * 999, "1,1,1,é,").encode("latin-1"), False),
}


@pytest.mark.parametrize(("content", "regular"), LARGE.values(), ids=LARGE)
def test_a_large_file_is_read_as_a_small_one_is(read, monkeypatch, content, regular):
    expected, converted, taken = read(content), csv_numbers.converted, []
    monkeypatch.setattr(csv_numbers, "converted", lambda *args: taken.append(converted(*args)) or taken[-1])
    monkeypatch.setattr(csv_numbers, "_BLOCK", 3000)
    monkeypatch.setattr("louver_connectors.duckdb.folder._LARGE", 0)
    read("")
    assert (read(content), taken[-1]) == (expected, regular)


def test_a_huge_file_is_kept_on_disk_only_while_it_exists(read, monkeypatch, tmp_path_factory):
    expected = read(_numbers())
    assert [native for native, _ in expected.values()][:3] == ["BIGINT", "DECIMAL(18,3)", "DOUBLE"]
    for size in ("_LARGE", "_HUGE"):
        monkeypatch.setattr(f"louver_connectors.duckdb.folder.{size}", 0)
    for content, copies in ((_numbers(""), 1), (_numbers("", ""), 1), ("", 0)):
        assert read(content) == (expected if content else "t.csv: the file is empty")
        assert len(list(tmp_path_factory.getbasetemp().glob("spill[0-9]*/*/*/rows.parquet"))) == copies
