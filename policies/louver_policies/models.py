"""Reads the language models that roles may call. No problem repeats a URL, a key or a canary."""

import os
from collections.abc import Collection, Mapping
from typing import Final
from urllib.parse import urlsplit

from louver_policies import quantities
from louver_policies.kinds import KINDS
from louver_policies.model import Action, LanguageModel
from louver_policies.nodes import Node
from louver_policies.variables import secret

SHORTEST_CANARY: Final = 8

_ACTIONS: Final[tuple[Action, ...]] = ("placeholder", "redact", "refuse", "clear")


def read_model(name: str, node: Node, tags: Collection[str]) -> LanguageModel:
    fields = node.fields(
        *("api", "url", "api_key", "model", "timeout"),
        *("prompts", "attachments", "allow", "kinds", "canaries", "outputs"),
    )
    api = fields["api"].one_of(("openai", "anthropic", "open-inference"), "model API") or ""
    if "outputs" in fields:
        fields["outputs"].fail(f'"outputs" has no meaning for a model with api: {api}')
    kinds = {name: _kind(name, node) for name, node in fields.get("kinds").entries().items()}
    rules = fields.get("prompts")
    entries = {"default": rules} if isinstance(rules.value, str) else rules.entries()
    prompts = {
        name: node.one_of(_ACTIONS, "action") or "refuse"
        for name, node in entries.items()
        if node.beside(name).one_of({"default", *KINDS, *kinds, *tags}, "kind")
    }
    return LanguageModel(
        name,
        api,
        read_url(fields["url"], "https://host/v1"),
        read_api_key(fields["api_key"]) if "api_key" in fields else None,
        fields.get("model", name).name("the upstream's name for the model"),
        float(quantities.duration(fields.get("timeout", "10 minutes"), "timeout")),
        default=prompts.pop("default", "placeholder"),
        prompts=prompts,
        passes_attachments=fields.get("attachments", "refuse").one_of(("refuse", "pass"), "choice") == "pass",
        allow=_terms(fields.get("allow")),
        kinds=kinds,
        canaries=frozenset(map(_canary, fields.get("canaries").items())),
        place=node.place,
    )


def read_detection(
    entries: Mapping[str, Node], tags: Collection[str]
) -> tuple[str | None, frozenset[str] | None]:
    """The section's `ner` and `known`, each None where it is not set."""
    given = {key: node for key, node in entries.items() if node.beside(key).one_of(("ner", "known"), "key")}
    known = given.get("known")
    listed = None if known is None else frozenset(item.one_of(tags, "tag") or "" for item in known.items())
    return _ner(given["ner"]) if "ner" in given else None, listed


def _ner(node: Node) -> str:
    """A name on the hub, an absolute path or `none`."""
    name = secret(node, "a model's name on the hub, or its folder")
    folder = node.folder / os.path.expanduser(name)  # noqa: PTH111
    if name != "none" and os.path.isdir(folder):  # noqa: PTH112
        return os.path.abspath(folder)  # noqa: PTH100
    if name.startswith((".", "/", "~")):
        node.fail(f"there is no folder {folder}")
    return name


def read_url(node: Node, example: str) -> str:
    url = secret(node, "the model's base URL")
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.fragment:
            raise ValueError
        if "@" in parts.netloc:
            node.fail("a model's URL cannot hold a login; give its key as api_key")
    except ValueError:
        node.fail(f"a model's URL must have the form {example}")
    return url


def read_api_key(node: Node) -> str:
    key = secret(node, "the model's API key")
    if not (key.isascii() and key.isprintable()):
        node.fail("an API key travels in a header, so it must be one line of ASCII")
    return key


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
