"""Numbers, durations and rates, read exactly."""

import re
from decimal import Decimal
from fractions import Fraction

from louver_policies.model import Rate
from louver_policies.nodes import Node

_DIGITS = r"[0-9](?:_?[0-9]){0,39}"
_NUMBER = rf"[-+]?(?:{_DIGITS}(?:\.[0-9]{{0,40}})?|\.[0-9]{{1,40}})(?:[eE][-+]?[0-9]{{1,2}})?"
_QUANTITY = re.compile(rf"({_NUMBER})? ?([A-Za-z]*)")
_LARGEST = 2**63 - 1

_SECONDS = {
    name: Fraction(seconds)
    for names, seconds in (
        ("ms millisecond milliseconds", "1/1000"),
        ("s sec second seconds", 1),
        ("m min minute minutes", 60),
        ("h hr hour hours", 3600),
        ("d day days", 86400),
        ("w week weeks", 7 * 86400),
    )
    for name in names.split()
}
_COUNTS = {"": Fraction(1)}
_BYTES = _COUNTS | {
    "b": Fraction(1),
    **{f"{prefix}b": Fraction(1000**power) for power, prefix in enumerate("kmgt", 1)},
    **{f"{prefix}ib": Fraction(1024**power) for power, prefix in enumerate("kmgt", 1)},
}


def as_number(text: str) -> Decimal | None:
    """Equal numbers come out alike, however they were spelled."""
    if not re.fullmatch(_NUMBER, text):
        return None
    plain = f"{Decimal(text):f}"
    return Decimal(plain.rstrip("0").rstrip(".") if "." in plain else plain) or Decimal(0)


def number(node: Node, what: str) -> Decimal:
    value = as_number(node.name(f"a number for {what}"))
    if value is None:
        node.fail(f'{what} must be a number such as 1500, 0.5 or 1e-6, not "{node.value}"')
    return Decimal(1) if value is None else value


def positive(node: Node, what: str) -> Decimal:
    value = number(node, what)
    if value <= 0:
        node.fail(f"{what} must be more than 0")
    return value


def whole(node: Node, what: str, least: int = 1, most: int = _LARGEST) -> int:
    value = number(node, what)
    if least <= value <= most and value == int(value):
        return int(value)
    node.fail(f"{what} must be a whole number from {least} to {most:,}")
    return least


def duration(node: Node, what: str) -> Fraction:
    """In seconds."""
    seconds = as_seconds(node.name(f"a duration for {what}"))
    if seconds is None:
        node.fail(f'{what} must be a duration with its unit, such as 60s or 1 hour, not "{node.value}"')
    return seconds or Fraction(1)


def as_seconds(text: str) -> Fraction | None:
    return _quantity(text, _SECONDS)


def size(node: Node, what: str) -> int:
    """In bytes."""
    amount = _quantity(node.name(f"a size for {what}"), _BYTES)
    if not amount or amount < 1:
        node.fail(f'{what} must be a size such as 200KB or 4MB, or none, not "{node.value}"')
    return int(amount or 1)


def rate(node: Node, what: str) -> Rate:
    count, _, period = node.name(f"a rate for {what}").partition("/")
    amount = _quantity(count, _BYTES if what == "bytes" else _COUNTS)
    seconds = _SECONDS.get(period.strip().lower()) or _quantity(period, _SECONDS)
    if amount and seconds and amount >= 1 and seconds.denominator == 1:
        return Rate(int(amount), int(seconds))
    example = "2GB/hour" if what == "bytes" else "600/minute"
    node.fail(f'{what} must be a rate such as {example}, or none, not "{node.value}"')
    return Rate(1, 1)


def _quantity(text: str, units: dict[str, Fraction]) -> Fraction | None:
    match = _QUANTITY.fullmatch(text.strip())
    if not match or not match[1] or match[2].lower() not in units:
        return None
    amount = Fraction(Decimal(match[1])) * units[match[2].lower()]
    return amount if 0 < amount <= _LARGEST else None
