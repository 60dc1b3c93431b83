import random
from contextlib import suppress

import pytest

from louver_policies import masks
from louver_policies.loading import load_policy
from louver_policies.problems import PolicyError
from louver_policies.reading import MOST_BYTES

SMALL = """\
sources:
  s:
    url: s.duckdb
    tables:
      t: &table
        person: id
        columns: &shared {id: public, größe: a}
      u:
        <<: *table
        person: {via: t_id, table: t, key: id}
        columns: {<<: *shared, id: [a, b], n: {tag: b, values: [1], between: [1, 2]}}
tags:
  a: {default: {when: x > 1, then: {noise: 5%}, else: {random: [1, 2]}}}
  b: {default: token, at_most: {keep_last: 4}}
roles:
  r: {reads: [s.*], rows: {s.t: id > 1}, statistics: {of: s.t, budget: b}, limits: {rows: 1/s}}
budgets: {b: {epsilon: 1, replay: 2 h}}
users: {ana: {roles: [r], attributes: {a: [1]}}}
"""


def test_anchors_and_merges_share_rules(policy_of):
    columns = policy_of(SMALL).roles["r"].tables["s"]["u"].columns
    assert (set(columns), columns["id"].mask) == ({"id", "größe", "n"}, masks.TOKEN)


@pytest.mark.parametrize(
    "saved",
    [
        SMALL.encode("utf-8-sig"),
        SMALL.replace("\n", "\r\n").encode(),
        SMALL.replace("\n", "  \n\n").encode(),
        f"---\n{SMALL}...\n".encode(),
        f"{SMALL}---\n".encode(),
        SMALL.rstrip().encode(),
    ],
    ids=["bom", "crlf", "spaces", "markers", "empty document", "no last newline"],
)
def test_how_it_was_saved_does_not_matter(policy_of, tmp_path, saved):
    (tmp_path / "saved.yaml").write_bytes(saved)
    assert load_policy(tmp_path / "saved.yaml").version == policy_of(SMALL).version


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(tmp_path, encoding):
    (tmp_path / "saved.yaml").write_bytes(SMALL.encode(encoding))
    with pytest.raises(PolicyError, match="save it as UTF-8"):
        load_policy(tmp_path / "saved.yaml")


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(20))
STACKED = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [[*a{n}]]\n" for n in range(99))
BAD = [
    ("", "the policy is empty"),
    ("- a", "expected a mapping"),
    ("tags:\n\ta: b", "2: not valid YAML: indent with spaces"),
    ("version: 1\ntags:\u00a0{}\nroles: {}", "2: not valid YAML: this line has a no-break space"),
    ("tags: {a: b\nroles: {}", "starts on line 1"),
    ("tags: {}\n---\nroles: {}", "3: a file holds one YAML document"),
    ("tags: \x01", "control character"),
    ('tags: {"a\\0": {default: clear}}', "NUL"),
    ('tags: {"\\ud800": {default: clear}}', "surrogate"),
    ('tags: "\\UFFFFFFFF"', "out of range"),
    ("tags: !!python/object/apply:os.getcwd []", "YAML tags have no meaning"),
    ("tags: &a {b: *a}", "no finished anchor"),
    ("tags: {[a]: b}", "expected a name as the key"),
    ("tags: {<<: [{a: {default: clear}}, {a: {default: hash}}]}", 'two merged mappings set "a"'),
    ("tags: " + "[" * 100_000, "deeper than the limit of 32"),
    (STACKED, "deeper than the limit of 32"),
    (LAUGHS, "aliases repeat more than 500,000 values"),
    ("#" * (MOST_BYTES + 1), "larger than the limit of 16,000,000 bytes"),
]


@pytest.mark.parametrize(("text", "message"), BAD, ids=[message for _, message in BAD])
def test_bad_yaml_is_refused_with_its_cause(problems_of, text, message):
    assert message in "\n".join(problems_of(text))


def test_a_mangled_policy_loads_or_has_problems(policy_of):
    chance, loaded = random.Random(1), 0
    pieces = [*"{}[]:,&*!|>'\"#-?% \n", "", "~", "none", "[]", "{}", "-1", "0", "<<", "*table", "public"]
    for _ in range(300):
        start = chance.randrange(len(SMALL))
        with suppress(PolicyError):
            policy_of(SMALL[:start] + chance.choice(pieces) + SMALL[start + chance.randrange(6) :])
            loaded += 1
    assert 0 < loaded < 300
