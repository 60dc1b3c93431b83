"""Single sign-on, against an OpenID Connect provider."""

import asyncio
import json
import time

import jwt
import psycopg
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from louver.errors import Fault, Refusal
from louver.identity import Identity, claims, provider
from louver_policies.problems import PolicyError
from testbed.sign_on import sign_on

COUNTRIES = "select distinct country from people"
OIDC = """\
oidc:
  issuer: {}
  audience: louver
  roles_claim: realm.groups
  roles: {{support: [helpdesk], researcher: science}}
  attributes: {{country: c}}
  require: {{amr: [mfa, hwk]}}
  administrators: [boss]
"""
GOOD = {"realm": {"groups": ["staff", "helpdesk"]}, "c": "FR", "amr": ["pwd", "mfa"]}


@pytest.fixture(scope="module")
def issuer():
    with sign_on() as running:
        yield running


@pytest.fixture
def live(live, issuer):
    live.policy = OIDC.format(issuer.issuer) + live.policy
    live.use(live.policy)
    return live


def test_a_token_works_at_both_doors_and_keys_still_do(live, issuer):
    token = issuer.token("u-17", **GOOD, email="zoe@example.org")
    assert live.rows(COUNTRIES, token) == [["FR"]]
    for user in "u-17", "zoe@example.org", "oidc":
        assert live.connect(user, token).execute(COUNTRIES).fetchall() == [("FR",)]
    assert [(r["user"], r["role"]) for r in live.records()[-4:]] == [("u-17", "support")] * 4
    with pytest.raises(psycopg.OperationalError, match="not that of user"):
        live.connect("u-18", token)
    assert live.connect("ana", require_auth="scram-sha-256").execute(COUNTRIES).fetchall() == [("DE",)]
    assert token[-30:] not in live.served.log() + json.dumps(live.records())


def test_tokens_that_must_not_pass(live, issuer):
    good = issuer.token("zoe", **GOOD)
    body, header = jwt.decode(good, options={"verify_signature": False}), jwt.get_unverified_header(good)
    own_key = rsa.generate_private_key(65537, 2048)
    for token, status, cause in [
        (issuer.token("zoe", "another-app", **GOOD), 401, "another audience"),
        (issuer.token("zoe", **GOOD | {"amr": ["pwd"]}), 401, "must hold hwk or mfa"),
        (issuer.token("zoe", **GOOD | {"realm": {"groups": ["support", "auditor"]}}), 403, "grants no role"),
        (jwt.encode(body, own_key, "RS256", header), 401, "not signed by"),
        (jwt.encode(body, None, "none"), 401, "must be signed"),
        (jwt.encode(body, "s" * 32, "HS256"), 401, "must be signed"),
        ("ey.b.c", 401, "malformed"),
    ]:
        response = live.post(COUNTRIES, token)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), response.text
        with pytest.raises(psycopg.OperationalError, match=cause):
            live.connect("zoe", token)
    lacking = issuer.token("zoe", realm=GOOD["realm"], amr="hwk")
    assert live.post(COUNTRIES, lacking).status_code == 403


def test_a_name_from_the_provider_takes_nothing_of_a_listed_user_and_dodges_nothing(live, issuer):
    token = issuer.token("ana", **GOOD)
    assert live.rows(COUNTRIES, token) == [["FR"]]
    assert live.post(COUNTRIES, token, Louver_Role="auditor").status_code == 403
    assert live.post(COUNTRIES, issuer.token("app", **GOOD), Louver_User="ana").status_code == 403
    for name, status in ("root", 403), ("boss", 200):
        bearer = {"Authorization": f"Bearer {issuer.token(name, **GOOD)}"}
        assert live.http.get("/console", headers=bearer).status_code == status
    count, science = (
        "select count(*) from people",
        issuer.token("ben", amr="mfa", realm={"groups": "science"}),
    )
    left = live.post(count, "key-of-ben", Louver_Role="researcher").json()["privacy"]["queries_left"]
    assert live.post(count, science).json()["privacy"]["queries_left"] == left - 1
    shown = live.http.get("/v1/budget", headers={"Authorization": f"Bearer {science}"}).json()
    assert shown["budgets"][0]["queries_left"] == left - 1
    live.use(live.policy.replace("ana: {", "ana: {until: 2020-01-01, "))
    assert live.post(COUNTRIES, token).status_code == 401


@pytest.mark.parametrize(
    "edit", [("[helpdesk]", "[others]"), ("[mfa, hwk]", "hwk"), ("ce: louver", "ce: new")]
)
def test_an_open_session_is_judged_by_each_new_policy(live, issuer, edit):
    zoe = live.connect("zoe", issuer.token("zoe", **GOOD))
    live.use(live.policy.replace("key-of-cy", "another"))
    assert zoe.execute(COUNTRIES).fetchall() == [("FR",)]
    live.use(live.policy.replace(*edit))
    with pytest.raises((psycopg.errors.InvalidPassword, psycopg.errors.InsufficientPrivilege)):
        zoe.execute(COUNTRIES)


def test_a_session_ends_with_its_token(live, issuer):
    with sign_on(token_seconds=3) as brief:
        live.use(live.policy.replace(issuer.issuer, brief.issuer))
        token = brief.token("zoe", **GOOD)
        end = jwt.decode(token, options={"verify_signature": False})["exp"]
        with pytest.raises(psycopg.OperationalError, match="token has expired"):
            zoe = live.connect("zoe", token)
            while (began := time.time()) and zoe.execute(COUNTRIES):
                assert began < end
                time.sleep(0.01)
        assert time.time() >= end
        assert live.post(COUNTRIES, token).status_code == 401


def test_keys_rotate_and_outlast_an_outage(policy_of, state, monkeypatch):
    monkeypatch.setattr(provider, "PAUSE_SECONDS", 0)

    def name(token):
        return asyncio.run(identity.login_of_token(token)).name

    with sign_on() as before:
        identity = Identity(policy_of(f"oidc: {{issuer: '{before.issuer}', audience: louver}}"), state)
        old = before.token("zoe")
        assert name(old) == "zoe"
    with sign_on(before.port) as after:
        new = after.token("yan")
        assert name(new) == "yan"
        with pytest.raises(Refusal, match="not signed"):
            name(old)
    monkeypatch.setattr(provider, "FRESH_SECONDS", 0)
    assert name(new) == "yan"
    monkeypatch.setattr(provider, "LASTING_SECONDS", 0)
    with pytest.raises(Fault, match="does not answer"):
        name(new)


def test_claims_that_no_provider_should_sign(policy_of, state, monkeypatch):
    key, now, fetched = ec.generate_private_key(ec.SECP256R1()), time.time(), []

    async def document(url):
        fetched.append(url)
        return json.dumps(
            {"keys": [{"kty": "oct"}, jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), True)]}
        )

    monkeypatch.setattr(provider, "_document", document)
    text = "oidc: {issuer: 'https://id.test', audience: a, jwks_uri: 'https://id.test/k', user_claim: email}"
    identity = Identity(policy_of(text), state)
    good = {
        "iss": "https://id.test",
        "aud": ["b", "a"],
        "exp": now + 600,
        "email": "Zoe@X.org",
        "email_verified": True,
    }

    def name(**changes):
        body = {claim: value for claim, value in (good | changes).items() if value is not None}
        return asyncio.run(identity.login_of_token(jwt.encode(body, key, "ES256"))).name

    assert name() == name(iat=now + 5) == "zoe@x.org"
    for changes in [
        {"exp": None}, {"exp": now - 1}, {"exp": "never"}, {"exp": float("nan")}, {"exp": 10**400},
        {"nbf": now + 600}, {"iss": "https://other.test"}, {"aud": None}, {"email": ""}, {"email": "a\nb"},
        {"email_verified": False}, {"email_verified": None}, {"pad": "x" * 40_000},
    ]:  # fmt: skip
        with pytest.raises(Refusal) as raised:
            name(**changes)
        assert raised.value.sqlstate == "28P01"
    assert fetched == ["https://id.test/k"]


def test_attributes_are_text_or_lists_of_it(policy_of):
    oidc = policy_of("oidc: {issuer: 'https://id.test', audience: a, attributes: [a, b, c, d, e]}").oidc
    given = {"a": 7, "b": ["x", 2], "c": {"x": 1}, "d": ["x", None], "e": []}
    assert claims.attributes_in(given, oidc) == {"a": "7", "b": ("x", "2"), "e": ()}


@pytest.mark.parametrize(
    ("oidc", "cause"),
    [
        ("issuer: 'http://id.test', audience: a", "must start with https://"),
        ("issuer: 'https://id.test'", 'missing key "audience"'),
        ("issuer: 'https://id.test', audience: a, roles: {suport: x}", 'did you mean "support"'),
        ("issuer: 'https://id.test', audience: a, require: {amr: []}", "found nothing"),
        ("issuer: 'https://id.test', audience: a, attributes: [user]", ":user is always"),
    ],
)
def test_a_wrong_section_fails_with_its_line(policy_of, oidc, cause):
    with pytest.raises(PolicyError, match=f"yaml:2: .*{cause}"):
        policy_of(f"roles: {{support: {{}}}}\noidc: {{{oidc}}}")
