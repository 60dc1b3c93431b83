"""Reads the models that roles may call. No problem repeats a URL or a key."""

import os
from collections.abc import Callable, Collection, Mapping
from typing import Final
from urllib.parse import urlsplit

from louver_policies import language_models, quantities
from louver_policies.model import Model
from louver_policies.nodes import Fields, Node
from louver_policies.variables import secret

_Reader = Callable[[Model, Fields, Collection[str]], Model]

_SHARED_KEYS: Final = ("api", "url", "api_key", "model", "timeout")
# For each API: its own keys, and what reads them, given the shared ones and the policy's tags.
_APIS: Final[Mapping[str, tuple[tuple[str, ...], _Reader]]] = {
    "openai": (language_models.KEYS, language_models.read_language_model),
    "anthropic": (language_models.KEYS, language_models.read_language_model),
    "open-inference": (("outputs",), lambda model, fields, tags: model),
}


def read_model(name: str, node: Node, tags: Collection[str]) -> Model:
    every_key = dict.fromkeys(key for keys, _ in _APIS.values() for key in keys)
    fields = node.fields(*_SHARED_KEYS, *every_key)
    api = fields["api"].one_of(_APIS, "model API")
    model = Model(
        name,
        api or "",
        _url(fields["url"]),
        _api_key(fields["api_key"]) if "api_key" in fields else None,
        fields.get("model", name).name("the upstream's name for the model"),
        float(quantities.duration(fields.get("timeout", "10 minutes"), "timeout")),
        node.place,
    )
    if api is None:
        return model
    keys, read = _APIS[api]
    for key in every_key:
        if key in fields and key not in keys:
            fields[key].beside(key).fail(f'"{key}" has no meaning for a model with api: {api}')
    return read(model, fields, tags)


def read_ner(entries: Mapping[str, Node]) -> str | None:
    """From the section `detection`: a name on the hub, an absolute path or `none`. None is the default."""
    if not (known := [node for key, node in entries.items() if node.beside(key).one_of(("ner",), "key")]):
        return None
    name = secret(known[0], "a model's name on the hub, or its folder")
    folder = known[0].folder / os.path.expanduser(name)  # noqa: PTH111
    if name != "none" and os.path.isdir(folder):  # noqa: PTH112
        return os.path.abspath(folder)  # noqa: PTH100
    if name.startswith((".", "/", "~")):
        known[0].fail(f"there is no folder {folder}")
    return name


def _url(node: Node) -> str:
    url = secret(node, "the model's base URL")
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.fragment:
            raise ValueError
        if "@" in parts.netloc:
            node.fail("a model's URL cannot hold a login; give its key as api_key")
    except ValueError:
        node.fail("a model's URL must have the form https://host/v1")
    return url


def _api_key(node: Node) -> str:
    key = secret(node, "the model's API key")
    if not (key.isascii() and key.isprintable()):
        node.fail("an API key travels in a header, so it must be one line of ASCII")
    return key
