import multiprocessing

import numpy as np
import pytest

from louver import Refusal
from louver.encrypted import tallies
from louver.encrypted.envelopes import seal, unseal
from louver.encrypted.keys import Keys
from louver.encrypted.profiles import Cipher


def test_each_votes_once_and_only_the_holder_gets_one_total(cloud, worker, keys):
    invitation = cloud.open_tally("Lunch", ["pizza", "salad", "soup"], least=3)
    ben, cleo, dev, eve = (worker.cloud(user, None) for user in ("ben", "cleo", "dev", "eve"))
    ben.vote(invitation, "pizza")
    cleo.vote(invitation, "soup")
    with pytest.raises(Refusal, match="ben has voted"):
        ben.vote(invitation, "salad")
    with pytest.raises(Refusal, match="2 of the 3 ballots"):
        cloud.close_tally("lunch")
    dev.vote(f" {invitation}\n", "pizza")
    with pytest.raises(Refusal, match="only ana may count"):
        worker.cloud("ben", keys).close_tally("ana/lunch")
    totals = cloud.close_tally("lunch")
    assert (totals.to_dict(), totals.attrs) == ({"pizza": 2, "salad": 0, "soup": 1}, {"ballots": 3})
    with pytest.raises(Refusal, match="closed"):
        eve.vote(invitation, "salad")
    assert cloud.close_tally("lunch").equals(totals)


def test_amounts_from_listed_voters(cloud, worker):
    most = 5 * 10**11
    invitation = cloud.open_tally("pay", ["total", "staff"], least=2, voters=["ben", "cleo"], most=most)
    for user, message in ("dev", "does not exist"), ("ana", "not among the voters"):
        with pytest.raises(Refusal, match=message):
            worker.cloud(user, None).vote(invitation, {"total": 1})
    ben = worker.cloud("ben", None)
    for ballot in "total", {"total": most + 1}, {"total": -1}, {"total": 0.5}, {"other": 1}:
        with pytest.raises(Refusal, match=r"whole number|the choices are"):
            ben.vote(invitation, ballot)
    ben.vote(invitation, {"total": most, "staff": np.int64(3)})
    worker.cloud("cleo", None).vote(invitation, {"total": most - 1})
    assert cloud.close_tally("pay").tolist() == [2 * most - 1, 3]


@pytest.mark.parametrize(
    ("choices", "terms", "message"),
    [
        ("ab", {"least": 1}, "least must"),
        ("ab", {"least": 3, "voters": ["ben", "cleo"]}, "least must"),
        ("aa", {"least": 2}, "all different"),
        ("ab", {"least": 2, "most": 10**12}, "overflow"),
        ([1, 2], {"least": 2}, "text"),
    ],
)
def test_terms_that_cannot_hold_are_refused(cloud, choices, terms, message):
    with pytest.raises(Refusal, match=message):
        cloud.open_tally("t", list(choices), **terms)


def test_a_tally_cannot_be_reopened_or_swapped_under_an_invitation(cloud, worker):
    invitation = cloud.open_tally("t", ["yes", "no"], least=5)
    with pytest.raises(Refusal, match="already"):
        cloud.open_tally("t", ["yes", "no"], least=2)
    cloud.drop("t")
    cloud.open_tally("t", ["yes", "no"], least=5)
    with pytest.raises(Refusal, match="other terms than the invitation"):
        worker.cloud("ben", None).vote(invitation, "yes")
    overstated = cloud.open_tally("u", ["yes", "no"], least=2).replace("at-least-2-", "at-least-50-")
    with pytest.raises(Refusal, match="other terms than the invitation"):
        worker.cloud("ben", None).vote(overstated, "yes")


def test_a_stuffed_ballot_spoils_the_count_rather_than_winning(cloud, worker):
    invitation = cloud.open_tally("t", ["yes", "no"], least=2)
    worker.cloud("ben", None).vote(invitation, "no")
    terms = unseal(worker.send("cleo", "tally", "ana/t", b""), tallies.Terms, "")
    stuffed = tallies.Ballots(terms.fingerprint, 50, Cipher("tally", terms.public).encrypt(np.array([50, 0])))
    worker.send("cleo", "vote", "ana/t", seal(stuffed))
    with pytest.raises(Refusal, match="a ballot broke its terms"):
        cloud.close_tally("t")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_equal_votes_give_different_ballots_even_after_a_fork(keys):
    terms = tallies.Terms("k", Keys(keys).pair(tallies.PROFILE).public, ["a", "b"], 2, None, None, b"")
    ballots = [tallies.cast(terms, "a")]
    with multiprocessing.get_context("fork").Pool(1) as child:
        ballots.append(child.apply_async(tallies.cast, (terms, "a")).get(60))
    ballots.append(tallies.cast(terms, "a"))
    assert len({ballot.total for ballot in ballots}) == 3
