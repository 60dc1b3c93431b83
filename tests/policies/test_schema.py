"""The schema and the loader agree: on each key that exists, and on which mistakes of shape are refused."""

import json

import pytest
import trustme
import yaml
from click.testing import CliRunner
from jsonschema import Draft7Validator

from louver.cli import main
from louver_policies.includes import packs
from louver_policies.loading import load_policy
from louver_policies.nodes import Node
from louver_policies.problems import PolicyError
from louver_policies.reading import Reading

EVERYTHING = yaml.safe_load("""
version: 1
include: ["pack:pci"]
sources:
  s:
    url: s.duckdb
    connections: 2
    finish_rows: 10
    functions: [f, {name: g, takes: [text], returns: text}]
    tables:
      a: {person: id, columns: {id: public, b: {tag: t, values: [1], between: [1, 2]}}, decoys: {id: [1]}}
      b: {people: {person: {via: a_id, table: a, key: id}}, columns: {c: {tags: [t, u]}}}
    joint:
      {party: p, key: k, listen: "h:1", people: shared, deadline: 1s, jobs: [train], sums: {a: b},
       least_squares: {a: b}, parties: {p: {address: "h:1", certificate: p.pem},
         q: {address: "h:2", certificate: q.pem, user: ana}, r: {address: "h:3", certificate: r.pem, user: ana}}}
tags:
  t: {default: token, at_most: clear}
  u: {default: {when: x, then: {keep_last: 1}, else: {constant: x}}}
  v: {default: {keep_first: 1}, at_most: {sql: x}}
  w: {default: {random: [1, 2]}, at_most: {bucket: 1}}
  x: {default: {fake: name}, at_most: {truncate: year}}
  y1: {default: {noise: 1}}
  z: {default: {generalize: h.csv, level: 1}}
roles:
  base: {}
  r:
    {extends: [base], reads: [s.a], except: [s.b], statistics: {of: [s.a], except: [s.b], budget: b}, sees: {t: hash},
     rows: {s.a: x}, reveals: [v], looks_up: [v], models: [m], assesses: [c], workers: [w], guard: observe,
     limits: {rows: 1/s}}
budgets:
  b: {epsilon: 1, delta: 0.001, queries: 1, all_users_epsilon: 1, all_users_delta: 0.1, renews: never, replay: 1h,
      protects: person}
users:
  ana: {roles: [r], attributes: {a: b}, api_key: k, acts_for: [r], until: "2030-01-01", administrator: true}
oidc: {issuer: "https://a", audience: a, jwks_uri: "https://a", user_claim: a, roles_claim: a, roles: {r: a},
       attributes: {a: b}, require: {a: b}, administrators: [a]}
models:
  m: {api: openai, url: "https://a/v1", api_key: k, model: m, timeout: 1s, prompts: {default: redact},
      attachments: pass, allow: [a], kinds: {a: {pattern: a}, b: {words: [a]}}, canaries: [12345678]}
  c: {api: open-inference, url: "https://a", scores: a, outputs: label, relations: [a > 1],
      inputs: {a: {between: [1, 2], values: [1], whole: true, count: 1}},
      smoothing: {sigma: 1, samples: 100, alpha: 0.01, batch: 10}}
  d: {api: open-inference, url: "https://a", outputs: {top: 1}}
  e: {api: open-inference, url: "https://a", outputs: {decimals: 1}}
workers: {w: {url: "https://a", api_key: k, models: [c]}}
detection: {ner: none, known: [t]}
limits: {requests: 1/s, rows: 1/s, bytes: 1/s, new_rows: 1/s, tokens: 1/s, query_time: 1s/h, timeout: 1s,
         prompt_size: 1, output_tokens: 1, concurrent_calls: 1, concurrent_queries: 1, per_role: {rows: 1/s},
         per_address: none}
guard: {allow: [10.0.0.1], deny: [10.0.0.2], trusted_proxies: [10.0.0.3], webhook: "https://a", slow_for: 1s,
        block_for: 1s}
""")
SCHEMA = json.loads(CliRunner().invoke(main, ["schema"]).output)
VALIDATOR = Draft7Validator(SCHEMA)


@pytest.fixture
def problems(tmp_path):
    (tmp_path / "h.csv").write_text("a,b")
    for party in "pqr":
        trustme.CA().cert_pem.write_to_path(tmp_path / f"{party}.pem")

    def load(policy):
        try:
            load_policy(path := tmp_path / "louver.yaml", Reading({path: json.dumps(policy)}))
        except PolicyError as error:
            return str(error)
        return ""

    return load


def places(value, path=()):
    yield path, value
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield from places(inner, (*path, key))


def keys_in(schema):
    inner = schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ()
    own = set(schema.get("properties", ())) if isinstance(schema, dict) else set()
    return own.union(*map(keys_in, inner))


def test_both_know_the_same_keys(problems, monkeypatch):
    Draft7Validator.check_schema(SCHEMA)
    asked, fields, one_of = set(), Node.fields, Node.one_of
    monkeypatch.setattr(Node, "fields", lambda node, *keys: asked.update(keys) or fields(node, *keys))

    def choosing(node, names, what):
        asked.update(names if what in ("key", "limit") else ())
        return one_of(node, names, what)

    monkeypatch.setattr(Node, "one_of", choosing)
    assert (problems(EVERYTHING), list(VALIDATOR.iter_errors(EVERYTHING))) == ("", [])
    assert asked == keys_in(SCHEMA)


def test_both_refuse_the_same_mistakes_of_shape(problems):
    refused = 0
    for path, value in list(places(EVERYTHING))[1:]:
        for wrong in [[[]]], {**value, "zzz": [[]]} if isinstance(value, dict) else {"zzz": [[]]}, None:
            inner = policy = json.loads(json.dumps(EVERYTHING))
            if "joint" not in path:
                # Its certificates take longer to read than all the rest.
                del policy["sources"]["s"]["joint"]
            for key in path[:-1]:
                inner = inner[key]
            inner.pop(path[-1]) if wrong is None else inner.update({path[-1]: wrong})
            found, valid = (
                problems(policy),
                VALIDATOR.is_valid({path[0]: policy.get(path[0])} if path[0] in policy else {}),
            )
            # What is left out may be a name that the loader alone knows to be needed.
            assert valid == (not found) if wrong else valid or found, (path, wrong, found)
            refused += not valid
    assert refused > 400


def test_the_packs_and_the_manuals_examples_are_valid(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/policy.md").read_text()
    examples = [block.partition("```")[0] for block in manual.split("```yaml\n")[1:]]
    for text in (*examples, *(file.read_text() for file in packs().values())):
        VALIDATOR.validate(yaml.safe_load(text))
