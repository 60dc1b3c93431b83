"""The forms that a value takes in DuckDB's SQL: as it is held, as text, as JSON, as a list, and as a key.

Whatever DuckDB has no faithful type for is held as PostgreSQL's text (see `holding`). Such a value is
grouped by its `equal` form and sorted by its `order` form, never by itself.
"""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Final

import msgspec

from louver.errors import Refusal
from louver.sql.dialects.writer import Untranslatable, Writer
from louver.sql.literals import canonical
from louver.sql.tree import Call, Cast, Constant, Expr, Query
from louver_connectors.duckdb.failures import marked
from louver_connectors.duckdb.holding import MAX_DIGITS, from_text, held_as
from louver_connectors.quoting import literal
from louver_connectors.store import HOLE
from louver_connectors.types import INTEGERS, NUMBERS, STRINGS, TEXT, SqlType
from louver_connectors.values import nested

# SQL that costs nothing to repeat: a column, a variable, a parameter or a short constant.
_SIMPLE: Final = re.compile(
    rf"""[\w.]+|t\d+\."[^"]*"|{HOLE}\d+{HOLE}|'[^']{{0,200}}'"""
    r"|CAST\((?:[\w.]+|'[^']{0,200}') AS [\w(), ]+\)"
)
# A little before DuckDB's last, so that no time zone carries a timestamp past it.
LAST_YEAR: Final = 294000
# The time that DuckDB takes to plan a lambda doubles with each one around it.
_MAX_DEPTH: Final = 10
_BYTE_ORDER: Final = frozenset({"c", "posix", "ucs_basic", "pg_c_utf8", "pg_unicode_fast"})
_LANGUAGES: Final = frozenset(
    """
    af ar az be bg bn bs ca cs cy da de el en es et fa fi fr ga gl he hi hr hu hy id is it ja ka kk ko lt lv
    mk ms mt nb nl nn no pl pt ro ru sk sl sq sr sv sw ta th tr uk ur vi zh
    """.split()  # noqa: SIM905
)
_BEFORE_CHRIST: Final = r"regexp_replace({}, ' \(BC\)(.*)', '\1 BC')"
_TEXTS: Final = {
    "bool": "(CASE {0} WHEN true THEN 't' WHEN false THEN 'f' END)",
    "bytea": r"('\x' || lower(hex({0})))",
    "date": _BEFORE_CHRIST.format("CAST({0} AS VARCHAR)"),
    "timestamp": _BEFORE_CHRIST.format("CAST({0} AS VARCHAR)"),
    # Before 1973 some zones were seconds off the minute, which DuckDB leaves out.
    "timestamptz": "if(epoch_us(least({0}, '3000-01-01')) < 1e14 AND isfinite({0}),"
    " louver(['instant_text', CAST(epoch_us({0}) AS VARCHAR), {zone}]), CAST({0} AS VARCHAR))",
    "interval": "louver(['interval_of', CAST(year({0}) * 12 + month({0}) AS VARCHAR),"
    " CAST(day({0}) AS VARCHAR),"
    " CAST(hour({0}) * 3600000000 + minute({0}) * 60000000 + microsecond({0}) AS VARCHAR)])",
    "float8": r"if(abs({0}) < 1e15, regexp_replace(CAST({0} AS VARCHAR), '\.0$', ''),"
    " louver(['float8_out', CAST({0} AS VARCHAR)]))",
    "float4": "louver(['float4_out', CAST(CAST({0} AS DOUBLE) AS VARCHAR)])",
}
_TRIMMED: Final = "if(contains({0}, '.'), rtrim(rtrim({0}, '0'), '.'), {0})"
_DIGITS: Final = "lpad(CAST(strpos({0} || '.', '.') AS VARCHAR), 6, '0') || rtrim(replace({0}, '.', ''), '0')"
# The sign, the number of whole digits, then the digits; all mirrored for a negative number.
_NUMERIC_ORDER: Final = (
    "(CASE WHEN {0} IN ('Infinity', 'NaN') THEN {0} WHEN {0} = '-Infinity' THEN ''"
    f" WHEN prefix({{0}}, '-') THEN '-' || translate({_DIGITS}, '0123456789', '9876543210') || '~'"
    f" ELSE {_DIGITS} END)"
)
_ORDERED_AS_TEXT: Final = frozenset({"uuid", "char", "name", "bit", "varbit", "macaddr"})


class Sql(Expr, frozen=True):
    """A value that is written already."""

    text: str


def python(name: str, *texts: str, rows: bool = False) -> str:
    """A call of one of `louver_connectors.duckdb.functions`."""
    return f"louver{'_rows' * rows}([{', '.join([literal(name), *texts])}])"


def failing(sqlstate: str, message: str) -> str:
    """A value of any type that raises this error. DuckDB's own `error` is volatile, which windows refuse."""
    return f"[NULL][CAST({literal(marked(sqlstate, message))} AS BIGINT)]"


def is_decimal(type: SqlType) -> bool:
    return held_as(type).startswith("DECIMAL")


def check_constant(text: str, type: SqlType) -> None:
    """DuckDB would fail on a constant beyond its range only at a row that needs it, which may be hidden."""
    if type.element:
        for element in filter(None, nested.read_array(text).elements):
            check_constant(element, type.element)
    elif is_decimal(type):
        whole = text.lstrip("-0").partition(".")[0]
        if not text[-1].isdigit() or len(whole) + (type.scale or 0) > MAX_DIGITS:
            raise Refusal(
                "22003", "numeric field overflow", f"Here, a number has at most {MAX_DIGITS} digits."
            )
    elif type.name.startswith("timestamp") and text[:6].isdigit() and int(text[:6]) > LAST_YEAR:
        raise Refusal("22008", f'timestamp out of range: "{text}"')


def is_row(node: Expr) -> bool:
    return isinstance(node, Call) and node.name == "row"


class Forms(Writer):
    _depth = 0

    @cached_property
    def subqueries(self) -> dict[int, Query]:
        """Those in FROM that have been written, by their number."""
        return {}

    def expr(self, node: Expr) -> str:
        return node.text if isinstance(node, Sql) else super().expr(node)

    def constant(self, node: Constant) -> str:
        held = held_as(node.type)
        if node.text is None:
            return f"CAST(NULL AS {held})"
        text = canonical(node.text, node.type, self.timezone)
        check_constant(text, node.type)
        if held == "VARCHAR":
            return literal(text)
        if held in ("BLOB", "INTERVAL"):
            return from_text(literal(text), node.type)
        text = re.sub(r"^(\S+)(.*) BC$", r"\1 (BC)\2", text)
        return f"CAST({literal(text)} AS {held})"

    # Naming values, so that SQL can repeat them without computing them again

    def let(self, values: Sequence[Expr], body: Callable[..., str]) -> str:
        """`body` is given each value as `Sql` that is free to repeat, also inside a lambda."""
        written = [self.expr(value) for value in values]
        bound = {f"v{self._depth}_{i}": sql for i, sql in enumerate(written) if not _SIMPLE.fullmatch(sql)}
        names = [name if (name := f"v{self._depth}_{i}") in bound else sql for i, sql in enumerate(written)]
        sql = self._deeper(
            lambda: body(*(Sql(value.type, name) for value, name in zip(values, names, strict=True)))
        )
        return f"invoke(lambda {', '.join(bound)}: {sql}, {', '.join(bound.values())})" if bound else sql

    def each(
        self, listed: str, element: SqlType, body: Callable[[Sql], str], function: str = "list_transform"
    ) -> str:
        name = f"e{self._depth}"
        return f"{function}({listed}, lambda {name}: {self._deeper(lambda: body(Sql(element, name)))})"

    def _deeper(self, write: Callable[[], str]) -> str:
        if self._depth >= _MAX_DEPTH:
            raise Untranslatable("a value with arrays and records nested this deeply")
        self._depth += 1
        try:
            return write()
        finally:
            self._depth -= 1

    def _formed(self, pattern: str, node: Expr) -> str:
        def fill(value: Expr) -> str:
            return pattern.format(self.expr(value), zone=literal(self.timezone))

        return self.let([node], fill) if pattern.count("{0}") > 1 else fill(node)

    # Text

    def text(self, node: Expr) -> str:
        """As PostgreSQL prints it."""
        if isinstance(node, Constant):
            return (
                "NULL::VARCHAR"
                if node.text is None
                else literal(canonical(node.text, node.type, self.timezone))
            )
        if held_as(node.type) == "VARCHAR":
            return self.expr(node)
        if is_decimal(node.type):
            # With no room for a whole digit, DuckDB writes 0.5 as .5.
            return f"CAST(CAST({self.expr(node)} AS DECIMAL(38, {node.type.scale})) AS VARCHAR)"
        return self._formed(_TEXTS.get(node.type.name, "CAST({0} AS VARCHAR)"), node)

    def read(self, text: str, type: SqlType) -> str:
        """The value that `text` spells by PostgreSQL's input rules, or its error."""
        described = literal(msgspec.json.encode(type).decode())
        return from_text(python("input", text, described, literal(self.timezone)), type)

    def member_text(self, node: Expr, in_array: bool) -> str:
        """As it stands inside an array or a record; never NULL."""
        text, null = self.text(node), "'NULL'" if in_array else "''"
        if node.type.name in (*NUMBERS, "bool", "uuid"):
            return f"coalesce({text}, {null})"
        needs_quotes = literal(nested.ELEMENT_NEEDS_QUOTES if in_array else nested.FIELD_NEEDS_QUOTES)
        escape = r"'\\\0'" if in_array else r"'\0\0'"

        def quoted(value: Sql) -> str:
            escaped = rf"""regexp_replace({value.text}, '["\\]', {escape}, 'g')"""
            return (
                f"""if(regexp_matches({value.text}, {needs_quotes}), '"' || {escaped} || '"', {value.text})"""
            )

        return f"coalesce({self.let([Sql(TEXT, text)], quoted)}, {null})"

    def joined(self, texts: str, separator: str, brackets: str = "") -> str:
        """NULL for a NULL list, and without its NULL members."""
        joined = self._formed(
            f"if({{0}} IS NULL, NULL, coalesce(list_aggr({{0}}, 'string_agg', {literal(separator)}), ''))",
            Sql(TEXT, texts),
        )
        return f"('{brackets[0]}' || {joined} || '{brackets[1]}')" if brackets else joined

    # Arrays and records

    def array_of(self, listed: str, element: SqlType) -> str:
        return self.joined(self.each(listed, element, lambda value: self.member_text(value, True)), ",", "{}")

    def list(self, node: Expr) -> str:
        """An array's elements, of all its dimensions."""
        element = node.type.element or TEXT
        if isinstance(node, Call) and node.name == "array" and not node.args[0].type.element:
            return f"[{self.exprs(node.args)}]"
        plain = "list_transform(string_split({0}[2:-2], ','), lambda member: nullif(member, 'NULL'))"
        parsed = python("unnest", "{0}", rows=True)
        pattern = r"""if(regexp_full_match({0}, '\{{[^"{{}}]+\}}'), """ + f"{plain}, {parsed})"
        return self.typed(self._formed(pattern, node), element)

    def typed(self, texts: str, element: SqlType) -> str:
        if held_as(element) == "VARCHAR":
            return texts
        return self.each(texts, TEXT, lambda text: from_text(text.text, element))

    def with_fields(self, node: Expr, body: Callable[[Sequence[Expr]], str]) -> str:
        """`body` of a record's fields; NULL for a NULL record."""
        if isinstance(node, Call) and is_row(node):
            return body(node.args)
        if isinstance(node, Call) and node.name == "case" and len(node.args) == 3:
            condition, one, other = node.args
            return (
                f"if({self.expr(condition)}, {self.with_fields(one, body)}, {self.with_fields(other, body)})"
            )
        if isinstance(node, Constant):
            return "NULL"

        def split(texts: Sql) -> str:
            fields = [
                Sql(type, from_text(f"{texts.text}[{i}]", type))
                for i, (_, type) in enumerate(node.type.fields, 1)
            ]
            return f"if({texts.text} IS NULL, NULL, {body(fields)})"

        return self.let([Sql(TEXT, python("record_fields", self.expr(node), rows=True))], split)

    # JSON

    def json(self, node: Expr) -> str:
        """As `to_json` writes it."""
        type = node.type
        if type.name in ("json", "jsonb"):
            return self.expr(node)
        if element := type.element:

            def members(array: Sql) -> str:
                texts = self.array_of(self.each(self.list(array), element, self.json), TEXT)
                return python("array_to_json", python("reshaped", array.text, texts))

            return self.let([node], members)
        if type.name == "record":
            return self.with_fields(node, lambda fields: self._json_object(type, fields))
        if type.name in INTEGERS or type.name == "bool" or is_decimal(type):
            return f"CAST({self.expr(node)} AS VARCHAR)" if type.name == "bool" else self.text(node)
        text = self.text(node)
        if type.name in NUMBERS:
            return f"""regexp_replace({text}, '.*[Ny]$', '"\\0"')"""
        if type.name in ("timestamp", "timestamptz"):
            text = rf"regexp_replace(regexp_replace({text}, ' ', 'T'), '(T.*[-+]\d\d)( BC)?$', '\1:00\2')"
        # DuckDB spells a control character's code in upper case.
        exact = python("json_string", "{0}")
        pattern = rf"if(regexp_matches({{0}}, '[\x0b\x0e-\x1f]'), {exact}, CAST(to_json({{0}}) AS VARCHAR))"
        return self._formed(pattern, Sql(TEXT, text))

    def json_or_null(self, node: Expr) -> str:
        return f"coalesce({self.json(node)}, 'null')"

    def _json_object(self, type: SqlType, fields: Sequence[Expr]) -> str:
        keys = (
            literal("," * (i > 0) + msgspec.json.encode(name).decode() + ":")
            for i, (name, _) in enumerate(type.fields)
        )
        members = (f"{key}, {self.json_or_null(field)}" for key, field in zip(keys, fields, strict=True))
        return f"concat({', '.join([literal('{'), *members, literal('}')])})"

    # Keys

    def has_twins(self, type: SqlType) -> bool:
        """Whether two equal values of the type can be held differently, as 1.0 and 1.00 are."""
        members = [type.element] if type.element else [field for _, field in type.fields]
        if members:
            return any(
                self.has_twins(member) or member.name in ("interval", "float4", "float8")
                for member in members
            )
        return type.name in ("bpchar", "jsonb", "numrange") or (type.name == "numeric" and type.scale is None)

    def equal(self, node: Expr) -> str:
        """Equal for equal values of one type."""
        type = node.type
        if type.name == "numeric" and not is_decimal(type):
            return self._formed(_TRIMMED, node)
        return self.order(node) if self.has_twins(type) and type.name != "bpchar" else self._unpadded(node)

    def _unpadded(self, node: Expr) -> str:
        return f"rtrim({self.expr(node)}, ' ')" if node.type.name == "bpchar" else self.expr(node)

    def order(self, node: Expr, collation: str | None = None) -> str:
        """Sorts as the value does."""
        type = node.type
        if held_as(type) != "VARCHAR" or (type.name in _ORDERED_AS_TEXT and not collation):
            return self.expr(node)
        if type.name in STRINGS:
            language = _language(collation or stated_collation(node) or self.collation)
            text = Sql(TEXT, self._unpadded(node))
            return (
                self._formed(f"(icu_sort_key({{0}}, '{language}') || ' ' || {{0}})", text)
                if language
                else text.text
            )
        if type.enum:
            return f"list_position([{', '.join(map(literal, type.enum.labels))}], {self.expr(node)})"
        if element := type.element:
            # The elements decide first, and then the shape.
            def key(array: Sql) -> str:
                members = self.each(self.list(array), element, self.order)
                braces = rf"""regexp_replace({array.text}, '"(\\.|[^"])*"|[^{{}}]', '', 'g')"""
                return f"if({array.text} IS NULL, NULL, row({members}, {braces}))"

            return self.let([node], key)
        if type.name == "record":
            return self.with_fields(node, lambda fields: f"row({', '.join(map(self.order, fields))})")
        if type.name not in ("numeric", "jsonb"):
            raise Untranslatable(f"the order of values of type {type.display}")
        return (
            self._formed(_NUMERIC_ORDER, node)
            if type.name == "numeric"
            else python("jsonb_order", self.expr(node))
        )


def stated_collation(node: Expr) -> str | None:
    """The name after a COLLATE in the text that `node` is made of."""
    if isinstance(node, Call) and node.name == "collate" and isinstance(node.args[1], Constant):
        return node.args[1].text
    parts = node.args if isinstance(node, Call) else [node.operand] if isinstance(node, Cast) else []
    return next(filter(None, (stated_collation(part) for part in parts if part.type.name in STRINGS)), None)


def _language(collation: str) -> str | None:
    """ICU's name for a locale's order, or None for the order of bytes."""
    name = collation.lower().partition(".")[0]
    if name in _BYTE_ORDER:
        return None
    language = re.split("[-_ ]", name)[0]
    if language not in _LANGUAGES and language not in ("und", "unicode", "english"):
        raise Untranslatable(f'the collation "{collation}"')
    return language if language in _LANGUAGES else "en"
