"""Reads a role's limits and the budgets that statistics are paid from."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

from louver_policies import quantities
from louver_policies.model import DEFAULT_KIND, Budget, Limits, Rate
from louver_policies.nodes import Node

DEFAULT_LIMITS = Limits(Rate(6000, 60), Rate(10_000_000, 3600), Rate(2_000_000_000, 3600), 60.0)

# What many users can be held to together. Nothing is limited there unless the policy says so.
_SHARED = (
    *("requests", "rows", "bytes", "new_rows", "tokens", "query_time"),
    *("concurrent_queries", "concurrent_calls"),
)
_NO_LIMITS = Limits(None, None, None, None, tokens=None, concurrent_calls=None, new_rows=None)


def _time_rate(node: Node, key: str) -> Rate:
    """In milliseconds."""
    time, _, period = node.name(f"a rate for {key}").partition("/")
    amount, seconds = (
        quantities.as_seconds(time),
        quantities.as_seconds(period) or quantities.as_seconds(f"1{period}"),
    )
    if amount and seconds and seconds.denominator == 1:
        return Rate(math.ceil(1000 * amount), int(seconds))
    node.fail(f'{key} must be a time in a period, such as 10m/hour, or none, not "{node.value}"')
    return Rate(1, 1)


def _shared(node: Node, key: str) -> Limits:
    return read_limits(node.fields(*_SHARED).known, _NO_LIMITS)


_LIMITS: Mapping[str, Callable[[Node, str], object]] = {
    "requests": quantities.rate,
    "rows": quantities.rate,
    "bytes": quantities.rate,
    "new_rows": quantities.rate,
    "timeout": lambda node, key: float(quantities.duration(node, key)),
    "prompt_size": quantities.size,
    "output_tokens": quantities.whole,
    "tokens": quantities.rate,
    "concurrent_calls": quantities.whole,
    "concurrent_queries": quantities.whole,
    "query_time": _time_rate,
    "per_role": _shared,
    "per_address": _shared,
}
_RENEWALS: tuple[Literal["never", "monthly", "quarterly", "yearly"], ...] = (
    "never",
    "monthly",
    "quarterly",
    "yearly",
)


def read_limits(entries: Mapping[str, Node], defaults: Limits) -> Limits:
    given: dict[str, Any] = {}
    for key, node in entries.items():
        if node.beside(key).one_of(_LIMITS, "limit"):
            given[key] = None if node.value == "none" else _LIMITS[key](node, key)
    return replace(defaults, **given)


def read_budget(name: str, node: Node) -> Budget:
    fields = node.fields(
        "epsilon", "delta", "queries", "all_users_epsilon", "all_users_delta", "renews", "replay", "protects"
    )
    delta = _delta(fields.get("delta", "1e-6"), "delta")
    pooled_epsilon = pooled_delta = None
    if fields.get("all_users_epsilon", "none").value != "none":
        pooled_epsilon = quantities.positive(fields["all_users_epsilon"], "all_users_epsilon")
        pooled = fields.get("all_users_delta", f"{10 * delta:e}")
        pooled_delta = _delta(pooled, "all_users_delta (10 times delta, unless it is set)")
        if delta and not pooled_delta:
            pooled.fail("all_users_delta cannot be 0 unless delta is 0")
    elif "all_users_delta" in fields:
        fields["all_users_delta"].fail("all_users_delta limits nothing without all_users_epsilon")
    replay = fields.get("replay", "1 hour")
    return Budget(
        name,
        quantities.positive(fields["epsilon"], "epsilon"),
        delta,
        quantities.whole(fields.get("queries", "100"), "queries"),
        pooled_epsilon,
        pooled_delta,
        fields.get("renews", "never").one_of(_RENEWALS, "renewal") or "never",
        Fraction(0)
        if replay.value == "never"
        else quantities.duration(replay, "replay, unless it is never,"),
        fields.get("protects", DEFAULT_KIND).name("a kind of person"),
        node.place,
    )


def _delta(node: Node, what: str) -> Decimal:
    delta = quantities.number(node, what)
    if not 0 <= delta < 1:
        node.fail(f"{what} must be at least 0 and less than 1; 1e-6 is usual")
    return Decimal(0) if node.failed else delta
