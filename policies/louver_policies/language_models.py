"""Reads a language model: what becomes of the personal data in its prompts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Final, Literal

from louver_policies.kinds import KINDS
from louver_policies.model import Model
from louver_policies.nodes import Fields, Node
from louver_policies.variables import secret

Action = Literal["placeholder", "redact", "refuse", "clear"]

KEYS: Final = ("prompts", "attachments", "allow", "kinds", "canaries")
SHORTEST_CANARY: Final = 8

_ACTIONS: Final[tuple[Action, ...]] = ("placeholder", "redact", "refuse", "clear")


@dataclass(frozen=True)
class LanguageModel(Model):
    """`prompts` names kinds and tags; all others get `default`. Each of `kinds` is a pattern or words."""

    default: Action
    prompts: Mapping[str, Action]
    passes_attachments: bool
    allow: frozenset[str]
    kinds: Mapping[str, str | tuple[str, ...]] = field(repr=False)
    canaries: frozenset[str] = field(repr=False)


def read_language_model(model: Model, fields: Fields, tags: Collection[str]) -> LanguageModel:
    kinds = {name: _kind(name, node) for name, node in fields.get("kinds").entries().items()}
    rules = fields.get("prompts")
    entries = {"default": rules} if isinstance(rules.value, str) else rules.entries()
    prompts = {
        name: node.one_of(_ACTIONS, "action") or "refuse"
        for name, node in entries.items()
        if node.beside(name).one_of({"default", *KINDS, *kinds, *tags}, "kind")
    }
    return LanguageModel(
        **vars(model),
        default=prompts.pop("default", "placeholder"),
        prompts=prompts,
        passes_attachments=fields.get("attachments", "refuse").one_of(("refuse", "pass"), "choice") == "pass",
        allow=_terms(fields.get("allow")),
        kinds=kinds,
        canaries=frozenset(map(_canary, fields.get("canaries").items())),
    )


def _terms(node: Node) -> frozenset[str]:
    return frozenset(item.name("a word or phrase") for item in node.items())


def _kind(name: str, node: Node) -> str | tuple[str, ...]:
    """One value alone is a pattern, and a list is of words."""
    if not (name.isascii() and name.isidentifier() and name[0] != "_") or name == "default" or len(name) > 40:
        node.beside(name).fail(
            f'a kind cannot be called "{name}"; use up to 40 letters, digits and underscores'
        )
    if isinstance(node.value, dict):
        given = node.fields("pattern", "words").known
    else:
        given = {"pattern" if isinstance(node.value, str) else "words": node}
    if list(given) == ["pattern"]:
        return _pattern(given["pattern"])
    words = _terms(given["words"]) if list(given) == ["words"] else ()
    if not words:
        node.fail(f'the kind {name} needs either a "pattern" or a list of "words"')
    return tuple(sorted(words))


def _pattern(node: Node) -> str:
    import re2

    pattern, options = node.text("a pattern"), re2.Options()
    options.log_errors = False
    try:
        if re2.compile(pattern, options).match(""):
            node.fail("this pattern matches empty text")
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        node.fail(f"not a pattern in RE2's syntax, which has no look-around or back-references: {cause}")
    return pattern


def _canary(node: Node) -> str:
    canary = secret(node, "a canary")
    if len(canary) < SHORTEST_CANARY:
        node.fail(f"a canary needs at least {SHORTEST_CANARY} characters, or ordinary text would match it")
    return canary
