import pytest

from louver_policies.classifiers import Outputs, Smoothing
from louver_policies.problems import PolicyError

CREDIT = """\
models:
  credit:
    api: open-inference
    url: http://127.0.0.1:9
    api_key: sk-secret
    outputs: label
    inputs:
      age: {between: [18, 99], whole: true}
      debt: any
      region: {values: [0, 1], count: 3}
    relations: [debt <= 1000 * age, sum(region) = 1]
    smoothing: {sigma: 0.25, samples: 500}
  plain: {api: open-inference, url: "http://127.0.0.1:9"}
roles:
  app: {models: [credit], assesses: [plain]}
"""


def test_a_classifier_gives_labels_unless_the_policy_says_more(policy_of):
    policy = policy_of(CREDIT)
    credit, plain = policy.classifiers.values()
    assert (plain.outputs, plain.upstream, plain.smoothing) == (Outputs("label"), "plain", None)
    assert credit.smoothing == Smoothing(0.25, 500, 0.001, 2000)
    assert [(feature.name, feature.count) for feature in credit.inputs] == [
        ("age", 1),
        ("debt", 1),
        ("region", 3),
    ]
    assert not policy.models and not policy.warnings
    assert "secret" not in repr(policy)


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("outputs: label", "outputs: labels", 6, "must be one of: label"),
        ("outputs: label", "outputs: scores", 6, "outputs must be label"),
        ("outputs: label", "prompts: clear", 6, 'unknown key "prompts"'),
        ('9"}', '9", outputs: {decimals: 1, top: 2}}', 13, "must be one of: label"),
        ('9"}', '9", outputs: {top: 0}}', 13, "whole number from 1"),
        ('9"}', '9", model: ../admin}', 13, "cannot hold a slash"),
        ("[18, 99]", "[99, 18]", 8, "the least value and then the greatest"),
        ("debt: any", "debt: [0, 1]", 9, "a feature is any"),
        ("debt <=", "dept <=", 11, 'did you mean "debt"?'),
        ("debt <= 1000 * age", "debt + age", 11, "a relation compares"),
        ("debt <= 1000 * age", "sqrt(debt) > 1", 11, "a relation compares"),
        ("debt <= 1000 * age", "0 < debt < 9", 11, "a relation compares"),
        ("debt <= 1000 * age", "debt > 1 limit 2", 11, "a relation compares"),
        ("debt <= 1000 * age", "debt in (select 1)", 11, "a relation compares"),
        ("sum(region)", "region", 11, "sum takes a feature with a count"),
        ("samples: 500", "samples: 5", 12, "can certify nothing"),
        ("sigma: 0.25", "sigma: 0", 12, "more than 0"),
    ],
)
def test_a_mistake_names_its_line(policy_of, old, new, line, message):
    with pytest.raises(PolicyError) as raised:
        policy_of(CREDIT.replace(old, new, 1))
    [problem] = raised.value.problems
    assert (problem.place.line, message in problem.message) == (line, True), problem.message
