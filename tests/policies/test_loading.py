from decimal import Decimal
from pathlib import Path

import pytest

from louver_policies import masks
from louver_policies.loading import load_policy
from louver_policies.model import Limits, Nobody, Person, Rate, Via
from louver_policies.problems import PolicyError

SHOP = """\
version: 1
include: [pack:pci]
sources:
  shop:
    url: env:SHOP_URL
    tables:
      customers:
        person: id
        columns:
          id: public
          name: name
          card: card
          pin: card_pin
          country: {tag: public, values: [DE, NO, 01234, on, 1e3, "null", 12:30]}
      orders:
        person: customer_id
        columns: {id: public, total: {tag: public, between: [0, 5e3]}}
      sales.lines:
        person: {via: order_id, table: orders, key: id}
        columns: {quantity: public}
      products:
        person: none
        columns: {title: public}
      notes:
        columns: {text: name}
tags:
  name: {default: redact}
  email: {default: token}
roles:
  support:
    reads: [shop.customers, shop.orders]
    sees: {name: clear, card: {keep_last: 4}}
    rows: {shop.customers: country = :country}
    reveals: [email]
    limits: {requests: 600/minute}
  researcher:
    statistics: {of: [shop.*], budget: research}
    guard: observe
budgets:
  research: {epsilon: 3, delta: 1e-6, queries: 100, all_users_epsilon: 10}
users:
  ana: {roles: [support, researcher], attributes: {country: NO, zips: [01234]}, api_key: env:ANA_KEY}
"""


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("SHOP_URL", "postgresql://reader:hunter2@127.0.0.1/shop")
    monkeypatch.setenv("ANA_KEY", "key-of-ana")


def edited(old, new):
    assert SHOP.count(old) == 1
    return SHOP.replace(old, new)


def test_a_role_gets_its_tables_under_its_masks(policy_of):
    support = policy_of(SHOP).roles["support"]
    assert list(support.tables["shop"]) == ["customers", "orders"]
    assert {name: column.mask for name, column in support.tables["shop"]["customers"].columns.items()} == {
        "id": masks.CLEAR,
        "name": masks.CLEAR,
        "card": masks.Keep("last", 4),
        "country": masks.CLEAR,
    }
    assert support.limits == Limits(Rate(600, 60), Rate(10**7, 3600), Rate(2 * 10**9, 3600), 60)
    assert (support.reveals, support.enforced, support.statistics) == ({"email"}, True, {})


def test_statistics_see_only_tables_about_their_people_or_nobody(policy_of):
    policy = policy_of(SHOP)
    researcher = policy.roles["researcher"]
    assert {name: table.rule.people for name, table in researcher.statistics["shop"].items()} == {
        "customers": {"person": Person("id")},
        "orders": {"person": Person("customer_id")},
        "sales.lines": {"person": Via("order_id", "orders", "id")},
        "products": Nobody(),
    }
    assert (researcher.tables, researcher.enforced) == ({}, False)
    assert ["shop.notes is left out of statistics" in w.message for w in policy.warnings] == [True, False]


def test_defaults(policy_of):
    policy = policy_of(SHOP)
    budget, shop = policy.budgets["research"], policy.sources["shop"]
    assert (budget.all_users_delta, budget.renews, budget.replay) == (Decimal("1e-5"), "never", 3600)
    assert (shop.connections, shop.finish_rows) == (20, 10_000_000)


def test_yaml_never_guesses_a_type(policy_of):
    policy = policy_of(SHOP)
    tables = policy.sources["shop"].tables
    assert tables["customers"].columns["country"].values == (
        "DE",
        "NO",
        "01234",
        "on",
        "1e3",
        "null",
        "12:30",
    )
    assert tables["orders"].columns["total"].between == ("0", "5000")
    assert policy.users["ana"].attributes == {"country": "NO", "zips": ("01234",)}
    assert policy.budgets["research"].delta == Decimal("0.000001")
    odd = policy_of(edited("{title: public}", "{no: public, null: public, 007: public, 2020-01-01: public}"))
    assert list(odd.sources["shop"].tables["products"].columns) == ["no", "null", "007", "2020-01-01"]


def test_a_pattern_can_name_a_schema(policy_of):
    policy = policy_of(edited("reads: [shop.customers, shop.orders]", "reads: shop.sales.*"))
    assert list(policy.roles["support"].tables["shop"]) == ["sales.lines"]


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ("requests: none, rows: none, bytes: none, timeout: none", Limits(None, None, None, None)),
        (
            "requests: 5/s, rows: 1_000 / 2 days, bytes: 1.5 MiB/hour, timeout: 250ms",
            Limits(Rate(5, 1), Rate(1000, 172800), Rate(1572864, 3600), 0.25),
        ),
    ],
)
def test_a_role_falls_back_on_the_policys_limits(policy_of, limits, expected):
    roles = policy_of(f"{SHOP}limits: {{{limits}}}").roles
    assert roles["researcher"].limits == expected
    assert (roles["support"].limits.requests, roles["support"].limits.rows) == (Rate(600, 60), expected.rows)


def test_a_path_is_relative_to_its_policy(policy_of, tmp_path):
    assert (
        policy_of(edited("env:SHOP_URL", "data/../shop.duckdb")).sources["shop"].url
        == f"{tmp_path}/shop.duckdb"
    )


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("columns: {title", "colums: {title", 23, 'unknown key "colums"; did you mean "columns"?'),
        ("name: name", "name: nmae", 11, 'unknown tag "nmae"; did you mean "name"?'),
        ("name: name", "name:", 11, "a column needs a tag"),
        ("name: name", "'*': name", 11, "no wildcard for columns"),
        ("name: name", "id: name", 11, 'repeated key "id"; it is also on line 10'),
        ("default: redact", "default: redcat", 27, 'did you mean "redact"?'),
        ("{default: redact}", "redact", 27, "did you mean {default: redact}?"),
        ("{default: redact}", "{}", 27, 'missing key "default"'),
        ("email: {default", "public: {default: redact}\n  email: {default", 28, "built in"),
        ("name: clear", "public: redact", 32, '"public" is clear for every role'),
        ("{keep_last: 4}", "{keep_last:4}", 32, 'put a space after "keep_last:"'),
        ("[shop.customers, shop.orders]", "[orders]", 31, 'did you mean "shop.orders"?'),
        ("[shop.customers, shop.orders]", "[shop]", 31, 'did you mean "shop.*"?'),
        ("{shop.customers: country", "{shop.customer: country", 33, 'did you mean "shop.customers"?'),
        ("country = :country", "country in (1, 2)", 33, "put quotes around a filter that holds a comma"),
        ("country = :country", "''", 33, "expected a condition in SQL"),
        ("country = :country", "!active", 33, "YAML"),
        ("{shop.customers: country = :country}", "{'tag:nmae': x}", 33, 'did you mean "name"?'),
        ("{shop.customers: country = :country}", "{'tag:email': x}", 33, "would hold nowhere"),
        ("{shop.customers: country = :country}", "{tag: name}", 33, "with no space in its key"),
        ("reveals: [email]", "extends: support", 34, "circle: support -> support"),
        ("reveals: [email]", "except: [shop.order]", 34, 'did you mean "shop.orders"?'),
        ("reveals: [email]", "assesses: [credit]", 34, 'unknown model "credit"'),
        ("reveals: [email]", "workers: [cloud]", 34, 'unknown worker "cloud"'),
        ("600/minute", "600", 35, "a rate such as 600/minute"),
        ("600/minute", "0/minute", 35, "a rate such as 600/minute"),
        ("requests: 600/minute", "timeout: 60", 35, "with its unit"),
        ("requests: 600/minute", "request: 1/s", 35, 'did you mean "requests"?'),
        ("guard: observe", "guard: off", 38, "expected one of: enforce, observe"),
        ("budget: research", "budget: resaerch", 37, 'did you mean "research"?'),
        ("epsilon: 3,", "epsilon: 0,", 40, "epsilon must be more than 0"),
        ("epsilon: 3,", "epsilon: .inf,", 40, "epsilon must be a number"),
        ("epsilon: 3,", "epsilon: 1e999999999,", 40, "epsilon must be a number"),
        ("delta: 1e-6", "delta: 1", 40, "less than 1"),
        ("queries: 100", "queries: 2.5", 40, "whole number"),
        ("queries: 100", "protects: staff", 37, "which kind of person it protects: person"),
        ("all_users_epsilon: 10", "all_users_delta: 1e-5", 40, "without all_users_epsilon"),
        ("[support, researcher]", "[suport]", 42, 'did you mean "support"?'),
        ("[support, researcher]", "[]", 42, "at least one role"),
        ("country: NO", "user: bo", 42, ":user is always the user's name"),
        ("env:ANA_KEY", "env:UNSET", 42, "environment variable UNSET is not set"),
        ("users:", "users:\n  bo: {roles: support, api_key: key-of-ana}", 43, "the same API key"),
        ("[0, 5e3]", "[0, 5,000]", 17, "between takes the lowest and then the highest"),
        ("[0, 5e3]", "[2021-01-01, 2020-01-01]", 17, "between takes the lowest and then the highest"),
        ("DE, NO", "DE, DE", 14, 'lists "DE" twice'),
        ('"null"', "null", 14, 'quotes around the word "null"'),
        ("person: none", "person:", 22, "expected a column, none"),
        ("table: orders", "table: order", 19, 'did you mean "orders"?'),
        ("table: orders", "table: products", 18, "via products, which does not say whose rows they are"),
        ("table: orders", "table: sales.lines", 18, "circle: sales.lines -> sales.lines"),
        ("pack:pci]", "pack:pci, pack:pic]", 2, 'did you mean "pack:pci"?'),
        ("version: 1", "version: 2", 1, "version 1"),
    ],
)
def test_one_mistake_is_one_problem_at_its_line(problems_of, old, new, line, message):
    [problem] = problems_of(edited(old, new))
    assert problem.startswith(f"louver.yaml:{line}: ")
    assert message in problem


def test_all_problems_come_at_once_in_order(problems_of):
    text = edited("name: name", "name: nmae").replace("guard:", "gaurd:").replace("epsilon: 3", "epsilon: x")
    assert [problem.split(":")[1] for problem in problems_of(text)] == ["11", "38", "40"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("api_key: env:ANA_KEY", "api_key:hunter2"),
        ("api_key: env:ANA_KEY", "api_key: 'hunter2"),
        ("api_key: env:ANA_KEY", "api_key: *hunter2"),
        ("api_key: env:ANA_KEY", "api_key: !hunter2 "),
        ("api_key: env:ANA_KEY", "api_key: [hunter2]"),
        ("url: env:SHOP_URL", "url: host=db password=hunter2"),
        ("url: env:SHOP_URL", "url: reader:hunter2@db/shop"),
    ],
)
def test_no_problem_repeats_a_secret(problems_of, old, new):
    assert "hunter2" not in str(problems_of(edited(old, new)))


def test_a_policy_prints_without_its_secrets(policy_of):
    shown = repr(policy_of(SHOP))
    assert "hunter2" not in shown
    assert "key-of-ana" not in shown


def test_the_version_ignores_secrets_order_and_spelling(policy_of, monkeypatch):
    version = policy_of(SHOP).version
    monkeypatch.setenv("SHOP_URL", "postgresql://reader:other@127.0.0.1/shop")
    monkeypatch.setenv("ANA_KEY", "another")
    head, _, users = SHOP.partition("users:")
    text = f"# A comment\nusers:{users}\n{head}"
    for old, new in [
        ("1e-6", "0.0000010"),
        ("DE, NO", "'NO', DE"),
        ("600/minute", "600 / 60s"),
        ("shop.customers, shop.orders", "shop.orders, shop.customers"),
        ("id: public\n          name: name", "name: [name]\n          id: public"),
    ]:
        text = text.replace(old, new)
    assert policy_of(text).version == version


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("keep_last: 4", "keep_last: 3"),
        ("= :country", "<> :country"),
        ("epsilon: 3", "epsilon: 4"),
        ("country: NO", "country: DE"),
        ("[support, researcher]", "[researcher, support]"),
        ("5e3", "6e3"),
    ],
)
def test_the_version_follows_the_meaning(policy_of, old, new):
    assert policy_of(edited(old, new)).version != policy_of(SHOP).version


def test_included_files_add_up_in_any_order(policy_of, tmp_path):
    (tmp_path / "org").mkdir()
    (tmp_path / "org/a.yaml").write_text("include: [b.yaml, pack:pci]\ntags: {a: {default: hash}}")
    (tmp_path / "org/b.yaml").write_text("include: [a.yaml, ../louver.yaml]\nsources: {b: {url: b.sqlite}}")
    one = policy_of("include: [org/a.yaml, org/b.yaml, pack:pci]")
    assert one.tags >= {"a", "card"}
    assert one.sources["b"].url == str(tmp_path / "org/b.sqlite")
    assert one.version == policy_of("include: [pack:pci, org/b.yaml]").version


def test_an_included_tag_cannot_be_redefined(problems_of):
    assert problems_of("include: pack:pci\ntags:\n  card: {default: clear}") == [
        'louver.yaml:3: tags cannot redefine "card", which pack:pci:10 defines'
    ]


def test_a_problem_names_the_included_file(problems_of, tmp_path):
    (tmp_path / "org.yaml").write_text("roles:\n  spy:\n    sees: {card: clear}")
    assert problems_of("include: [org.yaml, pack:pci]")[0].startswith("org.yaml:3: role spy sees clear")
    assert problems_of("\ninclude: [gone.yaml]") == [
        "louver.yaml:2: gone.yaml cannot be read: No such file or directory"
    ]


def test_a_missing_policy_is_a_problem():
    with pytest.raises(PolicyError, match="cannot be read: No such file"):
        load_policy(Path("absent.yaml"))


def test_the_manuals_example_loads(policy_of, pytestconfig):
    manual = (pytestconfig.rootpath / "docs/policy.md").read_text()
    policy = policy_of(manual.split("```yaml\n")[1].split("```")[0])
    assert policy.warnings == ()
    assert policy.roles["support"].tables["shop"]["order_lines"].filters
