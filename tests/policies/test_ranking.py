import pytest

from louver_policies.mask_syntax import spell

PARTIAL = "{when: vip, then: {keep_last: 2}, else: redact}"
OPEN = "{when: vip, then: clear, else: redact}"

# Each pair has the stricter mask first.
ORDERED = [
    ("hidden", "blank"),
    ("blank", "redact"),
    ("{constant: x}", "{random: [1, 9]}"),
    ("{random: [1, 9]}", "hash"),
    ("hash", "vault"),
    ("{fake: name}", "token"),
    ("token", "email"),
    ("token", "{keep_last: 4}"),
    ("{keep_last: 2}", "{keep_last: 4}"),
    ("{bucket: 100}", "{bucket: 0.5}"),
    ("{truncate: year}", "{truncate: day}"),
    ("{noise: 20%}", "{noise: 2.5%}"),
    ("{generalize: h.csv, level: 2}", "{generalize: h.csv, level: 1}"),
    ("{noise: 5}", "clear"),
    ("token", PARTIAL),
    (PARTIAL, "{keep_last: 4}"),
    ("email", OPEN),
    ("email", "{sql: upper(value)}"),
]
UNRANKED = [
    ("{keep_first: 1}", "{keep_last: 4}"),
    ("email", "{keep_first: 4}"),
    ("{noise: 5}", "{noise: 5%}"),
    ("{bucket: 10}", "{noise: 5}"),
    ("{generalize: h.csv, level: 2}", "{generalize: other.csv, level: 1}"),
    (PARTIAL, "email"),
]


@pytest.fixture(autouse=True)
def hierarchies(tmp_path):
    for name in "h.csv", "other.csv":
        (tmp_path / name).write_text("Bonn,DE,Europe\n")


def tagged(tags, role="", **defaults):
    return f"""
        sources: {{s: {{url: s.duckdb, tables: {{t: {{columns: {{c: {tags}}}}}}}}}}}
        tags: {{{", ".join(f"{tag}: {{default: {mask}}}" for tag, mask in defaults.items())}}}
        roles: {{r: {{reads: [s.t], {role}}}}}
    """


def capped(ceiling, role):
    return f"tags: {{a: {{default: hidden, at_most: {ceiling}}}}}\nroles: {{r: {{{role}}}}}"


def winner(policy):
    column = policy.roles["r"].tables["s"]["t"].columns.get("c")
    return (column.tag, spell(column.mask)) if column else (None, "hidden")


@pytest.mark.parametrize(("strict", "loose"), [*ORDERED, (OPEN, "clear"), ("{sql: upper(value)}", "clear")])
def test_the_strictest_of_several_tags_wins(policy_of, strict, loose):
    assert winner(policy_of(tagged("[a, b]", a=strict, b=loose)))[1] == strict
    assert winner(policy_of(tagged("{tag: [a, b]}", a=loose, b=strict)))[1] == strict


@pytest.mark.parametrize(("one", "other"), [*UNRANKED, ("{sql: upper(value)}", OPEN)])
def test_unranked_masks_fail_unless_a_third_is_stricter(policy_of, problems_of, one, other):
    assert "cannot be ranked" in problems_of(tagged("[a, b]", a=one, b=other))[0]
    assert winner(policy_of(tagged("[a, b, c]", a=one, b=other, c="hash"))) == ("c", "hash")


def test_a_tie_does_not_depend_on_order(policy_of):
    for tags in "[a, b]", "[b, a]":
        assert winner(policy_of(tagged(tags, b="token", a="token"))) == ("a", "token")


@pytest.mark.parametrize("right", ["reveals", "looks_up"])
def test_a_reversible_tag_does_not_open_a_column_that_another_tag_guards(policy_of, right):
    assert winner(policy_of(tagged("[a, b]", f"{right}: [a]", a="token", b="token"))) == ("b", "token")
    assert winner(policy_of(tagged("[a, b]", f"{right}: [a]", a="token", b="email"))) == ("b", "email")
    assert winner(policy_of(tagged("[a, public]", f"{right}: [a]", a="token"))) == ("a", "token")
    assert winner(policy_of(tagged("[a, b]", f"{right}: [a]", a="redact", b="email"))) == ("a", "redact")


@pytest.mark.parametrize(("strict", "loose"), ORDERED)
def test_no_role_sees_more_than_the_ceiling(policy_of, problems_of, strict, loose):
    assert policy_of(capped(loose, f"sees: {{a: {strict}}}")).roles
    assert "shows more than" in problems_of(capped(strict, f"sees: {{a: {loose}}}"))[0]


@pytest.mark.parametrize(("ceiling", "seen"), UNRANKED)
def test_what_cannot_be_ranked_against_the_ceiling_fails(problems_of, ceiling, seen):
    assert "cannot be ranked against" in problems_of(capped(ceiling, f"sees: {{a: {seen}}}"))[0]


@pytest.mark.parametrize("right", ["reveals", "looks_up"])
def test_turning_tokens_back_ranks_as_clear(problems_of, right):
    assert f"{right} ranks as clear" in problems_of(capped("{keep_last: 4}", f"{right}: [a]"))[0]


def test_the_default_is_under_the_ceiling_too(problems_of):
    assert "the default, clear, shows more" in problems_of("tags: {a: {default: clear, at_most: token}}")[0]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ("keep_last", "needs an argument, as in {keep_last: 4}"),
        ("{token: 4}", "takes no argument"),
        ("{keep_first: 1, keep_last: 1}", "exactly one mask"),
        ("{keep_lats: 1}", 'did you mean "keep_last"?'),
        ("{keep_last: -1}", "whole number from 0"),
        ("{bucket: 0}", "more than 0"),
        ("{noise: lots}", "must be a number"),
        ("{random: [9, 1]}", "lowest and then the highest"),
        ("{truncate: years}", 'did you mean "year"?'),
        ("{fake: firstname}", 'did you mean "first_name"?'),
        ("{constant: null}", "for NULL, use blank"),
        ("{when: vip, then: clear}", 'missing key "else"'),
        ("{then: clear, else: blank}", 'missing key "generalize" or "when"'),
        ("{when: vip, then: clear, else: hidden}", "cannot be hidden in some rows only"),
    ],
)
def test_a_misspelt_mask_is_explained(problems_of, mask, message):
    [problem] = problems_of(f"tags: {{a: {{default: {mask}}}}}")
    assert message in problem
