import json

import pytest

from louver.errors import Refusal, Throttled
from louver.pipeline.erasing import erase
from louver.pipeline.reveal import RATE, reveal, token_for
from testbed.stores import Table

COLUMNS = {"id": "integer", "email": "text", "account": "bigint", "pin": "text", "country": "text"}
PEOPLE = [(1, "ann@example.org", 77, "9021-7788", "DE"), (2, "bob@example.org", 78, "5555-1234", "FR")]
POLICY = """
version: 1
sources:
  shop:
    url: {url}
    tables:
      people: {{person: id, columns: {{id: public, email: email, account: account, pin: pin, country: public}}}}
tags: {{email: {{default: token}}, account: {{default: token}}, pin: {{default: vault}}}}
roles:
  plain: {{reads: [shop.*]}}
  support:
    reads: [shop.*]
    rows: {{shop.people: "country = 'DE'"}}
    reveals: [email, account, pin]
    looks_up: [email, account, pin]
  mail: {{reads: [shop.*], sees: {{email: redact}}, reveals: [email]}}
users:
  ana: {{roles: [support, plain, mail]}}
  bo: {{roles: [support]}}
"""


@pytest.fixture(scope="module", params=["postgres", "duckdb"])
def shop(request, servers, gateways):
    return gateways(POLICY.format(url=servers(request.param).load([Table("people", COLUMNS, PEOPLE)])))


def tokens(shop, id):
    return shop.session("ana", "plain").rows(f"select email, account, pin from people where id = {id}")[0]


def revealed(shop, token, reason="ticket 7", tag=None, user="ana", role=None):
    return shop.runner.run(reveal(shop.session(user, role).session, token, reason, tag))


def records(shop):
    """Without the guard's, which it writes in its own time."""
    return [each.event for each in shop.gateway.state.history.records() if each.event["kind"] != "guard"]


def test_a_token_of_any_revealed_tag_turns_back(shop):
    ana, (email, *_) = shop.session("ana"), tokens(shop, 1)
    assert [revealed(shop, token) for token in tokens(shop, 1)] == list(map(str, PEOPLE[0][1:4]))
    assert ana.rows("select louver.reveal($1, 'ticket 7')", email) == [("ann@example.org",)]
    assert revealed(shop, email, role="mail") == "ann@example.org"


def test_a_mistyped_token_or_one_from_a_hidden_row_reveals_nothing(shop):
    assert [revealed(shop, token) for token in (*tokens(shop, 2), "typo@example.org", "", "1")] == [None] * 6
    assert revealed(shop, tokens(shop, 1)[0], tag="account") is None


def test_a_real_value_finds_its_row(shop):
    ana = shop.session("ana")
    for tag, value in ("email", "ann@example.org"), ("account", " 077"), ("pin", "9021-7788"):
        assert ana.rows(f"select id from people where {tag} = louver.token('{tag}', $1)", value) == [("1",)]
    assert ana.rows("select id from people where email = louver.token('email', 'bob@example.org')") == []
    assert ana.outcome("select louver.token('account', 'seventy')").sqlstate == "22P02"


def test_the_role_must_list_the_tag(shop):
    email, account, _ = tokens(shop, 1)
    plain, mail = shop.session("ana", "plain"), shop.session("ana", "mail")
    assert plain.outcome("select louver.reveal($1, 'why')", email).sqlstate == "42501"
    assert mail.outcome("select louver.token('email', 'ann@example.org')").sqlstate == "42501"
    assert revealed(shop, account, role="mail") is None
    with pytest.raises(Refusal, match="`reveals` does not list"):
        revealed(shop, account, tag="account", role="mail")
    assert (records(shop)[-1]["kind"], records(shop)[-1]["error"]) == ("reveal", "42501")


@pytest.mark.parametrize("reason", ["", "  ", "x" * 501, "\ud800"])
def test_a_reason_is_required(shop, reason):
    with pytest.raises(Refusal, match="takes a reason"):
        revealed(shop, tokens(shop, 1)[0], reason)


def test_the_record_has_the_reason_and_no_value(shop):
    email = tokens(shop, 1)[0]
    revealed(shop, email, "ann@example.org asked, ticket 8")
    assert (
        records(shop)[-1].items() >= {"tag": "email", "token": email, "reason": "? asked, ticket 8"}.items()
    )
    revealed(shop, "ann@example.org", "is ann@example.org a token?")
    shop.session("ana").outcome("select louver.token('ann@example.org', 'email')")
    shop.runner.run(token_for(shop.session("ana").session, "email", "ann@example.org"))
    assert "ann@example.org" not in json.dumps(records(shop))


def test_reveals_and_look_ups_share_a_low_limit(shop):
    bo = shop.session("bo").session
    for number in range(RATE.amount):
        shop.runner.run(token_for(bo, "account", str(number)))
    with pytest.raises(Throttled, match="reveals and look-ups"):
        revealed(shop, tokens(shop, 1)[0], user="bo")


def test_an_erased_token_reveals_and_finds_nothing(shop):
    pin = tokens(shop, 1)[2]
    assert erase(shop.gateway.state, "pin", values=["9021-7788"]) == 1
    assert records(shop)[-1]["kind"] == "erase"
    assert revealed(shop, pin) is None
    assert shop.session("ana").rows("select id from people where pin = $1", pin) == []
