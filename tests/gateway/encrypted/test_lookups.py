import numpy as np
import pandas as pd
import pytest

from louver import Refusal
from louver.encrypted import lookups
from louver.encrypted.keys import Keys


def test_entries_and_membership(cloud):
    entries = {
        "café": {"price": 2.5, "tags": ["a"]},
        7: None,
        "": "empty",
        "big": "x" * 200,
        "n": np.int64(3),
    }
    cloud.publish_list("menu", entries | {f"key {number}": number for number in range(3000)})
    assert [cloud.look_up("menu", key, "none") for key in entries] == list(entries.values())
    assert cloud.look_up("menu", "cafe\u0301") == entries["café"]
    assert cloud.look_up("menu", "key 2999") == 2999 and cloud.look_up("menu", "key 3000", "none") == "none"
    assert [cloud.contains("menu", key) for key in (7, np.int32(7), 7.0, "7", 8)] == [
        True,
        True,
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(("entries", "found"), [([], False), (pd.Series(["a", "b", "a"], [5, 6, 7]), True)])
def test_a_list_of_keys(cloud, entries, found):
    cloud.publish_list("l", entries)
    assert cloud.contains("l", "a") is found


@pytest.mark.parametrize("bucket", [0, 2047, 2048, 4095])
def test_a_bucket_at_the_edge_of_a_ring_and_wider_than_one_answer(keys, monkeypatch, bucket):
    hashed, keys = lookups._hashed, Keys(keys)
    monkeypatch.setattr(lookups, "_hashed", lambda *key: (bucket, *hashed(*key)[1:]))
    entries = {number: bytes([number]) * (3000 if bucket == 2048 else 30) for number in range(3)}
    listed = lookups.build(entries.items())
    answers = lookups.answer(listed, lookups.ask(keys, listed.index, 0))
    assert len(answers) == 1 + (bucket == 2048)
    assert {key: lookups.find(keys, listed.index, key, answers)[1] for key in entries} == entries


def test_questions_look_alike_and_the_list_shows_no_entry(cloud, worker):
    cloud.publish_list("l", {"secret key": "secret value"})
    for key in "secret key", "secret key", "a much longer key that is absent":
        cloud.contains("l", key)
    questions, answers = worker.traffic[4::4], worker.traffic[5::4]
    assert len(set(questions)) == 3 and len(set(map(len, questions))) == len(set(map(len, answers))) == 1
    assert b"secret" not in b"".join(worker.traffic)


def test_a_list_is_its_owners_until_it_is_shared(cloud, worker, keys):
    ben = worker.cloud("ben", keys)
    cloud.publish_list("l", ["a"])
    with pytest.raises(Refusal, match="does not exist"):
        ben.contains("ana/l", "a")
    cloud.publish_list("l", ["a"], readers="everyone")
    assert ben.contains("ana/l", "a")
    for attempt in lambda: ben.publish_list("ana/l", []), lambda: ben.drop("ana/l"):
        with pytest.raises(Refusal, match="no slash"):
            attempt()


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([1.5], "whole number"),
        ([None], "whole number"),
        ("abc", "list of keys"),
        ({1: "a", "1": "b"}, "twice"),
        ({1: "x" * 5000}, "limit"),
        ({1: object()}, "not object"),
        ({1: 2**70}, "64 bits"),
    ],
)
def test_entries_that_cannot_be_listed(cloud, entries, message):
    with pytest.raises(Refusal, match=message):
        cloud.publish_list("l", entries)
