"""Reads the classifiers that roles may call: what leaves them, and which inputs are possible."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Final, Literal

from louver_policies import quantities
from louver_policies.models import read_api_key, read_url
from louver_policies.nodes import Node
from louver_policies.problems import Place
from louver_policies.relations import Relation, read_relation

API: Final = "open-inference"
MOST_FEATURES: Final = 1_000_000

_PATH_PART: Final = re.compile(r"(?!\.+$)[^/\s]+")


@dataclass(frozen=True)
class Outputs:
    """`amount` is the decimals that are kept, or how many classes are named."""

    kind: Literal["label", "decimals", "top", "scores"]
    amount: int = 0


@dataclass(frozen=True)
class Feature:
    """It stands for `count` neighbouring values of a row, as the pixels of an image do."""

    name: str
    count: int = 1
    between: tuple[Decimal, Decimal] | None = None
    values: tuple[str, ...] | None = None
    whole: bool = False


@dataclass(frozen=True)
class Smoothing:
    """`samples` noisy copies of a row certify it. A call upstream carries at most `batch` of them."""

    sigma: float
    samples: int
    alpha: float
    batch: int


@dataclass(frozen=True)
class Classifier:
    """`upstream` is its server's name for it, and `timeout` is in seconds.

    `scores` names the upstream's output, where that is not its first. `inputs` are in the order of a row's
    values, and are empty where the policy declares none.
    """

    name: str
    url: str = field(repr=False)
    api_key: str | None = field(repr=False)
    upstream: str
    timeout: float
    scores: str | None
    outputs: Outputs
    inputs: tuple[Feature, ...]
    relations: tuple[Relation, ...]
    smoothing: Smoothing | None
    place: Place


def read_classifiers(models: Mapping[str, Node]) -> dict[str, Classifier]:
    """Those of the policy's models that speak the Open Inference Protocol."""
    return {
        name: _classifier(name, node)
        for name, node in models.items()
        if isinstance(node.value, dict) and "api" in node.value and node.value["api"].value == API
    }


def _classifier(name: str, node: Node) -> Classifier:
    fields = node.fields(
        "api", "url", "api_key", "model", "timeout", "scores", "outputs", "inputs", "relations", "smoothing"
    )
    upstream = fields.get("model", name).name("the upstream's name for the model")
    if not (_PATH_PART.fullmatch(name) and _PATH_PART.fullmatch(upstream)):
        node.beside(name).fail("a classifier's name is part of a URL, so it cannot hold a slash or a space")
    outputs = _outputs(fields.get("outputs", "label"))
    inputs = tuple(_feature(name, node) for name, node in fields.get("inputs").entries().items())
    counts = {feature.name: feature.count for feature in inputs}
    if "smoothing" in fields and outputs.kind != "label":
        fields["outputs"].fail("a smoothed model gives a label and its radius, so outputs must be label")
    return Classifier(
        name,
        read_url(fields["url"], "http://host:8080"),
        read_api_key(fields["api_key"]) if "api_key" in fields else None,
        upstream,
        float(quantities.duration(fields.get("timeout", "60s"), "timeout")),
        fields["scores"].name("the upstream's name for its scores") if "scores" in fields else None,
        outputs,
        inputs,
        tuple(read_relation(item, counts) for item in fields.get("relations").items()),
        _smoothing(fields["smoothing"]) if "smoothing" in fields else None,
        node.place,
    )


def _outputs(node: Node) -> Outputs:
    given = node.fields("decimals", "top").known if isinstance(node.value, dict) else {}
    if list(given) == ["decimals"]:
        return Outputs("decimals", quantities.whole(given["decimals"], "decimals", 0, 15))
    if list(given) == ["top"]:
        return Outputs("top", quantities.whole(given["top"], "top"))
    if node.value not in ("label", "scores"):
        node.fail("outputs must be one of: label, {decimals: 1}, {top: 3}, scores")
    return Outputs("scores" if node.value == "scores" else "label")


def _feature(name: str, node: Node) -> Feature:
    if node.value == "any":
        return Feature(name)
    if not isinstance(node.value, dict):
        node.fail("a feature is any, or has a form such as {between: [18, 99]} or {values: [0, 1]}")
    fields = node.fields("between", "values", "whole", "count")
    between = values = None
    if "between" in fields:
        ends = [quantities.number(end, "an end of the range") for end in fields["between"].items()]
        if len(ends) == 2 and ends[0] <= ends[1]:
            between = ends[0], ends[1]
        else:
            fields["between"].fail("between takes the least value and then the greatest: [18, 99]")
    if "values" in fields:
        values = tuple(item.text("a value") for item in fields["values"].items())
        if not values:
            fields["values"].fail("values needs at least one value")
    whole = fields.get("whole", "false").one_of(("true", "false"), "choice") == "true"
    count = quantities.whole(fields.get("count", "1"), "count", most=MOST_FEATURES)
    return Feature(name, count, between, values, whole)


def _smoothing(node: Node) -> Smoothing:
    fields = node.fields("sigma", "samples", "alpha", "batch")
    alpha = quantities.number(fields.get("alpha", "0.001"), "alpha")
    samples = quantities.whole(fields.get("samples", "1000"), "samples", most=1_000_000)
    if not 0 < alpha < Decimal("0.5"):
        fields["alpha"].fail("alpha must be more than 0 and less than 0.5; 0.001 is usual")
    elif "samples" in fields and float(alpha) ** (1 / samples) <= 0.5:
        fields["samples"].fail(f"so few samples can certify nothing at alpha {alpha}; 1000 is usual")
    return Smoothing(
        float(quantities.positive(fields["sigma"], "sigma")),
        samples,
        float(alpha),
        quantities.whole(fields.get("batch", "2000"), "batch", most=100_000),
    )
