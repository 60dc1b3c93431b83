"""Reads `templates.txt`, whose opening lines explain it, and fills its templates in."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Final, NamedTuple

from louver.sql.dialects.duckdb.forms import Forms, failing, is_decimal, python
from louver.sql.dialects.writer import Untranslatable, signature
from louver.sql.tree import Call, Expr
from louver_connectors.duckdb.holding import from_text, held_as
from louver_connectors.quoting import literal
from louver_connectors.types import FLOATS, INTEGERS, STRINGS, SqlType

_FAMILIES: Final = {
    "int": INTEGERS,
    "float": FLOATS,
    "text": STRINGS,
    "moment": {"date", "timestamp", "timestamptz"},
}
_SLOT: Final = re.compile(r"\$(\d|zone|name|unit|type|fn)(?:\.(text|list|json|equal|order)\b)?")
_MACRO: Final = re.compile(r"\b([A-Z_]{3,})<([^<>]*)>")


class Check(NamedTuple):
    condition: str
    failure: str


class Template(NamedTuple):
    kinds: tuple[str, ...]
    sql: str
    checks: list[Check]


@cache
def _templates() -> dict[str, list[Template]]:
    table: dict[str, list[Template]] = {}
    macros: dict[str, str] = {}

    def expanded(sql: str) -> str:
        while _MACRO.search(sql):
            sql = _MACRO.sub(lambda use: macros[use[1]].replace("<>", use[2]), sql)
        return sql

    text = re.sub(r"\n +(?=[^ !])", " ", files(__package__).joinpath("templates.txt").read_text("utf-8"))
    for entry in re.split(r"\n(?! )", text):
        if not entry or entry.startswith("#"):
            continue
        (head, _, sql), *lines = (line.strip().partition(" => ") for line in entry.split("\n"))
        if head.endswith("<>"):
            macros[head[:-2]] = sql
            continue
        names, _, kinds = head.rpartition(" (")
        checks = [Check(expanded(when[2:]), failing(error[:5], error[6:])) for when, _, error in lines]
        template = Template(tuple(kinds[:-1].replace(",", " ").split()), expanded(sql), checks)
        for name in names.removeprefix("\\").split(", "):
            table.setdefault(name, []).append(template)
    return table


def _is_kind(type: SqlType, kind: str) -> bool:
    return any(
        one in ("_", type.name)
        or type.name in _FAMILIES.get(one, ())
        or (one == "decimal" and is_decimal(type))
        for one in kind.split("|")
    )


@lru_cache(maxsize=4096)
def template_for(name: str, types: tuple[SqlType, ...]) -> Template | None:
    for template in _templates().get(name, ()):
        kinds = template.kinds
        if kinds[-1:] == ("...",):
            kinds = (*kinds[:-1], *"_" * (len(types) - len(kinds) + 1))
        if len(kinds) == len(types) and all(map(_is_kind, types, kinds)):
            return template
    return None


def _arm(check: Check, result: str, count: int) -> str:
    """As in PostgreSQL, a NULL argument gives NULL before anything is checked."""
    condition = check.condition.replace("$$", result)
    others = "".join(f" AND ${i} IS NOT NULL" for i in range(count) if f"${i}" not in condition)
    return f" WHEN ({condition}){others} THEN {check.failure}"


def _fill(writer: Forms, template: Template, name: str, args: Sequence[Expr], type: SqlType) -> str:
    words = {"zone": literal(writer.timezone), "name": literal(name), "type": held_as(type), "fn": name}
    words["unit"] = literal(name.split()[-1])
    sql = template.sql
    if sql.startswith("@"):
        function, _, listed = sql[1:].partition(" ")
        if not listed:
            return from_text(python(function or name, *map(writer.text, args)), type)
        texts = listed.replace("$all", ", ".join(f"${i}.text" for i in range(len(args))))
        sql = from_text(python(function, texts), type)
    elif held_as(type) not in ("VARCHAR", "BOOLEAN"):
        sql = f"CAST({sql} AS $type)"
    if template.checks and not writer.total:
        arms = "".join(_arm(check, sql, len(args)) for check in template.checks)
        sql = f"(CASE{arms} ELSE {sql} END)"

    def filled(*values: Expr) -> str:
        def slot(found: re.Match[str]) -> str:
            if not found[1].isdigit():
                return words[found[1]]
            written: str = getattr(writer, found[2] or "expr")(values[int(found[1])])
            return written

        return _SLOT.sub(slot, sql)

    uses = Counter(slot for slot, _ in _SLOT.findall(sql) if slot.isdigit())
    return writer.let(args, filled) if "lambda" in sql or max(uses.values(), default=0) > 1 else filled(*args)


def write(writer: Forms, name: str, args: Sequence[Expr], type: SqlType) -> str:
    if not (template := template_for(name, tuple(arg.type for arg in args))):
        raise Untranslatable(signature(Call(type, name, tuple(args))))
    return _fill(writer, template, name, args, type)
