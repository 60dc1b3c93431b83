import pytest

from louver_policies import masks
from louver_policies.grants import filter_text
from louver_policies.includes import packs
from louver_policies.loading import load_policy
from louver_policies.problems import PolicyError
from louver_policies.reading import Reading

SHOP = """\
sources:
  s:
    url: s.duckdb
    tables:
      customers: {person: id, columns: {id: public, name: name, home: store}}
      orders: {person: customer_id, columns: {id: public, shop: store}}
      lines: {person: {via: order_id, table: orders, key: id}, columns: {id: public}}
      tickets: {person: customer_id, columns: {id: public}}
      moves: {columns: {source: store, target: store}}
      hr.pay: {person: customer_id, columns: {amount: name}}
      hr.days: {person: none, columns: {day: public}}
tags: {name: {default: redact}, store: {default: clear}, card: {default: token, at_most: token}}
budgets: {b: {epsilon: 1}, c: {epsilon: 2}}
roles:
  base: {reads: [s.customers, s.orders], sees: {name: clear}, rows: {s.customers: de}, reveals: name,
         limits: {rows: 5/s, requests: 6/s}}
  other: {reads: s.tickets, sees: {name: hash}, statistics: {of: s.hr.*, budget: b}}
"""


@pytest.fixture
def role_of(policy_of):
    return lambda text: policy_of(f"{SHOP}  r: {{{text}}}").roles["r"]


def filters(role):
    return {name: " & ".join(map(filter_text, table.filters)) for name, table in role.tables["s"].items()}


@pytest.mark.parametrize(
    ("text", "rows", "counted"),
    [
        ("reads: s.*, except: [s.hr.*, s.moves, s.lines]", "customers orders tickets", ""),
        ("reads: [s.orders, s.lines], except: s.lines", "orders", ""),
        ("statistics: {of: s.hr.*, except: s.hr.pay, budget: b}", "", "hr.days"),
        ("statistics: {of: s.hr.pay, budget: b}, except: s.hr.*", "", ""),
        ("reads: s.hr.*, statistics: {of: s.hr.*, budget: b}, except: s.hr.pay", "hr.days", "hr.days"),
        ("reads: s.hr.*, statistics: {of: s.hr.pay, budget: b}, except: s.hr.pay", "hr.days", "hr.pay"),
        ("extends: base, reads: s.lines, except: s.orders", "customers lines", ""),
        ("extends: other, except: s.hr.pay", "tickets", "hr.days"),
        ("extends: [base, other], sees: {name: blank}", "customers orders tickets", "hr.days hr.pay"),
    ],
)
def test_which_tables_a_role_gets(role_of, text, rows, counted):
    role = role_of(text)
    assert [" ".join(sorted(by.get("s", ()))) for by in (role.tables, role.statistics)] == [rows, counted]


def test_a_role_has_what_it_extends_but_for_its_own_word(role_of):
    role = role_of("extends: base, reads: s.tickets, limits: {rows: 7/s}")
    assert filters(role)["tickets"] == "inherited through customer_id from customers (de)"
    assert role.tables["s"]["customers"].columns["name"].mask == masks.CLEAR
    assert (role.reveals, role.limits.rows.amount, role.limits.requests.amount) == ({"name"}, 7, 6)
    assert filters(role_of("extends: base, rows: {s.customers: fr}"))["customers"] == "fr"
    assert role_of("extends: other, statistics: {budget: c}").budget.name == "c"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("r: {extends: [base, other]}", 'base and other differ on sees for "name"'),
        ("r: {extends: [other, base]}", 'base and other differ on sees for "name"'),
        ("r: {extends: q}\n  q: {extends: r}", "circle: r -> q -> r"),
        ("r: {extends: base, reads: s.moves}", "no filter covers s.moves"),
        ("r: {extends: base, sees: {card: clear}}", "the at_most of"),
        ("r: {extends: base, statistics: {of: s.orders}}", 'missing key "budget"'),
        ("r0: {}" + "".join(f"\n  r{n + 1}: {{extends: r{n}}}" for n in range(99)), "more than 32 deep"),
    ],
    ids=range(7),
)
def test_what_extending_cannot_do(problems_of, text, message):
    assert message in problems_of(f"{SHOP}  {text}")[0]


def test_a_token_that_any_role_turns_back_is_no_way_round_a_ceiling(policy_of):
    text = SHOP.replace("amount: name", "amount: [account, card]").replace(
        "tags: {", "tags: {account: {default: token}, "
    )
    policy = policy_of(text + "  r: {reads: s.hr.pay}\n  q: {reveals: account}")
    assert policy.roles["r"].tables["s"]["hr.pay"].columns["amount"].tag == "card"


def test_a_filter_by_tag_holds_on_each_such_column_and_passes_on(role_of):
    found = filters(role_of("reads: s.*, rows: {'tag:store': mine}"))
    assert found["orders"] == "mine, where value is shop"
    assert found["moves"] == "mine, where value is source & mine, where value is target"
    assert found["tickets"] == "inherited through customer_id from customers (mine, where value is home)"
    assert found["lines"].startswith("inherited through order_id from orders (mine, where value is shop")
    assert found["hr.days"] == ""


def test_a_filter_by_tag_never_widens(role_of):
    found = filters(role_of("reads: s.*, rows: {'tag:store': mine, s.customers: de, s.moves: all}"))
    assert found["customers"] == "de & mine, where value is home"
    assert found["orders"] == "inherited through customer_id from customers (de) & mine, where value is shop"
    assert found["moves"].count("mine") == 2


def test_a_user_with_rows_and_statistics_of_one_table_is_warned_of(policy_of):
    roles = "  all: {reads: s.hr.*}\n  days: {reads: s.hr.days}\n"
    users = "users: {ana: {roles: [all, other]}, bo: {roles: [days, other]}, cy: {roles: all}}"
    [warning] = policy_of(SHOP + roles + users).warnings
    assert warning.message.startswith(
        "ana has both row access (as all) and statistics (as other) on s.hr.pay;"
    )


@pytest.fixture
def spread(tmp_path):
    (tmp_path / "tables/deep").mkdir(parents=True)
    for file, table in ("a", "a"), ("deep/b", "b"), (".hidden", "a"):
        text = f"sources:\n  s:\n    tables:\n      {table}: {{columns: {{id: public}}}}"
        (tmp_path / f"tables/{file}.yaml").write_text(text)
    return "sources: {s: {url: s.duckdb, tables: {c: {columns: {id: public}}}}}\ninclude: "


def test_patterns_merge_a_sources_tables(policy_of, spread):
    assert set(policy_of(f"{spread}tables/*.yaml").sources["s"].tables) == {"a", "c"}
    assert set(policy_of(f"{spread}['**/*.yaml']").sources["s"].tables) == {"a", "b", "c"}


def test_a_table_or_a_url_is_defined_once(problems_of, spread, tmp_path):
    assert "no file matches" in problems_of(f"{spread}tables/*.yml")[0]
    (tmp_path / "tables/z.yaml").write_text("sources: {s: {url: x, tables: {a: {columns: {}}}}}")
    assert problems_of(f"{spread}tables/*.yaml") == [
        'louver.yaml:1: source s cannot redefine "url", which tables/z.yaml:1 defines',
        'tables/a.yaml:4: source s cannot redefine "a", which tables/z.yaml:1 defines',
    ]


def test_a_failed_load_still_tells_what_it_read(tmp_path, spread):
    (path := tmp_path / "louver.yaml").write_text(f"{spread}[tables/*.yaml, gone.yaml]")
    with pytest.raises(PolicyError):
        load_policy(path, read := Reading())
    assert {file.name: bool(text) for file, text in read.files.items()} == {
        "louver.yaml": True,
        "a.yaml": True,
        "gone.yaml": False,
    }
    assert read.patterns == {(tmp_path, "tables/*.yaml"): (tmp_path / "tables/a.yaml",)}


def test_a_secret_may_come_from_a_file(policy_of, problems_of, tmp_path):
    text = "sources: {s: {url: 'file:s.url'}}"
    assert "s.url, which must hold the store's URL or path, cannot be read" in problems_of(text)[0]
    (tmp_path / "s.url").write_bytes(b"\xef\xbb\xbfpostgresql://a:b@c/d\r\n")
    assert policy_of(text).sources["s"].url == "postgresql://a:b@c/d"


def test_the_packs_load_together_and_beside_usual_tags(policy_of, problems_of):
    text = f"include: [{', '.join(packs())}]\ntags: {{name: {{default: redact}}, email: {{default: token}}}}"
    assert policy_of(text).tags >= {"card", "hipaa_name", "gdpr_health", "name"}
    assert "at_most" in problems_of(text + "\nroles: {r: {sees: {hipaa_ssn: token}}}")[0]
    assert all("compliant" in file.read_text() for file in packs().values())
    assert all(f"({letter})" in packs()["pack:hipaa"].read_text() for letter in "ABCDEFGHIJKLMNOPQR")


@pytest.mark.parametrize(
    ("written", "expected"),
    [("a = :b", "a = :b"), ("a\t", "a"), ("&é.1 a", "a")],
)
def test_what_either_parser_takes_is_read(role_of, written, expected):
    assert filters(role_of(f"reads: s.orders, rows: {{s.orders: {written}}}")) == {"orders": expected}
