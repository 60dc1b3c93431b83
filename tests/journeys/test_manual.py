"""The manual's examples: those for a gateway on a shop are run, and all others at least parse."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import click
import openai
import pandas
import psycopg
import pytest
import sqlalchemy
import yaml
from jsonschema import Draft7Validator

from louver.cli import main
from louver_policies.schema import policy_schema
from testbed.gateway import Served, environment
from testbed.postgres import program
from testbed.upstream import Upstream

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SHOP = """
CREATE TABLE customers AS SELECT n AS id, 'Ann Lee' || chr(97 + n % 26) AS name, 'c' || n || '@example.org' AS email,
    (ARRAY['DE', 'FR'])[1 + n % 2] AS country FROM generate_series(1, 4000) n;
ALTER TABLE customers ADD PRIMARY KEY (id);
CREATE TABLE orders AS SELECT id, id AS customer_id, email, 10 + id % 90 AS total FROM customers;
CREATE TABLE loans AS SELECT id, 20 + id % 50 AS age, id * 7919 % 90000 AS income, country AS job,
    CASE WHEN id % 50 > 24 THEN 'paid' ELSE 'lost' END AS outcome FROM customers;
"""


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    return [text for language, text in found if language in languages]


def shell(script, folder, **variables):
    path = f"{program('psql').parent}{os.pathsep}{os.environ['PATH']}"
    env = environment({"PATH": path, "no_proxy": "127.0.0.1", **variables})
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=env, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_policies_and_programs_parse(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        text = (page.parent / target if target else page).read_text()
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)]
    for text in blocks(page, "", "sh", "console"):
        for line in re.findall(r"^(?:\$ )?(?:\w+=\S+ )*louver (.*)", text.replace("\\\n", " "), re.MULTILINE):
            words, command = shlex.split(line, comments=True), main
            while isinstance(command, click.Group) and words and not words[0].startswith("-"):
                command = command.get_command(click.Context(command, resilient_parsing=True), words.pop(0))
                assert command, line
            command.make_parser(click.Context(command, **command.context_settings)).parse_args(words)
    validator = Draft7Validator(policy_schema())
    for text in blocks(page, "yaml"):
        policy = json.loads(json.dumps(yaml.safe_load(text.replace(": ...", ": {}")), default=str))
        # Some examples show only a part of a section, and may leave out what it requires.
        if policy.keys() <= policy_schema()["properties"].keys():
            assert [e.message for e in validator.iter_errors(policy) if e.validator != "required"] == []
    for text in blocks(page, "python"):
        compile(text, page.name, "exec")


@pytest.fixture(scope="module")
def shop(postgres, tmp_path_factory):
    """The README's policy, once its commands have run, and with what the other pages need."""
    folder, variables = (
        tmp_path_factory.mktemp("manual"),
        {"SHOP_URL": postgres.database(SHOP), "OPENAI_KEY": "k"},
    )
    by_hand, model = blocks("README.md", "yaml")
    (folder / "louver.yaml").write_text(by_hand)
    *printed, key = shell(blocks("README.md", "")[2], folder, **variables).splitlines()
    with Upstream() as upstream:
        policy = yaml.safe_load(by_hand) | yaml.safe_load(
            model.replace("https://api.openai.com/v1", upstream.url)
        )
        orders = dict.fromkeys(("id", "customer_id", "total"), "public") | {"email": "email"}
        policy["sources"]["shop"]["tables"] |= {
            "orders": {"person": "customer_id", "columns": orders},
            "loans": {
                "person": "id",
                "columns": dict.fromkeys(("age", "income", "job", "outcome"), "public"),
            },
        }
        policy["roles"]["support"] |= {"models": ["assistant"], "reveals": ["email"], "looks_up": ["email"]}
        policy["roles"]["support"]["rows"]["shop.loans"] = "all"
        policy["users"]["ana"] |= {"roles": ["support", "researcher"], "administrator": True}
        (folder / "louver.yaml").write_text(yaml.safe_dump(policy))
        with Served(folder / "louver.yaml", env=variables) as gateway:
            gateway.folder, gateway.key, gateway.variables = (
                folder,
                key,
                variables | {"KEY": key, "PGPASSWORD": key},
            )
            gateway.printed, gateway.upstream = "\n".join(printed), upstream
            yield gateway


def examples(shop, page, *languages):
    texts = blocks(f"docs/{page}.md", *languages)
    return [text.replace("http://127.0.0.1:8400", shop.url).replace("6543", str(shop.port)) for text in texts]


def test_the_readmes_commands_give_masked_rows_and_noisy_counts(shop):
    assert re.search(r"XXXX +\S+@\S+ +DE", shop.printed)
    assert re.search(r"FR +[\d,]+ ± ", shop.printed)
    assert "example.org" not in shop.printed


def test_the_readmes_scan_and_diff(shop, tmp_path):
    (tmp_path / "louver.yaml").write_text(blocks("README.md", "yaml")[0])
    script = f"cp louver.yaml old.yaml\n{blocks('README.md', '')[3].rstrip()}\n".replace(
        "louver diff", "! louver diff"
    )
    assert "orders" in shell(script, tmp_path, **shop.variables)


@pytest.mark.parametrize(
    ("page", "printed"), [("http", '"rows":[[2,'), ("console", "customers"), ("clients", "")]
)
def test_the_shell_examples(shop, page, printed):
    [script] = examples(shop, page, "sh")
    assert printed in shell(f"exec </dev/null\n{script}", shop.folder, **shop.variables)


@pytest.mark.parametrize(("page", "role"), [("masks", "support"), ("statistics", "researcher")])
def test_the_sql_examples(shop, page, role):
    with psycopg.connect(shop.dsn("ana", shop.key, "shop"), autocommit=True) as connection:
        connection.execute(f"SET ROLE {role}")
        for statement in "".join(examples(shop, page, "sql")).split(";\n")[:-1]:
            assert connection.execute(statement).description


def test_the_python_examples(shop, monkeypatch):
    monkeypatch.chdir(shop.folder)
    for page in "clients", "http", "models":
        [text], names = examples(shop, page, "python"), {"key": shop.key, "ana_key": shop.key}
        exec(text, names | {"openai": openai, "pandas": pandas, "sqlalchemy": sqlalchemy}, names)
        assert page == "models" or set(names["frame"]["id"]) >= {2}
    assert "[NAME_" in str(shop.upstream.received[-1].body)


def test_the_training_examples(shop, monkeypatch):
    monkeypatch.chdir(shop.folder)
    (shop.folder / "applicants.csv").write_text("age,income,job\n22,30000,DE\n68,30000,DE\n")
    [script] = examples(shop, "training", "sh")
    assert "lost\npaid\n" in shell(script.replace("--user ana", "--user ben"), shop.folder, **shop.variables)
    names = {"frame": pandas.read_csv("applicants.csv")}
    exec(examples(shop, "training", "python")[0], names)
    assert names["chances"].shape == (2, 2)
