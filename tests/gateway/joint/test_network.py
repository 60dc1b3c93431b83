"""Who is let in, and what becomes of a job when a party dies, hangs or sends what it should not."""

import asyncio
import contextlib
import pickle
import signal
import ssl

import numpy as np
import pytest
import trustme
from msgspec import Struct

from louver.cli import joint as cli
from louver.errors import Fault, LouverError, Refusal
from louver.joint import jobs, links, network
from louver.joint.credentials import credentials_of, make_certificate
from louver.pipeline.joint import Work, lead
from testbed.gateway import Served
from testbed.parties import Stage, write_policies

COUNT = "select count(*) from patients"


class Nothing(Struct):
    pass


@pytest.fixture
def job_of(monkeypatch):
    """Runs a function of a job at every party."""

    def run(stage, function, leader="north", seconds=None):
        work = Work("test", Nothing, lambda _, job, __: function(job))
        monkeypatch.setitem(cli.WORKS, "test", lambda: work)
        return stage.run(lead(stage.session(leader), work, Nothing(), seconds))

    return run


def test_vectors_add_up_exactly_round_after_round(hospitals, job_of):
    vectors = dict(
        zip(
            hospitals.gateways, np.random.default_rng(0).integers(-(2**61), 2**61, (3, 50, 2000)), strict=True
        )
    )

    async def rounds(job):
        return [await job.sum(vectors[job.me][:size], size) for size in (50, 0, 1)]

    whole, empty, first = job_of(hospitals, rounds)
    assert (whole == sum(vectors.values())).all()
    assert (empty.shape, (first == whole[:1]).all()) == ((0, 2000), True)


def test_a_union_is_whole_and_its_sums_do_not_say_whose_a_key_is(hospitals, job_of):
    keys = [("",), ("\0", None), ("x" * 5000,), *((f"key {n}",) for n in range(3000))]

    def opened(holdings):
        async def uniting(job):
            add, totals = job.sum, []

            async def noted(*arguments):
                totals.append(await add(*arguments))
                return totals[-1]

            job.sum = noted
            return await job.apart(job.union, holdings[job.me]), [total.tobytes() for total in totals]

        return job_of(hospitals, uniting)

    union, totals = opened({"north": keys[::2], "south": keys[:2000], "west": keys[1000:]})
    assert (len(union), set(union)) == (len(keys), set(keys))
    assert opened({"north": keys[::2], "west": keys[:2000], "south": keys[1000:]}) == (union, totals)
    assert opened(dict.fromkeys(hospitals.gateways, ()))[0] == []


def test_parties_that_add_up_different_things_open_nothing(hospitals, job_of):
    with pytest.raises(Fault, match="party west is adding up something else"):
        job_of(hospitals, lambda job: job.sum(np.ones(3, np.int64), job.me == "west"))


def test_the_leader_cannot_read_what_it_relays(hospitals, job_of, monkeypatch):
    frames, send = [], links.Link.send
    monkeypatch.setattr(
        links.Link, "send", lambda link, frame: frames.append(repr(frame)) or send(link, frame)
    )

    async def whisper(job):
        if job.me == "south":
            job.send("west", b"between us")
        if job.me == "west" and await job.receive("south") != b"between us":
            raise AssertionError

    job_of(hospitals, whisper)
    assert any("party='west'" in frame for frame in frames)
    assert not any("between us" in frame for frame in frames)


def test_a_pickle_from_a_peer_is_only_a_bad_message(hospitals, job_of):
    async def mistaken(job):
        if job.me == "south":
            job.send("north", pickle.dumps([1, 2]))
        elif job.leads:
            await job.receive_as("south", list[int])

    with pytest.raises(Fault, match="party south sent a message that does not belong"):
        job_of(hospitals, mistaken)


def test_a_job_that_drags_on_ends_at_its_deadline(hospitals, job_of):
    with pytest.raises(Fault, match=r"deadline of 0\.3 s") as error:
        job_of(hospitals, lambda job: asyncio.Event().wait(), seconds=0.3)
    assert error.value.sqlstate == "57014"


def test_a_bug_at_one_party_tells_the_others_nothing(hospitals, job_of):
    async def buggy(job):
        if job.me == "west":
            raise KeyError("ada@example.org")

    with pytest.raises(Fault, match=r"^party west failed: internal error$"):
        job_of(hospitals, buggy)


def test_a_party_that_hangs_or_dies_in_the_middle_of_a_query_is_named(tmp_path, policies_in, monkeypatch):
    policies = policies_in(tmp_path)
    file = write_policies(tmp_path, {"west": policies.pop("west")})["west"]
    add, run, watch, failures, reached = (
        jobs.Job.sum,
        network.Network.run,
        network.Network._watch,
        {},
        asyncio.Event(),
    )

    async def struck(job, *arguments):
        if job.leads:
            west.process.send_signal(how)
            reached.set()
        return await add(job, *arguments)

    async def from_then(self, *_):
        """The deadline counts from the blow, however slow the machine was until then."""
        await reached.wait()
        await watch(self, 3 if how == signal.SIGSTOP and self.me == "north" else 60, 0)

    async def noted(self, *arguments):
        try:
            return await run(self, *arguments)
        except LouverError as error:
            failures[self.me] = error.message
            raise

    async def south_fails():
        while "south" not in failures:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    with Served(file) as west, Stage(tmp_path, policies) as stage:
        for how, told in [
            (signal.SIGSTOP, "waiting for party west$"),
            (signal.SIGKILL, "party west was lost in the middle of the job"),
        ]:
            failures.clear()
            reached.clear()
            with monkeypatch.context() as patch:
                patch.setattr(jobs.Job, "sum", struck)
                patch.setattr(network.Network, "run", noted)
                patch.setattr(network.Network, "_watch", from_then)
                with pytest.raises(Fault, match=told):
                    stage.ask("north", "select avg(cost) from visits")
                stage.run(asyncio.wait_for(south_fails(), 60))
            assert failures["south"] == failures["north"]
            if how == signal.SIGKILL:
                west.process.wait()
                west.start()
            west.process.send_signal(signal.SIGCONT)
            assert stage.ask("south", COUNT).value == 1800
        assert west.run("audit", "verify").returncode == 0


def test_a_party_is_known_by_its_own_certificate_alone(tmp_path, policies_in):
    policies = policies_in(tmp_path)
    listed = {name: policy["sources"]["shared"]["joint"]["parties"] for name, policy in policies.items()}
    # North looks for each of the others where the other one is.
    listed["north"]["south"]["address"], listed["north"]["west"]["address"] = (
        listed["north"]["west"]["address"],
        listed["north"]["south"]["address"],
    )
    # West has a new key, which the others have not been given.
    for suffix, content in zip(("key", "pem"), make_certificate("west", 1), strict=True):
        (tmp_path / f"new.{suffix}").touch(0o600)
        (tmp_path / f"new.{suffix}").write_bytes(content)
    listed["west"]["west"]["certificate"] = str(tmp_path / "new.pem")
    policies["west"]["sources"]["shared"]["joint"]["key"] = str(tmp_path / "new.key")
    with Stage(tmp_path, policies) as stage:
        for leader, told in [
            ("north", "party south at .* did not show the certificate that the policy lists"),
            ("south", "party west at .* did not show the certificate that the policy lists"),
            ("west", "party (north|south) hung up before the job began"),
        ]:
            with pytest.raises(Fault, match=told):
                stage.ask(leader, COUNT)
        with pytest.raises(Fault, match="did not show the certificate"):
            joint = stage.gateways["north"].policy.sources["shared"].joint
            stage.run(links.Link.to(joint.parties["west"], credentials_of(joint), 30))
        assert not any(stage.seen.values())


def test_certificates_of_an_authority_serve_but_its_others_do_not(tmp_path, policies_in):
    authority = trustme.CA()
    for name, kind in (
        ("north", trustme.KeyType.RSA),
        ("south", trustme.KeyType.ECDSA),
        ("stranger", trustme.KeyType.ECDSA),
    ):
        issued = authority.issue_cert(f"{name}.example.org", key_type=kind)
        (tmp_path / f"{name}.key").touch(0o600)
        issued.private_key_pem.write_to_path(tmp_path / f"{name}.key")
        (tmp_path / f"{name}.pem").write_bytes(issued.cert_chain_pems[0].bytes() + authority.cert_pem.bytes())

    async def heard(address, name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if name:
            context.load_cert_chain(tmp_path / f"{name}.pem", tmp_path / f"{name}.key")
        with contextlib.suppress(OSError, EOFError):
            link = links.Link(*await asyncio.open_connection(*address, ssl=context))
            link.send(links.Hello("0", b"", b"", 9, "ana", "statistics", b""))
            try:
                return (await link.receive()).message
            finally:
                await link.close()

    with Stage(tmp_path, policies_in(tmp_path)) as stage:
        assert stage.ask("north", COUNT).value == 1800
        address = stage.gateways["west"].policy.sources["shared"].joint.listen
        assert [stage.run(heard(address, name)) for name in (None, "stranger")] == [None, None]
        assert stage.run(heard(address, "north")).endswith("and party north runs 0")


def test_policies_must_agree_on_where_people_may_be(tmp_path, policies_in):
    policies = policies_in(tmp_path)
    policies["north"]["sources"]["shared"]["joint"]["people"] = "separate"
    with (
        Stage(tmp_path, policies) as stage,
        pytest.raises(Refusal, match="refused: its policy and that of north differ"),
    ):
        stage.ask("north", COUNT)
