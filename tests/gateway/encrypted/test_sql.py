"""Encrypted SQL gives what DuckDB gives on the same rows in clear."""

import math
from decimal import Decimal
from fractions import Fraction

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from louver import Refusal
from louver.client.encrypted import Encrypted
from louver.encrypted import tables, totals
from louver.encrypted.keys import Keys
from louver.encrypted.profiles import DIGIT_BITS, PROFILES, Profile

ENCRYPTED = ["i", "d", "f"]
SCHEMA = pa.schema(
    {"dept": pa.string(), "n": pa.int64(), "i": pa.int64(), "d": pa.decimal128(12, 2), "f": pa.float64()}
)


def rows_of(frame):
    return [
        [None if value is pd.NA or value != value else value for value in row]
        for row in frame.astype(object).to_numpy()
    ]


def check(cloud, table, sql):
    """Integers and decimals must be equal. DuckDB's floats round at every step, so those need only be near."""
    with duckdb.connect() as database:
        expected = database.register("t", table).execute(sql).fetchall()
    got = rows_of(cloud.sql(sql))
    assert len(got) == len(expected), sql
    for ours, theirs in zip(got, expected, strict=True):
        for one, other in zip(ours, theirs, strict=True):
            if isinstance(other, float):
                assert (
                    one is None if math.isnan(other) else one == pytest.approx(other, rel=1e-7, abs=1e-3)
                ), sql
            else:
                assert one == other, sql


def optional(values):
    return st.none() | values | values


ROWS = st.lists(
    st.tuples(
        optional(st.sampled_from(["a", "b", "ü'"])),
        optional(st.integers(-2, 3)),
        optional(st.integers(-(10**7), 10**7)),
        optional(st.decimals(-(10**4), 10**4, places=2)),
        optional(st.floats(-100, 100).map(lambda x: round(x, 9))),
    ),
    max_size=12,
)
LINEAR = st.sampled_from(
    [
        "i",
        "d",
        "f",
        "-i",
        "i * n",
        "d * 3 - 1",
        "coalesce(i, 7)",
        "f / 4",
        "case when n > 0 then d end",
        "case dept when 'a' then i else n end",
    ]
)
PRODUCTS = st.sampled_from(["i * i", "i * d", "d * d", "i + d", "i - f", "d * f * n", "coalesce(d, i)"])
AGGREGATES = st.one_of(
    st.builds(
        "{}({}){}".format,
        st.sampled_from(["sum", "avg", "count"]),
        LINEAR | PRODUCTS,
        st.sampled_from(["", "", " filter (where n <> 1)"]),
    ),
    st.builds(
        "{}({})".format,
        st.sampled_from(["var_samp", "var_pop", "variance", "stddev", "stddev_pop"]),
        st.sampled_from(["i", "d", "f", "d * n"]),
    ),
    st.sampled_from(
        ["count(*)", "covar_pop(i, d)", "covar_samp(d, n)", "corr(i, n)", "max(n)", "count(distinct dept)"]
    ),
)
WHERES = st.sampled_from(["", "where n > 0", "where dept = 'a' or n is null", "where dept like 'z%'"])
KEYS = st.sampled_from(["", "dept", "dept, n", "n % 2"])


@settings(max_examples=20, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    st.lists(ROWS, min_size=1, max_size=2),
    st.lists(st.tuples(st.lists(AGGREGATES, min_size=1, max_size=2), WHERES, KEYS), min_size=2, max_size=2),
)
def test_any_table_and_query_agree_with_duckdb(cloud, parts, queries):
    parts = [
        pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in part], SCHEMA)
        for part in parts
    ]
    first, *others = (part.to_pandas(types_mapper=pd.ArrowDtype) for part in parts)
    cloud.upload("t", first, encrypt=ENCRYPTED)
    for frame in others:
        cloud.append("t", frame)
    for aggregates, where, keys in queries:
        select, group = (
            ", ".join(filter(None, [keys, *aggregates])),
            f"group by {keys} order by {keys}" if keys else "",
        )
        check(cloud, pa.concat_tables(parts), f"select {select} from t {where} {group}")


@pytest.fixture(scope="module")
def many():
    random = np.random.default_rng(7)
    size = 20_000
    columns = {
        "dept": random.choice(list("abc"), size),
        "n": random.integers(0, 5, size),
        "id": np.arange(size),
    }
    return pd.DataFrame(columns | {"i": random.integers(-(10**9), 10**9, size)})


@pytest.mark.parametrize("profile", ["standard", None])
def test_rows_that_span_chunks_segments_and_appends(cloud, many, profile, monkeypatch):
    monkeypatch.setattr(tables, "SEGMENT_BYTES", 1)
    cloud.upload("t", many[:17_000], encrypt="i", profile=profile)
    cloud.append("t", many[17_000:])
    assert cloud._layout("t").profile == (profile or "sums")
    check(cloud, many, "select sum(i), count(*) from t")
    check(cloud, many, "select n, sum(i), avg(i) from t where dept <> 'b' group by n order by n")
    check(cloud, many, "select id % 200 as k, sum(i * n) from t where id % 3 > 0 group by k order by k")
    check(cloud, many, "select dept, sum(i::hugeint * i) from t where id % 7 = 0 group by dept order by dept")
    assert cloud._layout("t").profile == "standard"


@pytest.mark.parametrize(
    "sql",
    [
        "select dept d, sum(i) i from t group by d having sum(i) > -1e12 order by i desc limit 2",
        "select dept, sum(i) total from t group by all having total <> 0 order by all",
        'select UPPER(Dept), round(mean("I"), 2), sum(x.i) / count(*) from T as x group by upper(x.dept) order by 1',
        "select dept, sum(sum(i)) over (order by dept) from t group by 1 order by 1",
        "select sum(case when n > 0 then i / n end), sum(i / n) filter (where n > 0), avg(i ^ 2), sum(i * 1.5)::double from t",
        "select sum(if(n > 1, i, 2)), sum(i::int), sum(i::numeric) from t",
        "select distinct count(i) > 0 from t group by n",
        "select sum(i), avg(i), count(i), count(*) from t where false; -- nothing",
        "select dept from t group by dept order by sum(i) offset 1",
    ],
)
def test_the_rest_of_a_select(cloud, many, sql):
    cloud.upload("t", many[:50], encrypt="i")
    check(cloud, many[:50], sql)


def test_a_table_moves_to_the_profile_that_a_query_needs(cloud):
    frame = pd.DataFrame(
        {"g": [1, 1, 1, 2], "a": [262143, -5, 9, 4], "b": pd.array([-262143, None, 3, 8], "Int64")}
    )
    cloud.upload("t", frame[:0], encrypt=["a", "b"], profile="sums")
    cloud.append("t", frame[:1])
    cloud.append("t", frame[1:3])
    with pytest.raises(Refusal, match="4 encrypted factors"):
        cloud.sql("select sum(a * a * a * b) from t")
    check(cloud, frame[:3], "select sum(a * a * b) from t where g = 1")
    cloud.append("t", frame[3:])
    check(cloud, frame, "select g, sum(a * a * b), corr(a, b) from t group by g order by g")


@pytest.mark.parametrize("before", ["segment", "upload", "query"])
def test_rows_appended_while_a_table_moves_are_kept(cloud, worker, keys, before):
    waiting = [pd.DataFrame({"i": [None, 10**9]})]

    def send(job, name, body):
        if job == before and waiting:
            cloud.append("t", waiting.pop())
        return worker.send("ana", job, name, body)

    cloud.upload("t", pd.DataFrame({"i": [3]}), encrypt="i", profile="sums")
    assert rows_of(Encrypted(send, keys).sql("select sum(i * i), count(i) from t")) == [[1e18 + 9, 2]]


def test_a_table_moves_if_that_makes_an_answer_small_enough(cloud, monkeypatch):
    monkeypatch.setattr(totals, "_MOST_BYTES", 500_000)
    frame = pd.DataFrame({"id": np.arange(80_000), "i": 1})
    cloud.upload("t", frame, encrypt="i")
    with pytest.raises(Refusal, match="over the limit"):
        cloud.sql("select sum(i) from t group by id % 101")
    assert cloud._layout("t").profile == "sums"
    check(cloud, frame, "select sum(i) from t where id % 101 > 0")


def test_counting_the_nulls_of_many_rows_leaves_room_for_the_noise(cloud):
    cloud.upload("t", pd.DataFrame({"i": np.resize([1, np.nan], 1_200_000)}), encrypt="i")
    assert rows_of(cloud.sql("select count(i), avg(i) from t")) == [[600_000, 1]]


@pytest.mark.parametrize("guarded", [True, False])
@pytest.mark.parametrize(("profile", "power", "times"), [("deep", 3, 17), ("sums", 1, 18)])
def test_sums_that_would_wrap_are_exact(keys, monkeypatch, profile, power, times, guarded):
    """Each chunk has the largest digit in the same slot. The twin takes away the worker's count of them."""
    value = 1 - 2 ** (DIGIT_BITS - 1)
    keys = Keys(keys)
    cipher = keys.cipher(profile)
    if not guarded:
        monkeypatch.setattr(Profile, "capacity", 2**80)
    upload, terms = (
        tables.Upload(keys, "t", pd.DataFrame({"i": [value]}), ["i"], profile, None),
        [(("i", False),) * power],
    )
    chunks = ((np.zeros(1, np.int32), next(upload.segments())[0].columns) for _ in range(times))
    sheets = totals.add_up(cipher, chunks, terms, 1)
    assert (totals.read(cipher, sheets, 1, 1)[0].numerators[0] == times * value**power) == guarded


def test_results_have_the_types_of_their_columns(cloud):
    frame = pd.DataFrame({"i": [10**17] * 100, "d": [Decimal("0.10")] * 100, "f": 0.1, "b": True})
    cloud.upload("t", frame, encrypt=list(frame))
    result = cloud.sql("select sum(i), sum(d), sum(f), sum(b), avg(d), count(f) as n from t")
    assert list(result) == ["sum", "sum", "sum", "sum", "avg", "n"]
    assert list(map(repr, rows_of(result)[0])) == [
        repr(10**19),
        "Decimal('10.00')",
        "10.0",
        "100",
        "0.1",
        "100",
    ]


def test_floats_of_very_different_sizes_keep_their_digits(cloud):
    values = [1e15 / 3, math.pi * 1e-12, -math.e, 0.0]
    cloud.upload("t", pd.DataFrame({"k": range(4), "f": values}), encrypt="f")
    assert cloud.sql("select sum(f) s from t group by k order by k")["s"].tolist() == values
    assert cloud.sql("select sum(f) s from t")["s"][0] == float(sum(map(Fraction, values)))


def test_parameters_stay_values(cloud):
    cloud.upload("t", pd.DataFrame({"dept": ["a", "' or ''='"], "i": [1, 2]}), encrypt="i")
    assert (
        cloud.sql("select sum(i * $2) from t where dept = $1", ["' or ''='", np.int64(-5)]).iloc[0, 0] == -10
    )


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select count(*) from t where i > 987654", "i is encrypted, so it cannot be in WHERE"),
        ("select count(*) filter (where i > 987654) from t", "cannot be in FILTER"),
        ("select sum(case when i > 987654 then 1 end) from t", "cannot be in a condition"),
        ("select sum(case i when 987654 then 1 end) from t", "cannot be in a condition"),
        ("select i, count(*) from t group by 1", "cannot be in GROUP BY"),
        ("select max(i) from t", "max cannot be computed"),
        ("select count(distinct i) from t", "count DISTINCT"),
        ("select sum(1 / i) from t", "can only be added"),
        ("select sum(i order by n) from t", "can only be added"),
        ("select i from t", "must be aggregated"),
        ("select * from t", "only aggregates"),
        ("select sum(i) from t where #2 > 0", "only aggregates"),
        ("select 1 from t", "only aggregates"),
        ("select dept, sum(i) from t", "must be in GROUP BY"),
        ("select sum(pay) from t", '"pay" does not exist'),
        ("select sum(i) from u", '"u" does not exist'),
        ("select sum(i) from t, t", "one table"),
        ("select sum(i) from t using sample 1", "one table"),
        ("select sum(i) from t where n in (select 1)", "one table"),
        ("select sum(i) from t group by rollup (n)", "ROLLUP"),
        ("delete from t", "one SELECT"),
        ("select sum(i from t", "syntax error"),
        ("select sum(i) from t where n = $1", "0 were given"),
        ("select sum(i * 1e999999999) from t", "out of range"),
        pytest.param(f"select sum({'(' * 3000}i{')' * 3000}) from t", "too deeply", id="deep"),
    ],
)
def test_what_cannot_be_computed_is_refused_before_it_is_sent(cloud, worker, many, sql, message):
    cloud.upload("t", many[:3], encrypt="i", profile="sums")
    worker.traffic.clear()
    with pytest.raises(Refusal, match=message):
        cloud.sql(sql)
    assert len(worker.traffic) <= 2 and b"987654" not in b"".join(worker.traffic)


def test_constants_that_meet_encrypted_values_stay_with_the_client(cloud, worker, many):
    cloud.upload("t", many[:3], encrypt="i")
    cloud.sql("select sum(i - 987654) from t /* 987654 */ group by dept having avg(i) > 987654")
    assert b"987654" not in b"".join(worker.traffic)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select sum(i / (n - n)) from t", "divided by 0"),
        ("select sum(i * dept) from t", "not a number"),
        ("select count_star(), sum(i) from t", "GROUP BY"),
    ],
)
def test_what_has_no_right_answer_is_an_error(cloud, many, sql, message):
    cloud.upload("t", many[:3], encrypt="i")
    with pytest.raises(Refusal, match=message):
        cloud.sql(sql)


@pytest.mark.parametrize("name", PROFILES)
def test_each_profile_is_within_the_standards_table_for_128_bits(name):
    assert sum(PROFILES[name].primes) <= {4096: 109, 8192: 218, 16384: 438}[PROFILES[name].degree]
