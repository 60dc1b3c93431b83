"""Frames as users have them, keys, damage, and what one user can reach of another's."""

import gzip
import sqlite3
import stat
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from louver import LouverError, Refusal
from louver.client.encrypted import Encrypted
from louver.encrypted import engine, envelopes, tables
from louver.encrypted.engine import select
from louver.encrypted.envelopes import seal, unseal
from louver.encrypted.keys import Keys
from louver.encrypted.profiles import PROFILES, Cipher, Profile
from louver.encrypted.queries import Answer
from louver.encrypted.tables import Column, Layout, pack, unpack
from testbed.cloud import Direct

PAY = pd.DataFrame({"dept": ["a", "b", "a"], "salary": [100, 200, 400]})
TOTAL = "select sum(salary) from pay"


def total(cloud):
    return cloud.sql(TOTAL).iloc[0, 0]


def test_a_column_sliced_from_a_matrix(cloud):
    matrix = np.arange(30).reshape(10, 3)
    cloud.upload(
        "pay",
        pd.DataFrame({"salary": matrix[:, 1], "other": matrix[::-1, 0] / 2}, copy=False),
        encrypt=["salary", "other"],
    )
    assert cloud.sql("select sum(salary), sum(salary * other) from pay").iloc[0].tolist() == [
        145,
        matrix[:, 1] @ matrix[::-1, 0] / 2,
    ]


@pytest.mark.parametrize(
    "values",
    [
        [1.5, np.nan, 2.5],
        pd.array([1.5, None, 2.5], "Float64"),
        np.float32([1.5, np.nan, 2.5]),
        [Decimal("1.5"), Decimal("NaN"), Decimal("2.5")],
        pd.Categorical([1, None, 3]),
    ],
)
def test_nan_is_null(cloud, values):
    cloud.upload("t", pd.DataFrame({"x": values}), encrypt="x")
    assert cloud.sql("select avg(x), count(x), count(*) from t").iloc[0].tolist() == [2.0, 2, 3]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([2**62] * 4, "would overflow"),
        ([-(2**63)], "would overflow"),
        (np.array([2**64 - 1], np.uint64), "would overflow"),
        ([10**40], "would overflow"),
        ([Decimal(1) / 3], "would overflow"),
        ([Decimal("1e90")], "would overflow"),
        ([1.0, np.inf], "infinity"),
        ([1e308], "too large"),
        ([1e100, 1e-100], "too large beside its smallest"),
        (["4711"], "only numbers"),
        ([1, "4711"], "one type"),
    ],
)
def test_what_does_not_fit_is_refused_before_encrypting(cloud, worker, monkeypatch, values, message):
    monkeypatch.delattr(Cipher, "encrypt")
    with pytest.raises(Refusal, match=message) as refused:
        cloud.upload("t", pd.DataFrame({"fine": 1, "x": values}), encrypt=["fine", "x"])
    assert not worker.traffic and "4711" not in str(refused.value)


@pytest.mark.parametrize(
    ("frame", "encrypt", "message"),
    [
        (PAY, ["Salary"], "no column Salary"),
        (PAY, [], "at least one"),
        (PAY.assign(SALARY=1), ["salary"], "same name"),
        (pd.DataFrame([[1]]), [0], "name that is text"),
        (PAY.assign(tags=[[1], [2], [3]]), ["salary"], "make it text"),
        (PAY.to_numpy(), ["salary"], "DataFrame"),
    ],
)
def test_a_slip_sends_nothing(cloud, worker, frame, encrypt, message):
    with pytest.raises(Refusal, match=message):
        cloud.upload("pay", frame, encrypt=encrypt)
    assert not worker.traffic


def test_appends_may_differ_in_order_places_size_and_nulls(cloud):
    cloud.upload("Pay", PAY.assign(day=date(2026, 1, 1))[:0], encrypt="salary")
    cloud.upload("Pay", PAY.assign(day=date(2026, 1, 1)), encrypt="salary")
    cloud.append("pay", pd.DataFrame({"salary": [10**12 + 0.25, None], "day": None, "dept": "c"}))
    cloud.append("pay", PAY.assign(day=date(2026, 2, 1))[:0])
    assert cloud.sql("select sum(salary), count(salary), count(day) from pay").iloc[0].tolist() == [
        10**12 + 700.25,
        4,
        3,
    ]
    for frame, message in (PAY, "just the columns"), (PAY.assign(day="soon"), "do not fit"):
        with pytest.raises(Refusal, match=message):
            cloud.append("pay", frame)
    assert cloud.stored().to_numpy().tolist() == [["pay", "table", 5]]


@pytest.mark.parametrize("first", [[], [None], [np.nan], np.int8([2])])
def test_a_clear_column_has_room_for_the_values_to_come(cloud, first):
    cloud.upload("t", pd.DataFrame({"g": first, "x": 1}), encrypt="x")
    cloud.append("t", pd.DataFrame({"g": [None], "x": 1}))
    cloud.append("t", pd.DataFrame({"g": [1000, 30], "x": [5, 7]}))
    answer = cloud.sql("select g, sum(x) from t where g > 4 group by g order by g")
    assert answer.to_numpy().tolist() == [[30, 7], [1000, 5]]


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("a", 7),
        (7, "7"),
        (7, True),
        (pd.Timestamp(0, tz="Asia/Tokyo"), pd.Timestamp(0)),
        (np.float16(1), 0.1),
    ],
)
def test_an_append_changes_no_clear_value(cloud, first, then):
    cloud.upload("t", pd.DataFrame({"g": [first], "x": 1}), encrypt="x")
    cloud.append("t", pd.DataFrame({"g": [None], "x": 1}))
    with pytest.raises(Refusal, match="do not fit"):
        cloud.append("t", pd.DataFrame({"g": [then], "x": 1}))


def test_the_worker_learns_nothing_from_order_unused_categories_or_a_small_append(cloud, worker):
    frame = pd.DataFrame(
        {"name": pd.Categorical(["zoe", "al"], ["zoe", "al", "unused"]), "salary": [10**9, np.nan]},
        ["index!", "index!"],
    )
    cloud.upload("pay", frame, encrypt="salary")
    cloud.append("pay", pd.DataFrame({"name": ["bo"], "salary": [1]}))
    with worker.storage.transaction(False) as database:
        (first, _), shapes = (
            [
                unseal(body, shape, "")
                for (body,) in database.execute(
                    "select body from records where part like ? order by rowid", [like]
                )
            ]
            for shape, like in ((bytes, "%/clear"), (Column, "%/column/%"))
        )
    assert unpack(first).to_pydict() == {"name": ["al", "zoe"]}
    assert len({(one.shape.digits, one.shape.nullable) for one in shapes}) == 1
    assert not any(word in b"".join(worker.traffic) for word in (b"unused", b"index!"))


def test_an_upload_that_breaks_off_changes_nothing(cloud, worker, keys, monkeypatch):
    def send(job, name, body):
        if len(worker.traffic) == 4:
            raise ConnectionError
        return worker.send("ana", job, name, body)

    cloud.upload("pay", PAY, encrypt="salary")
    monkeypatch.setattr(tables, "SEGMENT_BYTES", 1)
    with pytest.raises(ConnectionError):
        Encrypted(send, keys).upload("pay", pd.DataFrame({"salary": range(9000)}), encrypt="salary")
    assert total(cloud) == 700
    monkeypatch.setattr("louver.worker.storage._ABANDONED_SECONDS", 0)
    cloud.upload("other", PAY, encrypt="salary")
    with worker.storage.transaction(False) as database:
        assert database.execute("select name, count(*) from records group by 1").fetchall() == [
            ("other", 5),
            ("pay", 5),
        ]


def test_users_have_their_own_tables_even_with_one_key_file(cloud, worker, keys):
    cloud.upload("pay", PAY, encrypt="salary")
    ben = worker.cloud("ben", keys)
    for attempt in (
        lambda: total(ben),
        lambda: ben.append("pay", PAY),
        lambda: ben.drop("pay"),
        lambda: worker.send("ben", "table", "ana/pay", b""),
    ):
        with pytest.raises(Refusal, match="does not exist"):
            attempt()
    assert ben.stored().empty
    ben.upload("pay", PAY[:1], encrypt="salary")
    assert (total(cloud), total(ben)) == (700, 100)
    ben.drop("pay")
    assert total(cloud) == 700 and ben.stored().empty


def test_the_workers_sql_reads_no_file_and_changes_nothing(tmp_path):
    (tmp_path / "file.csv").write_text("x\n1\n")
    for sql in (
        f"select * from read_csv('{tmp_path}/file.csv')",
        "create table kept as select 1",
        "select 1; select 2",
    ):
        with pytest.raises(Refusal, match=r"disabled|only one SELECT"):
            select(sql, unpack(pack(tables.pa.table({"x": [1]}))))


def test_no_two_users_sql_shares_a_database():
    assert engine._database("ana") is engine._database("ana") is not engine._database("ben")


def test_another_key_is_named(cloud, worker, tmp_path):
    cloud.upload("pay", PAY, encrypt="salary")
    other = worker.cloud("ana", tmp_path / "other.keys")
    assert stat.S_IMODE((tmp_path / "other.keys").stat().st_mode) == 0o600
    for attempt in lambda: total(other), lambda: other.append("pay", PAY):
        with pytest.raises(Refusal, match=f"another key: its fingerprint is {cloud.fingerprint}"):
            attempt()
    with pytest.raises(Refusal, match="another key"):
        Keys(tmp_path / "other.keys").cipher("standard").decrypt(
            cloud._keys.cipher("standard").encrypt(np.arange(3))
        )


def test_a_flipped_bit_in_any_record_is_an_error_and_the_table_can_be_dropped(cloud, worker):
    cloud.upload("pay", PAY, encrypt="salary", profile="sums")
    database = sqlite3.connect(worker.models.with_name("worker.db"), isolation_level=None)
    outcomes = []
    for row, body in database.execute("select rowid, body from records").fetchall():
        for at in 5, len(body) // 2, len(body) - 1:
            database.execute(
                "update records set body = ? where rowid = ?",
                (body[:at] + bytes([body[at] ^ 1]) + body[at + 1 :], row),
            )
            try:
                outcomes.append(total(cloud))
            except Refusal as refusal:
                outcomes.append(refusal.sqlstate)
        database.execute("update records set body = ? where rowid = ?", (body, row))
    assert set(outcomes) == {700, "XX001"} and outcomes.count(700) == 3
    database.execute("update records set body = x'00'")
    cloud.drop("pay")
    assert cloud.stored().empty


def altered(worker, keys, of_job, shape, change):
    """A client whose worker changes one kind of answer, and seals it again."""

    def send(job, name, body):
        reply = worker.send("ana", job, name, body)
        if job != of_job:
            return reply
        change(answer := unseal(reply, shape, ""))
        return seal(answer)

    return Encrypted(send, keys)


def test_a_ciphertext_damaged_before_it_is_sealed_is_an_error(cloud, worker, keys):
    def flip(answer):
        unit, data = answer.sheets[0].sums[0]
        answer.sheets[0].sums[0] = unit, data[:-80] + bytes(80)

    cloud.upload("pay", PAY, encrypt="salary")
    with pytest.raises(Refusal, match="damaged"):
        total(altered(worker, keys, "query", Answer, flip))


def test_a_worker_cannot_have_an_encrypted_column_sent_in_clear(cloud, worker, keys):
    def swap(layout):
        layout.clear, layout.encrypted = (
            pack(tables.pa.table({"salary": [1]})[:0]),
            {"dept": layout.encrypted["salary"]},
        )

    cloud.upload("pay", PAY.assign(dept=1), encrypt="salary")
    with pytest.raises(Refusal, match="not those that were uploaded"):
        altered(worker, keys, "table", Layout, swap).append("pay", PAY.assign(dept=1))


@pytest.mark.parametrize("content", [b"", b"something else entirely", seal("no keys")[:-1]])
def test_a_damaged_key_file_is_never_replaced(tmp_path, content):
    (path := tmp_path / "my.keys").write_bytes(content)
    with pytest.raises(Refusal, match=r"my\.keys is damaged"):
        Keys(path)
    assert path.read_bytes() == content


def test_a_newer_format_is_named(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(envelopes, "VERSION", 2)
        newer = seal(1)
    with pytest.raises(LouverError, match="has format 2"):
        unseal(newer, int, "it")


def test_a_weak_profile_makes_no_context(keys, monkeypatch):
    monkeypatch.setitem(PROFILES, "weak", Profile(4096, (60, 60), 20))
    with pytest.raises(ValueError, match="128-bit"):
        Cipher("weak")


def test_keys_and_a_workers_state_in_format_1_open(tmp_path):
    sample = Path(__file__).with_name("format_1")
    (tmp_path / "worker.db").write_bytes(gzip.decompress((sample / "worker.db.gz").read_bytes()))
    cloud = Direct(tmp_path).cloud("ana", sample / "sample.keys")
    cloud.append("pay", PAY)
    assert cloud.sql("select dept, sum(salary) from pay group by dept").to_numpy().tolist() == [
        ["a", 1000],
        ["b", 400],
    ]
