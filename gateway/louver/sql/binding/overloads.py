"""Chooses among a function's or operator's signatures as PostgreSQL does, and types the result."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from louver.errors import NO_FUNCTION, Refusal
from louver.sql.binding.coercion import (
    PREFERRED,
    alike,
    coerce,
    common_base,
    common_type,
    converts,
    exactly,
    settle,
)
from louver.sql.tree import Column, Constant, Expr
from louver_connectors.types import SqlType, array_of

RANGES = {
    "int4range": "int4", "int8range": "int8", "numrange": "numeric",
    "daterange": "date", "tsrange": "timestamp", "tstzrange": "timestamptz",
}  # fmt: skip
_KEEPS_SCALE = frozenset({"abs", "@", "sum", "min", "max"})
_WHOLE = frozenset({"ceil", "ceiling", "floor", "sign", "div", "round", "trunc", "factorial"})


class Signature(NamedTuple):
    kind: str
    parameters: tuple[SqlType, ...]
    result: SqlType
    variadic: bool
    polymorphic: bool


class Resolved(NamedTuple):
    kind: str
    type: SqlType
    args: tuple[Expr, ...]


@cache
def _type(name: str) -> SqlType:
    if name.startswith("("):
        fields = (field.split(":") for field in name[1:-1].split(","))
        return SqlType("record", fields=tuple((field, _type(type)) for field, type in fields))
    return array_of(SqlType(name[:-2])) if name.endswith("[]") else SqlType(name)


@cache
def signatures() -> dict[str, list[Signature]]:
    table: dict[str, list[Signature]] = {}
    for line in files(__package__).joinpath("signatures.txt").read_text("utf-8").splitlines():
        if line and not line.startswith("#"):
            kind, name, *written = line.split()
            for parameters, _, result in (signature.partition(">") for signature in written):
                types = tuple(_type(type) for type in parameters.removesuffix("...").split(",") if type)
                table.setdefault(name, []).append(
                    Signature(kind, types, _type(result), "..." in parameters, "any" in parameters)
                )
    return table


def is_operator(name: str) -> bool:
    return name[0] in "+-*/<>=~!@#%^&|`?"


def resolve(name: str, args: Sequence[Expr]) -> Resolved:
    """The one signature that fits, with `args` converted to it."""
    signature = _choose(name, tuple(arg.type.bare for arg in args))
    parameters = _parameters(signature, len(args))
    if not signature.polymorphic:
        return _resolved(name, signature.kind, signature.result, tuple(map(coerce, args, parameters)))
    actual = _instantiate(parameters, [arg.type for arg in args])
    assert actual is not None
    # An array takes part by its elements.
    compatible = [
        Column(arg.type.element, 0, 0) if arg.type.element and parameter.name.endswith("array") else arg
        for arg, parameter in zip(args, parameters, strict=True)
        if parameter.name == "anycompatible" or (parameter.name == "anycompatiblearray" and arg.type.element)
    ]
    if "anycompatible" in actual:
        open_array = any(arg.type.name == "unknown" for arg in args if arg not in compatible)
        common = common_type(compatible, name)
        actual["anycompatible"] = common.bare if open_array else common
        actual["anycompatiblearray"] = array_of(actual["anycompatible"])
    converted = tuple(
        _convert(arg, parameter, actual) for arg, parameter in zip(args, parameters, strict=True)
    )
    result = _without_length(actual.get(signature.result.name, signature.result))
    return Resolved(signature.kind, result, converted)


def _resolved(name: str, kind: str, result: SqlType, args: tuple[Expr, ...]) -> Resolved:
    return Resolved(
        kind, SqlType("numeric", scale=_scale(name, args)) if result.name == "numeric" else result, args
    )


def _convert(arg: Expr, parameter: SqlType, actual: dict[str, SqlType]) -> Expr:
    if parameter.name == "any":
        return settle(arg)
    if parameter.name.startswith("anycompatible"):
        return exactly(arg, actual[parameter.name])
    if parameter.name.startswith("any") and parameter.name not in actual:
        raise Refusal("42804", "could not determine polymorphic type because input has type unknown")
    return coerce(arg, actual.get(parameter.name, parameter))


def _without_length(type: SqlType) -> SqlType:
    if type.element:
        return array_of(_without_length(type.element))
    return type if type.size is None else SqlType(type.name, scale=type.scale)


def _scale(name: str, args: Sequence[Expr]) -> int | None:
    """The number of decimals of a numeric result, where it is the same for all values."""
    scales = [arg.type.scale if arg.type.name == "numeric" else 0 for arg in args]
    if name in ("round", "trunc") and len(args) == 2:
        digits = args[1].text if isinstance(args[1], Constant) else None
        return (
            max(0, int(digits)) if digits and len(digits) < 4 and digits.removeprefix("-").isdigit() else None
        )
    if name in _WHOLE:
        return 0
    if name == "extract":
        unit = args[0].text if isinstance(args[0], Constant) else None
        fractional = not unit or unit.lower().startswith(("s", "mil", "ms", "ep", "j"))
        return None if fractional else 0
    known = [scale for scale in scales if scale is not None]
    if len(known) < len(scales):
        return None
    if name == "*":
        return sum(known)
    return max(known) if name in ("+", "-", "%", "mod") or name in _KEEPS_SCALE else None


def _parameters(signature: Signature, count: int) -> tuple[SqlType, ...]:
    parameters = signature.parameters
    return parameters + parameters[-1:] * (count - len(parameters)) if signature.variadic else parameters


def _instantiate(parameters: Sequence[SqlType], types: Sequence[SqlType]) -> dict[str, SqlType] | None:
    """What each polymorphic type stands for in this call; None if the arguments do not fit."""
    elements: list[SqlType] = []
    compatible: list[SqlType] = []
    actual: dict[str, SqlType] = {}
    for parameter, type in zip(parameters, types, strict=True):
        name = parameter.name
        if not name.startswith("any"):
            if not converts(type, parameter):
                return None
        elif name == "anycompatible" or (name == "anycompatiblearray" and type.name == "unknown"):
            compatible.append(type)
        elif type.name == "unknown" or name == "any":
            continue
        elif name == "anyrange":
            if type.name not in RANGES:
                return None
            actual[name] = type
            elements.append(SqlType(RANGES[type.name]))
        elif name in ("anyarray", "anycompatiblearray"):
            if not type.element:
                return None
            (elements if name == "anyarray" else compatible).append(type.element)
        else:
            elements.append(type)
    names = {parameter.name for parameter in parameters}
    if elements:
        element = elements[0]
        needs_scalar = names & {"anynonarray", "anyarray"}
        if not all(alike(element, other) for other in elements) or (needs_scalar and element.element):
            return None
        if ("anyenum" in names and not element.enum) or ("anyrange" in names and "anyrange" not in actual):
            return None
        actual |= dict.fromkeys(("anyelement", "anynonarray", "anyenum"), element) | {
            "anyarray": array_of(element)
        }
    elif "anyenum" in names:
        return None
    if compatible:
        common = common_base(compatible)
        if isinstance(common, tuple) or ("anycompatiblearray" in names and common.element):
            return None
        actual["anycompatible"] = common
    return actual


@lru_cache(maxsize=8192)
def _choose(name: str, types: tuple[SqlType, ...]) -> Signature:
    fitting = {
        parameters: signature
        for signature in signatures().get(name, ())
        if len(parameters := _parameters(signature, len(types))) == len(types)
        and _instantiate(parameters, types) is not None
    }
    known = [type for type in types if type.name != "unknown"]
    if is_operator(name) and len(types) == 2 and len(known) == 1 and (known[0], known[0]) in fitting:
        return fitting[known[0], known[0]]
    left = list(fitting)
    left = _best(left, (sum(map(alike, types, parameters)) for parameters in left))
    left = _best(left, (sum(map(_is_exact_or_preferred, types, parameters)) for parameters in left))
    if len(left) > 1:
        left = _guess_unknowns(left, types)
    if len(left) > 1 and known and all(alike(known[0], type) for type in known):
        left = [p for p in left if _instantiate(p, known[:1] * len(types)) is not None] or left
    if len(left) == 1:
        return fitting[left[0]]
    shown = [type.display for type in types]
    state = "is not unique" if left else "does not exist"
    message = f"function {name}({', '.join(shown)}) {state}"
    if is_operator(name):
        message = f"operator {state}: {' '.join([*shown[:-1], name, shown[-1]])}"
    raise Refusal("42725" if left else NO_FUNCTION, message, "You might need to add explicit type casts.")


Candidates = list[tuple[SqlType, ...]]


def _best(candidates: Candidates, scores: Iterable[int]) -> Candidates:
    scored = list(zip(scores, candidates, strict=True))
    top = max((score for score, _ in scored), default=0)
    return [candidate for score, candidate in scored if score == top]


def _category(parameter: SqlType) -> str:
    return "P" if parameter.name.startswith("any") else parameter.category


def _is_exact_or_preferred(type: SqlType, parameter: SqlType) -> bool:
    preferred = parameter.name in PREFERRED and parameter.category == type.category
    return type.name != "unknown" and (preferred or alike(type, parameter))


def _guess_unknowns(candidates: Candidates, types: Sequence[SqlType]) -> Candidates:
    """An untyped constant leans to text, or else to the one category that all candidates take there."""
    kept = candidates
    for position in (position for position, type in enumerate(types) if type.name == "unknown"):
        categories = {_category(candidate[position]) for candidate in candidates}
        if "S" not in categories and len(categories) > 1:
            return candidates
        category = "S" if "S" in categories else categories.pop()
        offered = {c[position] for c in candidates if _category(c[position]) == category}
        offered = {type for type in offered if type.name in PREFERRED} or offered
        kept = [candidate for candidate in kept if candidate[position] in offered]
    return kept or candidates
