import asyncio

import pytest
from scramp import ScramClient

from louver.errors import BAD_LOGIN, FORBIDDEN, Refusal
from louver.identity import Identity
from louver.identity.scram import PLAIN, PLUS

POLICY = """
    roles: {support: {}, analyst: {}, admin: {}}
    users:
      ana: {roles: [support, analyst], attributes: {country: DE}, api_key: key-of-ana}
      bo: {roles: [analyst]}
      cy: {roles: [analyst], api_key: "pa\u00adss\u2168"}
"""
END_POINT = "tls-server-end-point"


@pytest.fixture
def identity(policy_of, state):
    return Identity(policy_of(POLICY), state)


def log_in(identity, user, key, server=None, client=None):
    """Returns once each side accepts the other. `server` and `client` are their views of the channel."""
    exchange = identity.scram(user, server and (END_POINT, server))
    binding = client and (END_POINT, client)
    peer = ScramClient([PLUS if client else PLAIN], user, key, channel_binding=binding)
    peer.set_server_first(exchange.first(peer.mechanism_name, peer.get_client_first()))
    login, signature = exchange.final(peer.get_client_final())
    peer.set_server_final(signature)
    return login.name


def refusal(call, *arguments):
    with pytest.raises(Refusal) as raised:
        call(*arguments)
    return raised.value.sqlstate, raised.value.message


def test_each_of_a_users_keys_works_at_both_doors(identity, state):
    for key in "key-of-ana", state.api_keys.issue("ana")[1], state.api_keys.issue("ana")[1]:
        assert asyncio.run(identity.login_of_key(key)).name == log_in(identity, "ana", key) == "ana"


def test_a_key_is_prepared_as_clients_prepare_it(identity):
    assert log_in(identity, "cy", "pa\u00adss\u2168") == "cy"


def test_every_bad_login_looks_alike(identity, state):
    record, revoked = state.api_keys.issue("ana")
    assert log_in(identity, "ana", revoked)
    state.api_keys.revoke(record.id)
    of_leaver = state.api_keys.issue("dee")[1]
    for user, key in (
        ("ana", "wrong"),
        ("ana", revoked),
        ("bo", "key-of-ana"),
        ("dee", of_leaver),
        ("eve", "x"),
    ):
        assert refusal(log_in, identity, user, key) == (
            BAD_LOGIN,
            f'password authentication failed for user "{user}"',
        )
    for key in "wrong", "", "\udcff", revoked, of_leaver:
        assert refusal(asyncio.run, identity.login_of_key(key)) == (BAD_LOGIN, "the API key is not valid")


def test_an_unknown_user_has_a_lasting_salt_and_costs_the_same_work(identity, state, monkeypatch):
    derived, derive = [], state.api_keys.verifier
    monkeypatch.setattr(
        state.api_keys, "verifier", lambda user, key: derived.append(user) or derive(user, key)
    )
    salts = [
        identity.scram(u, None).first(PLAIN, "n,,n=,r=a").partition(",")[2] for u in ("eve", "eve", "ana")
    ]
    assert salts[0] == salts[1] != salts[2]
    assert len(salts[0]) == len(salts[2])
    for user in ["ana", "eve"] * 3:
        refusal(log_in, identity, user, "wrong")
    assert derived == ["ana", "eve"]


def test_a_login_is_bound_to_its_channel(identity):
    assert identity.scram("ana", (END_POINT, b"ours")).mechanisms == (PLUS, PLAIN)
    assert log_in(identity, "ana", "key-of-ana", b"ours", b"ours")
    assert log_in(identity, "ana", "key-of-ana", b"ours", None)
    assert "binding check failed" in refusal(log_in, identity, "ana", "key-of-ana", b"ours", b"theirs")[1]
    assert "not offered" in refusal(log_in, identity, "ana", "key-of-ana", None, b"theirs")[1]


@pytest.mark.parametrize(
    ("mechanism", "first"),
    [
        (PLAIN, "y,,n=,r=a"),
        (PLAIN, f"p={END_POINT},,n=,r=a"),
        (PLUS, "n,,n=,r=a"),
        (PLUS, "p=tls-unique,,n=,r=a"),
        (PLAIN, "n,a=bo,n=,r=a"),
        (PLAIN, "n,,m=x,n=,r=a"),
        (PLAIN, "n,,n=,r="),
        (PLAIN, "n,,n=,r=" + "a" * 5000),
        (PLAIN, ""),
    ],
    ids=lambda text: text[:20],
)
def test_a_downgraded_or_malformed_start_is_refused(identity, mechanism, first):
    assert refusal(identity.scram("ana", (END_POINT, b"ours")).first, mechanism, first)[0] == "08P01"


def test_a_proof_works_once_and_only_in_its_own_exchange(identity):
    exchange, other = identity.scram("ana", None), identity.scram("ana", None)
    peer = ScramClient([PLAIN], "ana", "key-of-ana")
    first = peer.get_client_first()
    peer.set_server_first(exchange.first(PLAIN, first))
    final = peer.get_client_final()
    assert exchange.final(final)[1].startswith("v=")
    assert refusal(exchange.final, final)[0] == "08P01"
    for text in final, final[:-4], final + "é", "":
        other.first(PLAIN, first)
        assert refusal(other.final, text)[0] == "08P01"


def test_a_caller_has_one_of_their_own_roles(identity):
    caller = identity.caller("ana", None)
    assert (caller.role.name, caller.attributes) == ("support", {"country": "DE"})
    assert identity.caller("ana", "analyst").role.name == "analyst"
    for role in "admin", "absent", "":
        assert refusal(identity.caller, "ana", role) == (FORBIDDEN, f'permission denied to set role "{role}"')
    assert refusal(identity.caller, "eve", None)[0] == BAD_LOGIN


def test_a_login_with_no_role_is_granted_nothing_even_where_the_policy_has_no_roles(policy_of, state):
    caller = Identity(policy_of("users: {root: {administrator: true}}"), state).caller("root")
    assert (caller.role.name, caller.sources, caller.role.models) == ("none", set(), set())
