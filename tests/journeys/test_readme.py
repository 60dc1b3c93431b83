"""The README's three uses, each in an empty folder and as it is written."""

import json
import re

import pytest

from testbed.manual import ROOT, Terminal, blocks, scripts
from testbed.upstream import Upstream

SHOP = """
CREATE TABLE customers AS SELECT n AS id, 'Ann Lee' AS name, 'c' || n || '@example.org' AS email,
    (ARRAY['DE', 'FR'])[1 + n % 2] AS country FROM generate_series(1, 4000) n;
ALTER TABLE customers ADD PRIMARY KEY (id);
"""
BY_HAND, MODEL, ORGANISATION, STORES = blocks(ROOT / "README.md", "yaml")
_, DRAFTING, QUERYING, FRONTING, ENFORCING = scripts(ROOT / "README.md")


@pytest.fixture(scope="module")
def shop(postgres):
    return postgres.database(SHOP, name="readme")


@pytest.fixture
def terminal(shop, tmp_path):
    places = "HOST", "db.example.org"
    with Terminal(tmp_path, {f"postgresql://reader:PASSWORD@{at}/shop": shop for at in places}) as terminal:
        yield terminal


@pytest.mark.parametrize("script", [DRAFTING, *scripts("drafting")], ids=["README", "drafting"])
def test_a_drafted_policy_is_served_to_psql(terminal, script):
    init, serve, psql = script
    printed = terminal.run(init, serve).strip()
    assert re.sub(r"lvr1_\w+", "KEY", printed).replace("/readme", "/shop") == psql.partition("#")[0].strip()
    rows = terminal.run(f"{printed} -c 'TABLE customers LIMIT 3'")
    assert "XXXX" in rows and "example.org" not in rows


def test_a_policy_written_by_hand_gives_masked_rows_and_noisy_counts(terminal):
    terminal.save(BY_HAND)
    printed = terminal.run(*QUERYING)
    assert re.search(r"XXXX +\S+@\S+ +DE", printed)
    assert re.search(r"FR +[\d,]+ ± ", printed)
    assert "example.org" not in printed


def test_a_model_gets_a_placeholder_and_the_app_the_name(terminal):
    *setting_up, call = FRONTING
    with Upstream() as upstream:
        terminal.names["https://api.openai.com/v1"] = upstream.url
        terminal.save(MODEL)
        terminal.names["Bearer KEY"] = f"Bearer {terminal.run(*setting_up).split()[-1]}"
        reply = json.loads(terminal.run(call))
    assert re.fullmatch(r"Write to \[NAME_\d{8}\]", upstream.received[0].body["messages"][0]["content"])
    assert reply["choices"][0]["message"]["content"] == "Write to Greta Lindqvist"


def test_two_stores_are_held_to_one_file_of_rules(terminal, tmp_path):
    (tmp_path / "exports").mkdir()
    (tmp_path / "exports" / "contacts.csv").write_text("id,email\n7,c1@example.org\n8,c2@example.org\n")
    terminal.save(ORGANISATION, name="org.yaml")
    terminal.save(STORES)
    *scanning, diff, in_shop, in_crm = ENFORCING
    terminal.run(*scanning)
    assert re.search(r"now token.* crm.contacts.email, shop.customers.email", terminal.run(diff, status=1))
    shops, crms = (set(re.findall(r"\S+@\S+", terminal.run(line))) for line in (in_shop, in_crm))
    assert len(crms) == 2 and crms < shops and "c1@example.org" not in crms
    terminal.save((tmp_path / "louver.yaml").read_text(), "roles: {analyst: {sees: {email: clear}}}")
    terminal.run("louver check", status=1)
