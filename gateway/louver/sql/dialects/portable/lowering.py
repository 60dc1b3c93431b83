"""Says each expression in fewer and simpler terms, so that each dialect has few to spell.

Constants come out in canonical form, instants in UTC. An argument that must be constant becomes part of
the name, as in `extract year`. Whatever has no rule here is left as it is, for the dialect to refuse.
"""

import re
from collections.abc import Callable
from functools import reduce

from msgspec.structs import replace

from louver.sql.binding.coercion import coerce
from louver.sql.castable import CASTABLE, STRAY
from louver.sql.dialects.portable.calendar import MOMENTS, STEPS, Calendar
from louver.sql.dialects.portable.constants import in_canonical_form, number_of
from louver.sql.tree import Aggregate, Call, Cast, Constant, Expr, Node, Query, Window
from louver.sql.walk import FALSE, TRUE, conjuncts, rewrite, text_of
from louver_connectors.types import (
    BOOL,
    FLOAT8,
    FLOATS,
    INT4,
    INT8,
    INTEGERS,
    NUMERIC,
    TEXT,
    TIMESTAMP,
    TIMESTAMPTZ,
    SqlType,
)
from louver_connectors.values.nested import read_array

COMPARISONS = frozenset({"=", "<>", "<", "<=", ">", ">="})
TEXTS = frozenset({"text", "varchar"})

_WHOLE = SqlType("numeric", scale=0)
_SYNONYMS = {
    "@": "abs",
    "^": "power",
    "^@": "starts_with",
    "|/": "sqrt",
    "ceiling": "ceil",
    "char_length": "length",
    "character_length": "length",
    "mod": "%",
    "pow": "power",
    "substring": "substr",
    "position": "strpos",
    "bool_and": "min",
    "every": "min",
    "bool_or": "max",
    "stddev": "stddev_samp",
    "variance": "var_samp",
}


def _test(name: str, *args: Expr) -> Call:
    return Call(BOOL, name, args)


def _when(condition: Expr, value: Expr) -> Call:
    return Call(value.type, "case", (condition, value, Constant(value.type, None)))


def spell_out_aggregates(query: Query) -> Query:
    """No FILTER is left, and no exact average: that is a sum, a count and a division."""

    def spell_out(node: Node) -> Node:
        if not isinstance(node, Aggregate | Window):
            return node
        node = replace(node, name=_SYNONYMS.get(node.name, node.name))
        if condition := node.filter:
            first, *rest = node.args or (TRUE,)
            node = replace(node, args=(_when(condition, first), *rest), filter=None)
        if node.name == "avg" and node.type.name == "numeric":
            given = node.args[0].type
            type = {"int8": _WHOLE, "numeric": SqlType("numeric", scale=given.scale)}.get(given.name, INT8)
            total, count = replace(node, name="sum", type=type), replace(node, name="count", type=INT8)
            return Call(NUMERIC, "average", (coerce(total, NUMERIC), coerce(count, NUMERIC)))
        if node.type == FLOAT8 and node.args and node.args[0].type.name == "float4":
            return replace(node, args=(coerce(node.args[0], FLOAT8),))
        return node

    return rewrite(query, spell_out)


def lower(query: Query, timezone: str) -> Query:
    return rewrite(query, _Lowering(timezone).node)


class _Lowering:
    def __init__(self, timezone: str) -> None:
        self.timezone = timezone
        self.calendar = Calendar(timezone)

    def node(self, node: Node) -> Node:
        match node:
            case Constant():
                return self.constant(node)
            case Cast():
                return self.cast(node)
            case Call():
                node = replace(node, name=_SYNONYMS.get(node.name, node.name))
                if node.name in STEPS:
                    return STEPS[node.name](self.calendar, node) or node
                rule = _RULES.get(node.name) or (
                    _Lowering.quantified if node.name[-4:] in (" any", " all") else None
                )
                return (rule and rule(self, node)) or node
        return node

    def constant(self, node: Constant) -> Constant:
        return in_canonical_form(node, self.timezone)

    def cast(self, node: Cast) -> Expr:
        operand, target = node.operand, node.type
        source = operand.type
        if isinstance(operand, Constant):
            given, wanted = (source.element or source).name, (target.element or target).name
            readable = source.name in TEXTS or (
                given in INTEGERS and wanted in INTEGERS | FLOATS | {"numeric"}
            )
            readable |= source.name in ("date", "timestamp") and target.name == "timestamptz"
            if operand.text is None or (readable and target.size is None):
                return self.constant(Constant(target, operand.text))
        if target.name == "varchar" and target.size:
            text = operand if source.name in TEXTS else self.cast(Cast(TEXT, operand))
            fits = source.name == "varchar" and (source.size or target.size + 1) <= target.size
            return text if fits else Call(target, "left", (text, Constant(INT4, str(target.size))))
        if source.name in TEXTS and target.size is None and _is_guarded(operand, target):
            return Call(target, f"read {target.name}", (operand,))
        return self.calendar.cast(node) or node

    def converted(self, value: Expr, type: SqlType) -> Expr:
        return value if value.type.name == type.name else self.cast(Cast(type, value))

    # Rules. One that gives None leaves the call as it is.

    def comparison(self, node: Call) -> Expr | None:
        names = {arg.type.name for arg in node.args}
        if len(names) == 1 or not names <= MOMENTS:
            return None
        type = TIMESTAMPTZ if "timestamptz" in names else TIMESTAMP
        return replace(node, args=tuple(self.converted(arg, type) for arg in node.args))

    def quantified(self, node: Call) -> Expr | None:
        (value, array), (operator, quantifier) = node.args, node.name.rsplit(" ", 1)
        if isinstance(array, Call) and array.name == "array":
            members = array.args
        elif isinstance(array, Constant) and (element := array.type.element):
            if array.text is None:
                return Constant(BOOL, None)
            members = tuple(self.constant(Constant(element, text)) for text in read_array(array.text)[1])
        else:
            return None
        if not members:
            return self.constant(FALSE if quantifier == "any" else TRUE)
        if node.name in ("= any", "<> all"):
            among = self.node(_test("in", value, *members))
            assert isinstance(among, Expr)
            return among if quantifier == "any" else _test("not", among)
        tests = [self.node(_test(operator, value, member)) for member in members]
        return _test("or" if quantifier == "any" else "and", *(t for t in tests if isinstance(t, Expr)))

    def truth(self, node: Call) -> Expr:
        value = node.args[0] if node.name == "is true" else _test("not", *node.args)
        return _test("coalesce", value, self.constant(FALSE))

    def nullif(self, node: Call) -> Expr:
        equal = _test("=", *node.args)
        return Call(
            node.type, "case", (self.comparison(equal) or equal, Constant(node.type, None), node.args[0])
        )

    def extreme(self, node: Call) -> Expr:
        """Elsewhere one NULL makes the result NULL; PostgreSQL skips it."""

        def pair(one: Expr, other: Expr) -> Expr:
            one, other = (other, one) if text_of(one) is not None and not ordered else (one, other)
            first = Call(node.type, "coalesce", (one, other))
            second = other if text_of(other) is not None else Call(node.type, "coalesce", (other, one))
            return Call(node.type, f"strict {node.name}", (first, second))

        # Of two equal numbers PostgreSQL shows the first, with its scale.
        ordered = node.type.name == "numeric" and node.type.scale is None
        return reduce(pair, node.args)

    def concatenation(self, node: Call) -> Expr | None:
        if node.type.name != "text":
            return None
        parts = [self.converted(arg, TEXT) for arg in node.args]
        if node.name == "concat":
            if any(arg.type == BOOL for arg in node.args):
                return None
            parts = [Call(TEXT, "coalesce", (part, Constant(TEXT, ""))) for part in parts]

        def pair(left: Expr, right: Expr) -> Expr:
            one, other = text_of(left), text_of(right)
            return (
                Call(TEXT, "||", (left, right))
                if one is None or other is None
                else Constant(TEXT, one + other)
            )

        return reduce(pair, parts)

    def like(self, node: Call) -> Expr | None:
        value, pattern = node.args
        text = text_of(pattern)
        if text is None or not re.fullmatch(r"(?s)(?:[^\\]|\\.)*+", text):
            return None
        if node.name.endswith("*"):
            if not text.isascii():
                return None
            value, pattern = Call(TEXT, "lower", (value,)), Constant(TEXT, text.lower())
        like = _test("like", value, pattern)
        return _test("not", like) if node.name.startswith("!") else like

    def piece(self, node: Call) -> Expr | None:
        """Engines disagree on positions and lengths that are not positive."""
        known = [number_of(number) for number in node.args[1:]]
        if not all(number and 0 < number < 2**30 for number in known):
            return replace(node, name=f"unusual {node.name}")
        return None

    def replacement(self, node: Call) -> Expr | None:
        usual = text_of(node.args[1]) and (
            node.name != "split_part" or 0 < (number_of(node.args[2]) or 0) < 100
        )
        return None if usual else replace(node, name=f"unusual {node.name}")

    def repetition(self, node: Call) -> Expr | None:
        """Only what the masks need, a short text: no engine makes strings as long as PostgreSQL's."""
        count = node.args[1]
        if isinstance(count, Call) and count.name == "-":
            count = count.args[0] if (number_of(count.args[-1]) or -1) > 0 else count
        short = 0 <= (number_of(count) or -1) <= 1000 or (isinstance(count, Call) and count.name == "length")
        return (
            None if short and len(text_of(node.args[0]) or "") == 1 else replace(node, name="unusual repeat")
        )

    def match(self, node: Call) -> Expr | None:
        """Each engine has its own regular expressions, so only those known to mean the same are written."""
        known = text_of(node.args[-1]) in (*CASTABLE.values(), STRAY)
        return replace(node, name="matches") if known else None


def _is_guarded(text: Expr, target: SqlType) -> bool:
    """Whether `text` is NULL unless it is in the plain form that all engines read alike."""
    if not (isinstance(text, Call) and text.name == "case" and target.name in CASTABLE):
        return False
    condition, value, *rest = text.args
    guard = _test("matches", value, Constant(TEXT, CASTABLE[target.name]))
    return rest == [Constant(text.type, None)] and guard in conjuncts(condition)


_RULES: dict[str, Callable[[_Lowering, Call], Expr | None]] = {
    **dict.fromkeys([*COMPARISONS, "in", "is distinct from"], _Lowering.comparison),
    **dict.fromkeys(["is true", "is false"], _Lowering.truth),
    **dict.fromkeys(["greatest", "least"], _Lowering.extreme),
    **dict.fromkeys(["||", "concat"], _Lowering.concatenation),
    **dict.fromkeys(["~~", "!~~", "~~*", "!~~*"], _Lowering.like),
    **dict.fromkeys(["left", "right", "substr"], _Lowering.piece),
    **dict.fromkeys(["replace", "split_part"], _Lowering.replacement),
    "nullif": _Lowering.nullif,
    "repeat": _Lowering.repetition,
    "~": _Lowering.match,
}
