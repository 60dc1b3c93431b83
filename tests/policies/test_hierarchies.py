import pytest

POLICY = """
    sources: {s: {url: s.duckdb, tables: {t: {columns: {c: a}}}}}
    tags: {a: {default: {generalize: h.csv, level: 1}}}
    roles: {r: {reads: [s.t]}}
"""
CLEAN = '01234,"[0, 9[",*\nKöln,"a, b",*\n'


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n,,,,\n\n"),
        ' 01234 , "[0, 9[", *\nKöln, "a, b", *',
        "01234;[0, 9[;*\nKöln;a, b;*\n",
        "sep=;\n01234;[0, 9[;*\nKöln;a, b;*\n",
        "Köln\ta, b\t*\n01234\t[0, 9[\t*\n",
        '"01234"|"[0, 9["\n"Köln"|"a, b"\n',
    ],
)
def test_a_hierarchy_reads_the_same_however_it_was_saved(policy_of, tmp_path, saved):
    (tmp_path / "h.csv").write_bytes(saved.encode())
    mask = policy_of(POLICY).roles["r"].tables["s"]["t"].columns["c"].mask
    assert mask.ancestors == (("01234", "[0, 9["), ("Köln", "a, b"))


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (b"a,x\nb,y\na,z\n", 'lists "a" twice, on lines 1 and 3'),
        (b"Our regions\na,x\n", 'has no level 1 for "Our regions" on line 1'),
        (b"a,,*\n", 'has no level 1 for "a" on line 1'),
        (b"a,x\n,y\n", "has no value in the first column of line 2"),
        (b"1,5;x\n2,5;y\n", "can be split in two ways"),
        (b'a,"x\nb,y\n', "is not valid CSV on line 2"),
        (b"", "has no row"),
        (CLEAN.encode("cp1252"), "is not UTF-8 text (line 2)"),
        ("a,x\n".encode("utf-16-le"), "is not UTF-8 text"),
    ],
)
def test_a_bad_hierarchy_is_named_with_the_cause(problems_of, tmp_path, saved, message):
    (tmp_path / "h.csv").write_bytes(saved)
    [problem] = problems_of(POLICY)
    assert problem.startswith(f"louver.yaml:3: the hierarchy h.csv {message}")


def test_the_version_follows_the_hierarchys_content(policy_of, tmp_path):
    versions = set()
    for saved in "a,x\n", "a;x\r\n", "a,y\n":
        (tmp_path / "h.csv").write_text(saved)
        versions.add(policy_of(POLICY).version)
    assert len(versions) == 2


@pytest.mark.data
def test_the_adult_hierarchies(policy_of, data_dir):
    policy = policy_of(POLICY.replace("h.csv", str(data_dir / "adult/hierarchies/age.csv")))
    assert dict(policy.roles["r"].tables["s"]["t"].columns["c"].mask.ancestors)["17"] == "[15, 20["
