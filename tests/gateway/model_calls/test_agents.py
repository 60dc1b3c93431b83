"""What only a gateway with the data can do: know its customers' values, and serve an agent."""

import asyncio
import json
import re
import time

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from louver.detection.known import Gathering
from louver.detection.spans import merged
from testbed.embedded import Embedded
from testbed.gateway import write_policy

CUSTOMERS = """\
id,name,account,email,card,country,born
1,quick zephyr,K-77-blue,q@example.org,4111111111111111,DE,1980-05-06
2,Will,K-78-red,w@example.org,5555555555554444,DE,1981-05-06
3,lazy anvil,K-79-green,l@example.org,4012888888881881,FR,1982-05-06
4,Zoë Acme,7788123,z@example.org,378282246310005,DE,1983-05-06
"""
POLICY = """\
sources:
  shop:
    url: shop
    tables:
      customers:
        person: id
        columns: {id: public, name: name, account: account, email: email, card: card, country: public, born: born}
tags:
  name: {default: redact}
  account: {default: redact}
  email: {default: token}
  card: {default: redact}
  born: {default: blank}
detection: {ner: none}
models:
  chat: {api: openai, url: env:URL, allow: [Zoe Acme]}
  strict: {api: openai, url: env:URL, prompts: {card: refuse, account: redact}}
roles:
  support:
    reads: [shop.*]
    sees: {name: clear, account: clear, card: clear, born: clear}
    rows: {shop.customers: "country = :country"}
    models: [chat]
  careful: {reads: [shop.*], sees: {account: clear, card: clear}, models: [chat, strict]}
  masked: {reads: [shop.*], models: [chat]}
  researcher: {statistics: {of: [shop.*], budget: research}, sees: {name: clear}, models: [chat]}
budgets:
  research: {epsilon: 1, queries: 10}
users:
  ana: {roles: [support], attributes: {country: DE}, api_key: key-ana}
  bo: {roles: [support], attributes: {country: FR}, api_key: key-bo}
  cy: {roles: [masked, careful], api_key: key-cy}
  di: {roles: [researcher], api_key: key-di}
  ed: {roles: [support], api_key: key-ed}
"""
TEXT = "QUICK  Zéphyr and lazy anvil asked; Will will pay k-77-blue for Zoë Acme"


def write_shop(folder):
    (folder / "shop").mkdir()
    (folder / "shop" / "customers.csv").write_text(CUSTOMERS)


@pytest.fixture(scope="module")
def shop(recording, tmp_path_factory, front_of):
    write_shop(folder := tmp_path_factory.mktemp("agents"))
    with front_of(write_policy(folder, POLICY), env={"URL": recording.url}) as front:
        yield front


def kinds(text):
    """`text` with each placeholder replaced by its kind."""
    return re.sub(r"\[?([A-Z_]+)_\d+\]?", r"\1", text)


def sent(shop, upstream, user):
    assert shop.say(TEXT, user=user).choices[0].message.content == TEXT
    return upstream.received[-1].body["messages"][0]["content"]


def test_values_that_the_user_sees_in_clear_never_go_upstream(shop, upstream):
    assert (
        kinds(sent(shop, upstream, "ana")) == "NAME and lazy anvil asked; NAME will pay ACCOUNT for Zoë Acme"
    )
    assert "anvil" not in sent(shop, upstream, "bo")
    assert "zephyr" not in (shop.audit() + shop.log()).lower()


@pytest.mark.parametrize("user", ["cy", "di", "ed"])
def test_nobody_else_can_tell_who_is_a_customer(shop, upstream, user):
    assert sent(shop, upstream, user) == TEXT


def test_a_new_customer_becomes_known_and_a_store_that_is_down_refuses(tmp_path, monkeypatch):
    monkeypatch.setenv("URL", "http://127.0.0.1:1/v1")
    monkeypatch.setattr("louver.pipeline.models.known_values.FRESH_SECONDS", 0)
    monkeypatch.setattr("louver.pipeline.models.known_values._REST", 0)
    embedded = Embedded(tmp_path, POLICY)
    gateway = embedded.gateway

    async def covered():
        shield = await gateway.models.shield_for_all(gateway.identity.caller("ana"))
        await asyncio.sleep(0.05)
        return (await shield.cover(["ask sleepy walrus"]))[0]

    with pytest.raises(Exception, match="source shop is not available"):
        embedded.runner.run(covered())
    write_shop(tmp_path)
    assert embedded.runner.run(covered()) == "ask sleepy walrus"
    (tmp_path / "shop" / "customers.csv").write_text(
        CUSTOMERS + "5,Sleepy Walrus,K,s@x.org,1,DE,1984-05-06\n"
    )
    deadline = time.monotonic() + 60
    while "walrus" in embedded.runner.run(covered()):
        assert time.monotonic() < deadline
    embedded.close()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Refund Quick Zephyr (quick@x.org) on card 4111 1111 1111 1111", "Refund NAME (EMAIL) on card CARD"),
        ('"Quick Zephyr" <quick.z@x.org>', '"NAME" <EMAIL>'),
        ("Mr Zephyr (quick@x.org)", "Mr NAME (EMAIL)"),
        ("Quick Zephyr, Quick Zephyr Quick Zephyr\nquick@x.org", "NAME, NAME NAME\nEMAIL"),
        ("a@x.zephyr; Quick Zephyr", "EMAIL; NAME"),
        (r'{"to": "Quick Zephyr\n\"quick@x.org\""}', r'{"to": "NAME\n\"EMAIL\""}'),
        ("Zephyr, Quick and quick.zephyr@x.org", "NAME and EMAIL"),
    ],
)
def test_neighbouring_values_get_a_placeholder_each(shop, upstream, text, expected):
    assert shop.say(text, user="ana").choices[0].message.content == text
    assert kinds(upstream.received[-1].body["messages"][0]["content"]) == expected


def test_the_strictest_of_a_values_tags_decides(tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "cases.csv").write_text("a,b,c\nqwzzk,vrrnk,vrrnk\nxqzt,brrnt,zzyrk\n")
    embedded = Embedded(
        tmp_path,
        """
        sources: {shop: {url: shop, tables: {cases: {columns: {a: [code, health], b: code, c: secret}}}}}
        tags: {code: {default: clear}, health: {default: clear}, secret: {default: clear}}
        detection: {ner: none}
        models: {chat: {api: openai, url: "http://127.0.0.1:1", prompts: {code: clear, secret: redact}}}
        roles: {support: {reads: [shop.*], models: [chat]}}
        users: {ana: {roles: [support]}, app: {acts_for: [support]}}
        """,
    )

    async def covered(user):
        shield = await embedded.gateway.models.shield_for_all(embedded.gateway.identity.caller(user))
        return kinds((await shield.cover(["qwzzk; vrrnk; brrnt"]))[0])

    assert embedded.runner.run(covered("ana")) == "HEALTH; REDACTED_SECRET; brrnt"
    assert embedded.runner.run(covered("app")) == "qwzzk; vrrnk; brrnt"
    embedded.close()


def test_only_whole_and_telling_values_are_found():
    gathering = Gathering()
    gathering.add(["name"], ["Ann Lee", "Ann Lee-Park", "X", "42", "東京太郎", "IN", "no", "user"])
    text = "😀 ann lee-park, Joann Lee, Ann Leeds, X in 42 IN 東京太郎さん ANN\nLEE, no user"
    assert [text[start:end] for start, end, _ in merged(gathering.done().find_many([text])[0])] == [
        "ann lee-park", "IN", "東京太郎", "ANN\nLEE",
    ]  # fmt: skip


@pytest.mark.parametrize(
    "written",
    [
        "xqzt_vrrnk", "Xqzt+Vrrnk", "Xqzt%20Vrrnk", "Xqzt** **Vrrnk", "xqzt\u200bvrrnk", "Vrrnk, Xqzt",
        "mary jo qwzzk jr", "Mary-Jo Qwzzk Jr.", "zx 99 4411", "ZX994411", "415.555.0132", "A-1",
    ],
)  # fmt: skip
def test_a_value_is_found_whatever_signs_part_its_words(written):
    gathering = Gathering()
    gathering.add(
        ["name"], ["Xqzt Vrrnk", "Mary-Jo Qwzzk Jr.", "ZX-99-4411", "(415) 555-0132", "A-1", "Al Ex"]
    )
    text = f"a 1, alex or al. Ex: see {written} now"
    assert [text[start:end] for start, end, _ in merged(gathering.done().find_many([text])[0])] == [written]


def test_texts_that_are_searched_together_stay_apart():
    gathering = Gathering()
    gathering.add(["name"], ["Xqzt Vrrnk"])
    found = gathering.done().find_many(["see, xqzt", "vrrnk!", "", "é Xqzt-Vrrnk", "xqzt vrrnk"])
    assert found == [[], [], [], [(2, 12, "name")], [(0, 10, "name")]]


def use(shop, user, *calls, **headers):
    """The official client's tools, and the result of each call."""

    async def talk():
        async with (
            httpx2.AsyncClient(
                headers={"Authorization": f"Bearer key-{user}", **headers}, timeout=60
            ) as http,
            mcp.Client(streamable_http_client(f"{shop.url}/mcp", http_client=http)) as client,
        ):
            return (await client.list_tools()).tools, [await client.call_tool(*call) for call in calls]

    return asyncio.run(talk())


def query(sql):
    return "query", {"sql": sql}


def test_an_agent_lists_describes_and_queries(shop):
    tools, (tables, described, rows) = use(
        shop, "ana", ("list_tables", {}), ("describe", {"table": "customers"}),
        query("select id, name, email, born, json_build_object('c', card::bigint) from customers order by id"),
    )  # fmt: skip
    assert [tool.name for tool in tools] == ["list_tables", "describe", "query", "budget"]
    assert tools[2].input_schema["required"] == ["sql"]
    assert tables.structured_content == {
        "tables": [{"source": "shop", "table": "customers", "access": "rows"}]
    }
    assert {"name": "email", "type": "text", "mask": "token"} in described.structured_content["columns"]
    assert json.loads(rows.content[0].text) == rows.structured_content
    (id, name, token, born, document), *others = rows.structured_content["rows"]
    assert (id, len(others)) == (1, 2)
    assert [kinds(text) for text in (name, born, document["c"])] == ["NAME", "BIRTH_DATE", "CARD"]
    _, (again,) = use(shop, "ana", query(f"select id from customers where email = '{token}'"))
    assert again.structured_content["rows"] == [[1]]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select born as b from customers where id = 1", "BORN"),
        ("select array_agg(born) from customers where id = 1", ["BORN"]),
        ("select split_part(name, ' ', 2) from customers where id = 1", "NAME"),
        ("select (select reverse(name) from customers where id = 1)", "NAME"),
        ("select w from customers, unnest(string_to_array(name, ' ')) w where id = 1", "NAME"),
        ("with c as (select id, left(name, 4) n from customers) select n from c where id = 1 union select null where false", "NAME"),
        ("select case when name like 'q%' then country end from customers where id = 1", "DE"),
        ("select length(name) from customers where id = 1", 12),
    ],
)  # fmt: skip
def test_no_alias_or_function_takes_a_tagged_value_past_the_rules(shop, sql, expected):
    _, (result,) = use(shop, "ana", query(sql))
    assert json.loads(kinds(json.dumps(result.structured_content["rows"][0][0]))) == expected


def test_tokens_stay_tokens_through_with_and_union(shop):
    plain = "select email from customers where id = 1"
    _, results = use(shop, "ana", query(plain), query(f"with c as ({plain}) select * from c union {plain}"))
    assert results[0].structured_content["rows"] == results[1].structured_content["rows"]


def test_a_known_number_is_found_under_the_api_s_own_words_but_settings_are_left(shop, upstream):
    more = {"metadata": {"id": 7788123, "maximum": 7788123}}
    shop.openai("ana").chat.completions.create(
        model="chat", messages=[{"role": "user", "content": "x"}], seed=7788123, extra_body=more
    )
    body = upstream.received[-1].body
    assert kinds(body["metadata"]["id"]) == "ACCOUNT"
    assert (body["metadata"]["maximum"], body["seed"]) == (7788123, 7788123)


def test_errors_are_results_and_pass_the_rules_too(shop):
    calls = query("select name::int from customers where id = 1"), query("delete from customers")
    calls += query("select repeat('x', 1000) from generate_series(1, 1000)"), ("query", {"sequel": "1"})
    _, results = use(shop, "ana", *calls, ("describe", {"table": "staff"}))
    assert all(result.is_error for result in results)
    cast, write, large, misspelt, absent = (result.content[0].text for result in results)
    assert "NAME_" in cast
    assert "zephyr" not in cast
    assert ("25006" in write, "LIMIT" in large, "sequel" in misspelt, "42P01" in absent) == (True,) * 4


def test_the_strictest_of_the_role_s_models_decides(shop):
    calls = query("select account from customers where id = 3"), query("select card from customers")
    _, (account, card) = use(shop, "cy", *calls, **{"Louver-Role": "careful"})
    assert account.structured_content["rows"] == [["REDACTED_ACCOUNT"]]
    assert card.is_error
    assert "4111" not in card.content[0].text


def test_an_agent_s_statistics_spend_its_user_s_budget(shop):
    calls = query("select count(*) from customers"), query("select name from customers"), ("budget", {})
    _, (count, rows, budget) = use(shop, "di", *calls)
    assert count.structured_content["privacy"]["margins"][0][0] > 0
    assert rows.is_error
    assert budget.structured_content["budgets"][0]["queries_left"] == 9


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}', {"Authorization": "Bearer wrong"}, 401),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}', {"Origin": "https://example.org"}, 403),
        (b'{"jsonrpc": "2.0", "method": "notifications/initialized"}', {}, 202),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}', {"Origin": "http://["}, 403),
        (b"[1]", {}, 400),
        (b"{", {}, 400),
    ],
)
def test_what_is_no_request(shop, body, headers, status):
    headers = {"Authorization": "Bearer key-ana", **headers}
    assert httpx2.post(f"{shop.url}/mcp", content=body, headers=headers).status_code == status
