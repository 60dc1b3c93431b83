"""`louver diff` against what queries really return under generated policies."""

import datetime as dt
import random
from itertools import permutations

import pytest

from louver.state import State
from louver_policies.changes import changes, sight
from louver_policies.problems import PolicyError
from testbed.embedded import Embedded
from testbed.stores import Table

PEOPLE = Table(
    "people",
    {"id": "integer", "store": "integer", "mail": "text", "age": "integer", "born": "date"},
    [
        (n, n % 3, f"{'ab'[n % 2]}{n % 17}@example{n % 3}.org", 3 * n, dt.date(1990 + n % 2, 1 + n % 5, n))
        for n in range(1, 25)
    ],
)
ORDERS = Table(
    "orders", dict.fromkeys(("id", "buyer", "store"), "integer"), [(n, n % 24 + 1, n % 2) for n in range(40)]
)
LINES = Table("lines", dict.fromkeys(("id", "order_id"), "integer"), [(n, n * 7 % 40) for n in range(50)])
ANY = ["hidden", "blank", "redact", "clear", "{sql: value}", "{when: store = 1, then: redact, else: blank}",
       "{when: store = 1, then: clear, else: blank}", "{when: store = 2, then: clear, else: blank}"]  # fmt: skip
CHOICES = {
    "mail": [*ANY, "token", "hash", "email", "{keep_first: 1}", "{keep_first: 3}", "{keep_last: 5}"],
    "age": [*ANY, "{bucket: 10}", "{bucket: 15}", "{bucket: 20}", "{constant: 1}"],
    "born": [*ANY, "{truncate: year}", "{truncate: month}"],
    "mail_tag": ["mail", "mail", "public", "[mail, other]", "other"],
    "store_tag": ["store", "public"],
    "buyer": ["buyer", "buyer", "id", "none"],
    "lines": ["{via: order_id, table: orders, key: id}", "order_id", "none"],
    "base": [
        "",
        "s.people: store = 1",
        "s.people: store < 2",
        "'tag:store': value = 1",
        "s.people: store = :store",
    ],
    "rows": ["", "", "s.people: all", "s.orders: all", "s.orders: id < 9", "'tag:store': value < 2"],
    "except": ["", "", "s.orders", "s.people"],
    "reveals": ["", "mail"],
    "store": ["1", "1", "2"],
}
POLICY = """
sources:
  s:
    url: {url}
    tables:
      people: {{person: id, columns: {{id: public, store: store, mail: {mail_tag}, age: age, born: born}}}}
      orders: {{person: {buyer}, columns: {{id: public, store: {store_tag}}}}}
      lines: {{person: {lines}, columns: {{id: public}}}}
tags:
  store: {{default: hidden}}
  other: {{default: token}}
  mail: {{default: {mail}}}
  age: {{default: blank}}
  born: {{default: {born}}}
roles:
  base: {{reads: s.*, rows: {{{base}}}, sees: {{age: {age}}}, reveals: [{reveals}]}}
  r: {{extends: base, except: [{except}], rows: {{{rows}}}, guard: observe}}
users: {{ana: {{roles: r, attributes: {{store: {store}}}}}}}
"""


def seen_under(gateway):
    """For each table and column, what is shown of each row. A token counts only if it can be turned back."""
    ana, seen = gateway.session("ana"), {}
    for name, grant in gateway.gateway.policy.roles["r"].tables["s"].items():
        outcome = ana.outcome(f"select * from {name}")
        assert not outcome.sqlstate, outcome.message
        seen[f"s.{name}"] = {row[0]: None for row in outcome.rows}
        for index, field in enumerate(outcome.fields[1:], 1):
            cells, column = {row[0]: row[index] for row in outcome.rows}, grant.columns[field.name]
            if getattr(column.mask, "kind", "") in ("token", "hash"):
                turned = column.mask.kind == "token" and column.tag in ana.session.caller.role.reveals
                cells = {row: turned and PEOPLE.rows[int(row) - 1][2] for row in cells}
            seen[f"s.{name}.{field.name}"] = cells
    return seen


@pytest.fixture(scope="module")
def observed(servers, tmp_path_factory):
    url, found, dice = servers("postgres").load([PEOPLE, ORDERS, LINES]), [], random.Random(1)
    state = State.create(tmp_path_factory.mktemp("state") / "state")
    while len(found) < 40:
        text = POLICY.format(url=url, **{key: dice.choice(choices) for key, choices in CHOICES.items()})
        try:
            gateway = Embedded(tmp_path_factory.mktemp("policy"), text, state)
        except PolicyError:
            continue
        found.append((gateway.gateway.policy, seen_under(gateway)))
        gateway.close()
    state.close()
    return found


def gains(old, new):
    """New tables, columns and rows, and the columns that tell apart rows which looked alike."""
    for place, cells in new.items():
        before = old.get(place)
        if before is None or (place.count(".") == 1 and cells.keys() - before.keys()):
            yield place
        elif place.count(".") == 2:
            pairs = {(before[row], cells[row]) for row in before.keys() & cells.keys()}
            if len(dict(pairs)) < len(pairs):
                yield place


def missed(observed):
    for (old, before), (new, after) in permutations(observed, 2):
        found = [change for change in changes(old, new) if change.gain]
        named = {place for change in found for place in change.where}
        for place in set(gains(before, after)) - named:
            if not any(c.who == "user ana" or "reveals" in c.what for c in found):
                yield place, old.roles["r"].tables["s"].shown, new.roles["r"].tables["s"].shown


def test_diff_names_every_gain_that_queries_show(observed):
    assert not next(missed(observed), None)


def test_trusting_wider_buckets_is_caught(observed, monkeypatch):
    monkeypatch.setattr(sight, "_merges", lambda *_: True)
    assert next(missed(observed))[0] == "s.people.age"
