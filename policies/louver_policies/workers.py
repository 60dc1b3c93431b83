"""Reads the workers to which roles may send encrypted jobs. No problem repeats a URL or a key."""

from dataclasses import dataclass, field

from louver_policies.models import read_api_key, read_url
from louver_policies.nodes import Node
from louver_policies.problems import Place


@dataclass(frozen=True)
class Worker:
    """`models` are those of the policy's classifiers whose exact scores it may give, encrypted."""

    name: str
    url: str = field(repr=False)
    api_key: str = field(repr=False)
    models: frozenset[str]
    place: Place


def read_worker(name: str, node: Node) -> Worker:
    fields = node.fields("url", "api_key", "models")
    models = frozenset(item.name("a model's name") for item in fields.get("models").items())
    url = read_url(fields["url"], "https://host:8500")
    return Worker(name, url, read_api_key(fields["api_key"]), models, node.place)
