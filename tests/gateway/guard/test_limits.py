import asyncio
from threading import get_ident
from types import SimpleNamespace

import pytest

from louver.errors import STATE_FAILED, Fault, Throttled
from louver.guard import Guard
from louver_policies.problems import PolicyError

POLICY = """
    limits: {requests: 3/minute, rows: 100/hour, bytes: 1kB/hour}
    roles:
      support: {}
      analyst: {}
      busy: {limits: {requests: 1000/minute}}
      watched: {guard: observe}
      free: {limits: {requests: none, rows: none, bytes: none}}
      team: {limits: {per_role: {requests: 5/minute}}}
      kiosk: {limits: {per_address: {requests: 4/minute}}}
      single: {limits: {concurrent_queries: 2, query_time: 10s/minute}}
"""


@pytest.fixture
def guards(policy_of, state, clock):
    """Two processes' guards."""
    policy = policy_of(POLICY)
    return [Guard(state, lambda: policy) for _ in range(2)]


@pytest.fixture
def meter(guards):
    roles = guards[0].policy().roles

    def meter(role="support", user="ana", address=None, process=0):
        return guards[process].meter(SimpleNamespace(user=user, role=roles[role]), address)

    return meter


def admitted(meter, most=2000):
    async def requests():
        for count in range(most):
            try:
                await meter.admitted()
            except Throttled:
                return count
        return None

    return asyncio.run(requests())


def test_requests_come_back_evenly_and_never_pile_up(meter, clock, run):
    assert admitted(meter()) == 3
    with pytest.raises(Throttled, match="3 requests per minute for ana; try again in 20 s") as raised:
        run(meter().admitted())
    clock.now += raised.value.retry_after
    assert admitted(meter()) == 1
    clock.now += 10_000
    assert admitted(meter()) == 3


def test_a_limit_follows_the_user_across_roles_processes_and_changes_of_its_number(meter):
    counts = meter(), meter("analyst"), meter(process=1), meter(user="bo"), meter("busy")
    assert [*map(admitted, counts)] == [3, 0, 0, 3, 997]


def test_processes_lease_in_blocks_and_give_back_what_they_did_not_use(
    meter, guards, run, state, monkeypatch
):
    claims, claim = [], state.allowances.claim
    monkeypatch.setattr(state.allowances, "claim", lambda *args: claims.append(args) or claim(*args))
    assert admitted(meter("busy"), 95) is None
    assert len(claims) == 9
    assert admitted(meter("busy", process=1)) == 901
    run(guards[0].settle())
    assert admitted(Guard(state, guards[0].policy).meter(meter("busy"))) == 4


def test_a_role_and_an_address_have_limits_of_their_own(meter):
    assert [admitted(meter("team", user)) for user in "abc"] == [3, 2, 0]
    places = ["10.0.0.1", "10.0.0.1", "10.0.0.2", "2001:db8::1", "2001:db8::2"]
    assert [admitted(meter("kiosk", *each)) for each in zip("defgh", places, strict=True)] == [3, 1, 3, 3, 1]


def test_rows_that_would_pass_a_limit_are_refused_whole_and_not_counted(meter, run):
    run(meter().counted(60, 600))
    with pytest.raises(Throttled, match="100 rows per hour"):
        run(meter().counted(41, 1))
    with pytest.raises(Throttled, match="1,000 bytes per hour"):
        run(meter().counted(40, 401))
    run(meter().counted(40, 400))
    with pytest.raises(Throttled, match="larger than the limit of 100 rows per hour for ana; ask for less"):
        run(meter().counted(101, 1))


def test_queries_at_once_are_limited_across_processes_and_a_dead_one_loses_its_places(meter, run, clock):
    one, other = meter("single"), meter("single", process=1)
    run(one.begin())
    run(other.begin())
    with pytest.raises(Throttled, match="2 queries at once"):
        run(other.begin())

    async def end():
        one.end(0.001)

    asyncio.run(end())
    run(other.begin())
    with pytest.raises(Throttled):
        run(one.entered("concurrent_queries", "queries"))
    clock.now += 60
    run(one.entered("concurrent_queries", "queries"))


def test_the_event_loop_never_writes_to_the_state(meter, guards, run, state, monkeypatch):
    threads, counting = set(), state.database.counting
    monkeypatch.setattr(state.database, "counting", lambda: threads.add(get_ident()) or counting())

    async def work():
        await meter("single").admitted()
        await meter("single").begin()
        meter("single").end(0.001)
        guards[0].doors.failed("10.0.0.1")
        await guards[0].close()

    run(work())
    assert threads
    assert get_ident() not in threads


def test_time_that_was_used_holds_up_later_queries(meter, run, clock):
    run(meter("single").begin())
    meter("single").end(20)
    with pytest.raises(Throttled, match="10,000 ms of query time per minute") as raised:
        run(meter("single").begin())
    assert raised.value.retry_after == pytest.approx(60, abs=0.1)
    clock.now += raised.value.retry_after
    run(meter("single").begin())


def test_an_observed_role_is_counted_but_never_throttled(meter, guards, run):
    assert admitted(meter("watched")) is None
    run(meter("watched").counted(10**6, 1))
    assert guards[0].excesses == {("watched", "requests"): 1997, ("watched", "rows"): 1}


def test_no_limit(meter, guards, run):
    run(meter("free").counted(10**12, 10**15))
    assert (admitted(meter("free")), guards[0].excesses) == (None, {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("limits: {query_time: 10s}", "such as 10m/hour"),
        ("limits: {query_time: soon/hour}", "such as 10m/hour"),
        ("limits: {query_time: 10s/often}", "such as 10m/hour"),
        ("limits: {per_role: {timeout: 1s}}", 'unknown key "timeout"'),
        ("guard: {deny: [10.0.0.1/8]}", "not an address or a network"),
        ("guard: {webhook: example.org}", "must begin with https://"),
    ],
)
def test_a_mistaken_setting_is_named(policy_of, text, message):
    with pytest.raises(PolicyError, match=message):
        policy_of(text)


def test_an_alarm_is_not_lost_when_the_job_before_it_fails(guards, meter, run):
    def failing():
        raise Fault(STATE_FAILED, "the state cannot be used")

    guards[0].soon(failing)
    meter().report("decoy", "read a decoy row", least="slow")
    with pytest.raises(Fault):
        run(guards[0].settle())
    run(guards[0].settle())
    assert guards[0].holds["user ana"].step == "slow"
