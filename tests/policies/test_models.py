import pytest

from louver_policies.model import Rate
from louver_policies.problems import PolicyError

CHAT = """\
models:
  chat:
    api: openai
    url: https://models.example/v1
    api_key: sk-secret
    prompts: {default: redact, card: refuse, order: clear}
    allow: [Acme]
    kinds: {order: 'ORD-\\d+', project: [Blue Heron], badge: {pattern: 'B\\d{5}'}}
    canaries: [canary-secret]
  plain: {api: anthropic, url: "http://127.0.0.1:9/v1", model: claude, attachments: pass, timeout: 5s}
roles:
  app: {models: [chat], limits: {prompt_size: 1MB, output_tokens: 500, tokens: 9000/hour, concurrent_calls: none}}
users:
  ana: {roles: [app]}
"""


def test_a_policy_may_have_models_alone(policy_of):
    policy = policy_of(CHAT)
    chat, plain, role = policy.models["chat"], policy.models["plain"], policy.roles["app"]
    assert (policy.warnings, policy.ner, role.models) == ((), None, {"chat"})
    assert (chat.default, chat.prompts) == ("redact", {"card": "refuse", "order": "clear"})
    assert (chat.upstream, chat.passes_attachments, chat.timeout) == ("chat", False, 600)
    assert (plain.upstream, plain.passes_attachments, plain.timeout, plain.default) == (
        "claude",
        True,
        5,
        "placeholder",
    )
    assert chat.kinds == {
        "order": r"ORD-\d+",
        "project": ("Blue Heron",),
        "badge": r"B\d{5}",
    }
    limits = role.limits
    assert (limits.prompt_size, limits.output_tokens, limits.tokens, limits.concurrent_calls) == (
        10**6,
        500,
        Rate(9000, 3600),
        None,
    )
    assert "secret" not in repr(policy)


def test_the_ner_model_is_a_name_or_a_folder(policy_of, tmp_path):
    (tmp_path / "ner").mkdir()
    assert policy_of(CHAT + "detection: {ner: ner}").ner == str(tmp_path / "ner")
    assert policy_of(CHAT + "detection: {ner: dslim/bert-base-NER}").ner == "dslim/bert-base-NER"


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("api: openai", "api: opnai", 3, 'did you mean "openai"?'),
        ("https://models.example/v1", "models.example/secret", 4, "must have the form https://host/v1"),
        ("https://models", "https://me:secret@models", 4, "cannot hold a login"),
        ("sk-secret", '"sk-secret\\nHost: x"', 5, "one line of ASCII"),
        ("card: refuse", "cards: refuse", 6, 'did you mean "card"?'),
        ("card: refuse", "card: block", 6, 'unknown action "block"'),
        ("allow: [Acme]", "outputs: label", 7, "no meaning for a model with api: openai"),
        ("ORD-\\d+", "(?<=x)y", 8, "no look-around"),
        ("ORD-\\d+", "x*", 8, "matches empty text"),
        ("[Blue Heron]", "[]", 8, 'needs either a "pattern" or a list of "words"'),
        ("project:", "my project:", 8, "a kind cannot be called"),
        ("canary-secret", "secret", 9, "at least 8 characters"),
        ("models: [chat]", "models: [chats]", 12, 'did you mean "chat"?'),
        ("1MB", "big", 12, "must be a size"),
        ("users:", "detection: {ner: ./absent}\nusers:", 13, "there is no folder"),
    ],
)
def test_a_mistake_names_its_line_and_no_secret(policy_of, old, new, line, message):
    with pytest.raises(PolicyError) as raised:
        policy_of(CHAT.replace(old, new, 1))
    [problem] = raised.value.problems
    assert (problem.place.line, message in problem.message, "secret" in problem.message) == (
        line,
        True,
        False,
    )
