from types import SimpleNamespace

import pytest

from louver.errors import Throttled
from louver.guard import Guard
from louver.identity import Caller

POLICY = """
    limits: {requests: 3/minute, rows: 100/hour, bytes: 1kB/hour}
    roles:
      support: {}
      analyst: {}
      watched: {guard: observe}
      free: {limits: {requests: none, rows: none, bytes: none}}
"""


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr("louver.guard.monotonic", lambda: clock.now)
    return clock


@pytest.fixture
def guard():
    return Guard()


@pytest.fixture
def meter(policy_of, guard, clock):
    roles = policy_of(POLICY).roles
    return lambda role="support", user="ana": guard.meter(Caller(user, roles[role], {}))


def admitted(meter):
    for count in range(1000):
        try:
            meter.admit()
        except Throttled:
            return count
    return None


def test_requests_come_back_evenly_and_never_pile_up(meter, clock):
    assert admitted(meter()) == 3
    with pytest.raises(
        Throttled, match="limit of 3 requests per minute for ana; try again in 20 s"
    ) as raised:
        meter().admit()
    clock.now += raised.value.retry_after
    assert admitted(meter()) == 1
    clock.now += 10_000
    assert admitted(meter()) == 3


def test_an_allowance_follows_the_user_across_roles(meter):
    assert [admitted(meter()), admitted(meter("analyst")), admitted(meter(user="bo"))] == [3, 0, 3]


def test_rows_that_would_pass_a_limit_are_refused_whole_and_not_counted(meter):
    meter().count(60, 600)
    with pytest.raises(Throttled, match="100 rows per hour"):
        meter().count(41, 1)
    with pytest.raises(Throttled, match="1,000 bytes per hour"):
        meter().count(40, 401)
    meter().count(40, 400)


def test_a_result_that_can_never_pass_says_so(meter):
    with pytest.raises(Throttled, match="larger than the limit of 100 rows per hour for ana; ask for less"):
        meter().count(101, 1)


def test_an_observed_role_is_counted_but_never_throttled(meter, guard):
    assert admitted(meter("watched")) is None
    meter("watched").count(10**6, 1)
    assert guard.excesses == {("watched", "requests"): 997, ("watched", "rows"): 1}


def test_no_limit(meter, guard):
    meter("free").count(10**12, 10**15)
    assert (admitted(meter("free")), guard.excesses) == (None, {})
