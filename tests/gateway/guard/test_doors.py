import pytest

from louver.errors import Refusal, Throttled
from louver.guard import Guard
from louver.guard.doors import FREE_FAILURES

POLICY = """
    guard: {allow: [10.0.0.0/8, "2001:db8::/32"], deny: [10.6.6.6], trusted_proxies: [10.0.0.1, 192.0.2.0/24]}
    roles: {support: {}}
    users:
      ana: {roles: [support], api_key: a-key-that-nobody-will-ever-guess}
      bo: {roles: [support], api_key: short-key-of-bo-1}
"""


@pytest.fixture
def guard(policy_of, state, clock):
    policy = policy_of(POLICY)
    return Guard(state, lambda: policy)


@pytest.mark.parametrize(
    ("peer", "forwarded", "client"),
    [
        ("10.1.1.1", [], "10.1.1.1"),
        ("::ffff:10.1.1.1", [], "10.1.1.1"),
        ("10.1.1.1", ["10.2.2.2"], "10.1.1.1"),
        ("10.0.0.1", [], "10.0.0.1"),
        ("10.0.0.1", ["10.9.9.9, 10.2.2.2:4711"], "10.2.2.2"),
        ("10.0.0.1", ["nonsense, 10.2.2.2", "192.0.2.9"], "10.2.2.2"),
        ("192.0.2.1", ["[2001:db8::7]:80"], "2001:db8::7"),
        ("10.6.6.6", ["10.2.2.2"], None),
        ("::ffff:10.6.6.6", [], None),
        ("10.0.0.1", ["10.2.2.2, 10.6.6.6"], None),
        ("10.0.0.1", ["unknown"], None),
        ("198.51.100.1", ["10.2.2.2"], None),
    ],
)
def test_whose_address_it_is_and_whether_it_may_connect(guard, peer, forwarded, client):
    if client:
        assert guard.doors.address(peer, forwarded) == client
    else:
        with pytest.raises(Refusal, match="address"):
            guard.doors.address(peer, forwarded)


def test_failures_back_off_ever_longer_in_every_process_and_are_then_forgotten(guard, clock, state, run):
    for _ in range(FREE_FAILURES):
        guard.doors.failed("10.5.5.5")
    for wait in 1, 2, 4:
        for process in guard, Guard(state, guard.policy):
            with pytest.raises(Throttled) as raised:
                process.doors.failed("10.5.5.5")
            assert raised.value.retry_after == wait
            run(guard.settle())
        clock.now += wait
        guard.doors.failed("10.5.5.5")
    clock.now += 3600
    for _ in range(FREE_FAILURES):
        guard.doors.failed("10.5.5.5")


def test_a_stranger_locks_nobody_out_and_learns_nothing_by_guessing_on(guard):
    guard.doors.passed("10.4.4.4", "bo")
    for _ in range(FREE_FAILURES):
        guard.doors.failed("10.4.4.4")
        guard.doors.failed("10.5.5.5")
    for address, user in ("10.5.5.5", "ana"), ("10.4.4.4", "bo"), ("10.3.3.3", "bo"):
        guard.doors.passed(address, user)
    with pytest.raises(Throttled):
        guard.doors.passed("10.5.5.5", "bo")
