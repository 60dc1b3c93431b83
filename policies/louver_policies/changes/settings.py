"""What is gained or lost by all but tables: users, budgets, limits, models and the rest.

Any dataclass is compared field by field, so a setting that the tables here do not know is still reported,
as a gain. A field that is kept out of `repr` is secret: that it changed is said, and never to what.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from datetime import datetime
from typing import Any, Final

from louver_policies.changes.change import Change, Effect
from louver_policies.changes.sight import mask_effect
from louver_policies.joint import Joint
from louver_policies.mask_syntax import spell
from louver_policies.masks import CLEAR
from louver_policies.model import Budget, LanguageModel, Limits, Rate, Role, Source, User
from louver_policies.oidc import Oidc
from louver_policies.tags import Tag

# Which way a field leans: whether more of it is a gain, a loss or neither. Any other may be a gain both ways.
_LEANINGS: Final[dict[str, Effect]] = {
    **dict.fromkeys(("reveals", "looks_up", "models", "assesses", "workers", "functions", "jobs"), "gain"),
    **dict.fromkeys(("roles", "acts_for", "administrator", "administrators", "audiences", "until"), "gain"),
    **dict.fromkeys(("epsilon", "delta", "all_users_epsilon", "all_users_delta", "renews"), "gain"),
    **dict.fromkeys(("prompts", "default", "passes_attachments", "allow", "kind", "amount"), "gain"),
    **dict.fromkeys((field.name for field in fields(Limits)), "gain"),
    **dict.fromkeys(("enforced", "known_tags", "deny", "canaries", "kinds", "decoys", "require"), "loss"),
    **dict.fromkeys(("slow_for", "block_for", "relations"), "loss"),
    "separate": "gain",
    **dict.fromkeys(("queries", "replay", "connections", "finish_rows", "timeout", "deadline"), "neither"),
    **dict.fromkeys(("name", "listen", "file", "batch"), "neither"),
}
# The values of a mapping lean as it does, but for these: more claims that pass are a gain.
_INNER_LEANINGS: Final[dict[str, Effect | None]] = {"require": "gain", "kinds": None}
# Words, from the least that they give to the most.
_ORDERS: Final = (
    ("never", "yearly", "quarterly", "monthly"),
    ("refuse", "redact", "placeholder", "clear"),
    ("label", "top", "decimals", "scores"),
)
_LEFT_OUT: Final = frozenset({"place", "tables", "statistics", "sees", "capped"})
_SPELLINGS: Final = {
    "known_tags": "detection known",
    "ner": "detection ner",
    "passes_attachments": "attachments pass",
}
_OPPOSITES: Final[dict[Effect, Effect]] = {"gain": "loss", "loss": "gain", "neither": "neither"}
_PERIODS: Final = {1: "second", 60: "minute", 3600: "hour", 86400: "day"}

_Findings = Iterator[tuple[Effect, str]]


def compare(who: str, old: Any, new: Any, name: str = "") -> Iterator[Change]:
    if name == "definitions":
        findings = _ceilings(old, new)
    elif name or (old and new):
        findings = _differences(name, old, new, _LEANINGS.get(name), secret=False)
    else:
        findings = _coming_or_going(old, new)
    return (Change(who, effect, what) for effect, what in findings)


def _ceilings(old: Mapping[str, Tag], new: Mapping[str, Tag]) -> _Findings:
    """A ceiling shows nothing by itself; a role that goes up to it is reported on its own."""
    for tag in sorted(old.keys() | new.keys()):
        before, after = (tags[tag].at_most if tag in tags else CLEAR for tags in (old, new))
        if mask_effect(before, after):
            yield "neither", f"at_most of {tag}: now {spell(after)}; was {spell(before)}"


def _coming_or_going(old: Any, new: Any) -> _Findings:
    """Sources, models and workers give nothing until a role names them."""
    if not isinstance(thing := old or new, Role | User):
        yield "neither", "is new" if new else "is gone"
        return
    yield ("gain", "is new") if new else ("loss", "is gone")
    if isinstance(thing, User):
        bare: Any = replace(thing, roles=(), attributes={}, acts_for=(), administrator=False)
    else:
        nothing: dict[str, Any] = {
            f.name: frozenset() for f in fields(thing) if isinstance(getattr(thing, f.name), frozenset)
        }
        bare = replace(thing, budget=None, enforced=True, **nothing)
    yield from _differences("", bare, new, None, secret=False) if new else ()


def _differences(name: str, old: Any, new: Any, leaning: Effect | None, *, secret: bool) -> _Findings:
    # Comparing roles whole would write out each one's grants, which run to millions.
    if not isinstance(old, Role | Source) and old == new:
        return
    if is_dataclass(old) and type(old) is type(new) and not isinstance(old, Rate):
        yield from _fields(name, old, new)
    elif isinstance(old, Mapping) and isinstance(new, Mapping):
        inner = _INNER_LEANINGS.get(name.rpartition(" ")[2], leaning)
        for key in sorted(old.keys() | new.keys()):
            if key in old and key in new:
                yield from _differences(f"{name} {key}", old[key], new[key], inner, secret=secret)
            else:
                value = "" if secret else f": {_shown(new.get(key, old.get(key)))}"
                yield _having(leaning or "gain", key in new, f"{name} {key}{value}")
    elif leaning and isinstance(old, frozenset | tuple) and isinstance(new, frozenset | tuple):
        before, after = ({_shown(item) for item in items} for items in (old, new))
        for has, items in (True, after - before), (False, before - after):
            if items:
                yield _having(leaning, has, f"{name}: {len(items) if secret else ', '.join(sorted(items))}")
    elif secret or _shown(old) != _shown(new):
        values = "changes" if secret else f"now {_shown(new)}; was {_shown(old)}"
        yield _effect(old, new, leaning), f"{_SPELLINGS.get(name, name)}: {values}"


def _fields(name: str, old: Any, new: Any) -> _Findings:
    if isinstance(old, LanguageModel):
        # A kind that only one of them names falls under the other's default.
        kinds = old.prompts.keys() | new.prompts.keys()
        old, new = (replace(m, prompts={k: m.prompts.get(k, m.default) for k in kinds}) for m in (old, new))
    for field in fields(old):
        if field.name not in _LEFT_OUT:
            before, after = getattr(old, field.name), getattr(new, field.name)
            path, leaning = f"{name} {field.name}".strip(), _LEANINGS.get(field.name)
            if field.name == "budget" and not (before and after):
                yield from (
                    [_having("gain", bool(after), f"budget {_shown(before or after)}")]
                    if before or after
                    else ()
                )
            else:
                yield from _differences(path, before, after, leaning, secret=not field.repr)
    if isinstance(old, Source):
        for table in sorted(old.tables.keys() & new.tables.keys()):
            before, after = old.tables[table].decoys, new.tables[table].decoys
            yield from _differences(f"{table} decoys", before, after, "loss", secret=True)
    if isinstance(old, User) and old.roles and new.roles and old.roles[0] != new.roles[0]:
        yield "neither", f"default role: now {new.roles[0]}; was {old.roles[0]}"


def _having(leaning: Effect, has: bool, what: str) -> tuple[Effect, str]:
    verbs = ("gains", "loses") if leaning == "gain" else ("now has", "no longer has")
    return (leaning, f"{verbs[0]} {what}") if has else (_OPPOSITES[leaning], f"{verbs[1]} {what}")


def _effect(old: Any, new: Any, leaning: Effect | None) -> Effect:
    if leaning is None and new is None and isinstance(old, Oidc | Joint):
        return "loss"
    if leaning in (None, "neither"):
        return leaning or "gain"
    before, after = _sizes(old), _sizes(new)
    if before is None or after is None:
        return "gain"
    pairs = list(zip(before, after, strict=True) if leaning == "gain" else zip(after, before, strict=True))
    return "loss" if all(later <= earlier for earlier, later in pairs) else "gain"


def _sizes(value: Any) -> tuple[float, float] | None:
    """How much it allows at once, and in the long run. None, as a limit or a list, is no end."""
    match value:
        case None:
            return math.inf, math.inf
        case Rate(amount, seconds):
            return amount, amount / seconds
        case datetime():
            return value.timestamp(), 0
        case str():
            return next(((order.index(value), 0) for order in _ORDERS if value in order), None)
        case Limits() | frozenset() | tuple():
            return 0, 0
    return (value, 0) if hasattr(value, "as_integer_ratio") else None


def _shown(value: Any) -> str:
    match value:
        case None:
            return "none"
        case bool():
            return str(value).lower()
        case Rate(amount, seconds):
            return f"{amount}/{_PERIODS.get(seconds, f'{seconds}s')}"
        case Budget():
            return f"{value.name}, with epsilon {value.epsilon} and delta {value.delta}"
        case frozenset() | tuple():
            items = map(_shown, value)
            return f"[{', '.join(sorted(items) if isinstance(value, frozenset) else items)}]"
        case Mapping():
            return f"{{{', '.join(f'{key}: {_shown(item)}' for key, item in sorted(value.items()))}}}"
    if is_dataclass(value):
        shown = {f.name: getattr(value, f.name) for f in fields(value) if f.repr and f.name not in _LEFT_OUT}
        return _shown({name: item for name, item in shown.items() if item not in (None, ())})
    return str(value)
