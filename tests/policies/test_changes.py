import json

import pytest
from click.testing import CliRunner

from louver.cli import main
from louver_policies.grants import Grants

POLICY = """\
sources:
  s:
    url: postgresql://reader:hunter2@db/shop
    functions: [soundex]
    tables:
      people: {person: id, columns: {id: public, name: name, mail: email, age: age, town: town}}
      orders: {person: person_id, columns: {id: public}}
      pay: {person: person_id, columns: {amount: public}}
tags:
  name: {default: redact}
  email: {default: token, at_most: clear}
  phone: {default: token}
  age: {default: {bucket: 10}}
  town: {default: {when: id > 1, then: clear, else: blank}}
roles:
  support: {reads: [s.people, s.orders], rows: {s.people: country = :country}, looks_up: email, models: []}
  stats: {statistics: {of: s.pay, budget: b}, guard: enforce, limits: {rows: 60/minute}}
budgets:
  b: {epsilon: 3, queries: 100, all_users_epsilon: 10, renews: yearly}
users:
  ana: {roles: [support], attributes: {country: DE}, api_key: env:UNSET, until: 2030-01-01}
models:
  chat: {api: openai, url: env:UNSET, prompts: {card: refuse}, canaries: [hunter2-canary]}
oidc: {issuer: "https://id.example.org", audience: louver, roles: [stats], require: {amr: mfa}}
guard: {deny: [10.0.0.0/8]}
"""
# What is replaced, by what, a line of the report, and whether the way back is sure to be no gain.
GAINS = [
    ("{default: redact}", "{default: clear}", "gains sight (now clear; was redact) of s.people.name", True),
    ("{amount: public}", "{amount: public, x: name}", "(now redact; was hidden) of s.pay.x", True),
    ("bucket: 10", "bucket: 5", "(now {bucket: 5}; was {bucket: 10}) of s.people.age", True),
    ("bucket: 10", "bucket: 15", "(now {bucket: 15}; was {bucket: 10})", False),
    ("{default: redact}", "{default: {when: id > 1, then: redact, else: blank}}", "of s.people.name", False),
    ("{bucket: 10}", "{noise: 5}", "now {noise: 5}", False),
    ("id > 1", "id > 0", "of s.people.town", False),
    ("else: blank", "else: redact", "of s.people.town", True),
    ("mail: email", "mail: phone", "now token of phone; was token of email", False),
    ("s.people, s.orders", "s.*", "gains rows of s.pay", True),
    ("{of: s.pay", "{of: s.*", "gains statistics of s.orders, s.people", True),
    ("stats: {", "stats: {reads: s.pay, ", "gains rows of s.pay", True),
    ("country = :country", "all", "gains rows (now all; was country = :country) of s.people", True),
    ("= :country", "<> :country", "may gain rows (now inherited through person_id", False),
    ("orders: {person: person_id", "orders: {person: none", "of s.orders", True),
    (
        "pay: {person: person_id",
        "pay: {person: none",
        "nobody is now protected in statistics of s.pay",
        False,
    ),
    ("looks_up: email", "looks_up: email, reveals: email", "gains reveals: email", True),
    ("models: []", "models: chat", "gains models: chat", True),
    ("guard: enforce", "guard: observe", "enforced: now false", True),
    ("60/minute", "3600/hour", "limits rows: now 3600/hour; was 60/minute", True),
    ("60/minute", "none", "limits rows: now none", True),
    ("epsilon: 3", "epsilon: 4", "budget epsilon: now 4; was 3", True),
    (", all_users_epsilon: 10", "", "budget all_users_epsilon: now none", True),
    ("yearly", "monthly", "budget renews: now monthly", True),
    ("[support]", "[support, stats]", "gains roles: stats", True),
    ("country: DE", "country: FR", "attributes country: now FR; was DE", False),
    ("2030-01-01", "2031-01-01", "until: now 2031", True),
    ("until:", "acts_for: support, until:", "gains acts_for: support", True),
    ("until:", "administrator: true, until:", "administrator: now true", True),
    ("users:", "users:\n  bo: {roles: support}", "user bo\n+ is new\n+ gains roles: support", True),
    ("api_key: env:UNSET", "api_key: hunter2", "api_key: changes", False),
    ("hunter2@db", "hunter2@other", "url: changes", False),
    ("[soundex]", "[soundex, f]", "gains functions", True),
    ("card: refuse", "email: placeholder", "prompts card: now placeholder; was refuse", True),
    ("[hunter2-canary]", "[]", "no longer has canaries: 1", True),
    ("roles: [stats]", "roles: [stats, support]", "gains oidc roles support", True),
    (", require: {amr: mfa}", "", "no longer has oidc require amr", True),
    ("[10.0.0.0/8]", "[]", "no longer has guard deny: 10.0.0.0/8", True),
    ("roles:\n", "roles:\n  new: {reads: s.pay, reveals: email}\n", "gains reveals: email", True),
]


@pytest.fixture
def diff(tmp_path):
    def run(old, new, *options):
        for name, text in ("old", old), ("new", new):
            (tmp_path / name).mkdir(exist_ok=True)
            (tmp_path / name / "louver.yaml").write_text(text)
        files = [str(tmp_path / name / "louver.yaml") for name in ("old", "new")]
        result = CliRunner().invoke(main, ["diff", *files, *options])
        assert "hunter2" not in result.output
        return result.exit_code, result.output

    return run


@pytest.mark.parametrize(("old", "new", "line", "reversible"), GAINS, ids=[gain[2] for gain in GAINS])
def test_a_gain_fails_and_its_undoing_passes(diff, old, new, line, reversible):
    assert POLICY.count(old) == 1
    status, output = diff(POLICY, edited := POLICY.replace(old, new))
    assert (status, line in output) == (1, True), output
    status, output = diff(edited, POLICY)
    assert (status, "\n- " in output) == (0, True) if reversible else status == 1, output


@pytest.mark.parametrize(
    ("written", "old", "new", "line"),
    [
        (
            "pay: {person: {via: o, table: orders, key: id}, columns: {amount: public}}",
            "orders: {person: person_id",
            "orders: {person: id",
            "other people are now protected in statistics of s.pay",
        ),
        ("pay: {person: id, columns: {amount: {tag: public, values: [1]}}}", "[1]", "[1, 2]", "gains groups"),
        ("", "looks_up: email", "looks_up: email, sees: {email: {keep_last: 1}}", "gains sight"),
    ],
)
def test_what_is_gained_by_way_of_something_else(diff, written, old, new, line):
    text = (
        POLICY.replace("pay: {person: person_id, columns: {amount: public}}", written) if written else POLICY
    )
    status, output = diff(text, edited := text.replace(old, new))
    assert (status, line in output) == (1, True), output
    assert written or "token, which it can turn back" in diff(edited, text)[1]


def test_no_grant_is_written_out(diff, monkeypatch):
    monkeypatch.delattr(Grants, "grant")
    assert "loses sight" in diff(POLICY, POLICY.replace("{default: redact}", "{default: hidden}"))[1]


def test_layout_and_place_make_no_difference(diff):
    text = POLICY.replace("postgresql://reader:hunter2@db/shop", "shop.duckdb")
    assert diff(text, "# Moved\n\n" + text.replace("s.people, s.orders", "s.orders, s.people")) == (
        0,
        "No change.\n",
    )


def test_formats_and_when_to_fail(diff):
    looser = POLICY.replace("{default: redact}", "{default: clear}")
    assert diff(POLICY, looser, "--format=markdown", "--fail-on=never") == (
        0,
        "```diff\nrole support (ana)\n+ gains sight (now clear; was redact) of s.people.name\n\n"
        "Gains: 1. Losses: 0. Other changes: 0.\n```\n",
    )
    status, output = diff(looser, POLICY, "--format=json", "--fail-on=change")
    [change] = json.loads(output)["changes"]
    assert (status, change["who"], change["effect"], change["where"]) == (
        1,
        "role support",
        "loss",
        ["s.people.name"],
    )


def test_a_ceiling_is_shown_and_a_broken_policy_fails(diff):
    status, output = diff(
        POLICY.replace("at_most: clear", "at_most: token").replace("looks_up: email", "looks_up: []"),
        POLICY.replace("looks_up: email", "looks_up: []"),
    )
    assert (status, "at_most of email: now clear; was token" in output) == (0, True)
    assert diff(POLICY, POLICY.replace("reads", "raeds"))[0] == 1


@pytest.mark.parametrize(("rows", "status"), [("a,x\nb,x", 0), ("a,x\nb,y", 0), ("a,x\nb,y\nc,z", 1)])
def test_a_hierarchy_is_compared_by_its_groups(diff, tmp_path, rows, status):
    for name, text in ("old", "a,x\nb,y"), ("new", rows):
        (tmp_path / name).mkdir()
        (tmp_path / name / "h.csv").write_text(text)
    text = POLICY.replace("{default: redact}", "{default: {generalize: h.csv}}")
    assert diff(text, text)[0] == status
