"""From names to identifiers and back, as one session's search path has it.

What is hidden has no entry to be found, so it fails in the same words as what does not exist.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Final, cast

from sqlglot import exp

from louver.errors import NO_FUNCTION, NO_TABLE, SYNTAX, Refusal
from louver.sql.binding.scope import Namespace
from louver.sql.binding.typenames import type_named
from louver.sql.lexing import lex, quoted
from louver.sql.parsing import parse_expression
from louver.sql.system.objects import OWNER, OWNER_NAME, Class, Objects, Type, number_of
from louver.sql.system.procedures import procedures
from louver.sql.system.relations import OWN_TYPES, keywords
from louver_connectors.types import BUILTINS, SqlType

_MISSING: Final = {
    "regclass": (NO_TABLE, "relation"),
    "regtype": ("42704", "type"),
    "regnamespace": ("3F000", "schema"),
    "regrole": ("42704", "role"),
    "regproc": (NO_FUNCTION, "function"),
    "regprocedure": (NO_FUNCTION, "function"),
}
# No value has these types, but clients compare the results of functions with them.
_PSEUDO_TYPES: Final = {"void": 2278, "trigger": 2279, "event_trigger": 3838}


def quote(name: str) -> str:
    plain = re.fullmatch(r"[a-z_][a-z0-9_]*", name) and keywords().get(name, "U")[0] == "U"
    return name if plain else quoted(name)


def name_parts(text: str) -> list[str]:
    """The parts of a qualified name; none if it is not one."""
    try:
        lexemes = lex(text)[:-1]
    except Refusal:
        return []
    parts, dots = lexemes[::2], lexemes[1::2]
    named = all(part.kind in ("word", "quoted") for part in parts) and all(
        d[:2] == ("mark", ".") for d in dots
    )
    return [part.text for part in parts] if named and len(parts) > len(dots) else []


@dataclass(frozen=True)
class Names:
    """`chosen_path` is the search path with `$user` filled in; `settings` is by lower-case name.

    Binding leaves out `user` and `settings`, so that a plan depends on neither.
    """

    database: str
    get_objects: Callable[[], Objects]
    chosen_path: Sequence[str]
    user: str = ""
    settings: Mapping[str, str] = field(default_factory=dict)

    @property
    def objects(self) -> Objects:
        return self.get_objects()

    @cached_property
    def path(self) -> list[str]:
        return ["pg_catalog"] * ("pg_catalog" not in self.chosen_path) + list(self.chosen_path)

    @cached_property
    def roles(self) -> dict[str, int]:
        """No other user, and no role but the active one, exists for a session."""
        return {name: number_of("role", name) for name in (self.objects.role, self.user)} | {
            OWNER_NAME: OWNER
        }

    def find_class(self, schema: str | None, name: str) -> Class | None:
        found = (self.objects.named.get((place, name)) for place in ([schema] if schema else self.path))
        return next(filter(None, found), None)

    def find_type(self, schema: str | None, name: str) -> Type | None:
        found = (self.objects.named_types.get((place, name)) for place in ([schema] if schema else self.path))
        return next(filter(None, found), None)

    def type(self, schema: str | None, name: str) -> SqlType | None:
        found = self.find_type(schema, name)
        return found.type if found else None

    def is_visible(self, found: Class | Type) -> bool:
        return (self.find_class if isinstance(found, Class) else self.find_type)(None, found.name) is found

    def qualified(self, found: Class | Type, *, always: bool = False) -> str:
        return f"{quote(found.schema)}." * (always or not self.is_visible(found)) + quote(found.name)

    def type_name(self, oid: int, modifier: int | None = None) -> str | None:
        """As `format_type` writes it."""
        if (found := self.objects.types.get(oid)) is None:
            return None
        type = found.type
        if type.enum or found.name in OWN_TYPES:
            return self.qualified(found)
        if type.element:
            return f"{self.type_name(type.element.oid, modifier)}[]"
        display = BUILTINS[type.name].display
        if modifier is None or modifier < 0:
            return {"bpchar": "bpchar", "bit": '"bit"'}.get(type.name, display) if modifier else display
        if type.name == "numeric":
            return f"numeric({modifier - 4 >> 16},{modifier - 4 & 0x7FF})"
        size = modifier - 4 if type.name in ("varchar", "bpchar") else modifier & 0xFFFF
        head, space, zone = display.partition(" ") if type.category == "D" else (display, "", "")
        return f"{head}({size}){space}{zone}"

    def name_of(self, kind: str, oid: int) -> str:
        """The text of a value of a `reg` type."""
        name = None
        if kind == "regclass":
            name = self.qualified(found) if (found := self.objects.classes.get(oid)) else None
        elif kind == "regtype":
            name = self.type_name(oid)
        else:
            name = next((quote(name) for name, own in self._listed(kind).items() if own == oid), None)
        return name or (str(oid) if oid else "-")

    def find(self, kind: str, text: str) -> int | None:
        if kind == "regtype":
            return self._spelled_type(text)
        *outer, name = name_parts(text) or [text]
        if len(outer) > 1 and outer[:-1] != [self.objects.database]:
            return None
        if kind == "regclass":
            return found.oid if (found := self.find_class(outer[-1] if outer else None, name)) else None
        return self._listed(kind).get(name)

    def oid_of(self, kind: str, text: str) -> int:
        """Reads a value of a `reg` type."""
        if text == "-" or re.fullmatch(r"[0-9]{1,10}", text):
            return int(text.replace("-", "0")) % 2**32
        if (oid := self.find(kind, text)) is None:
            sqlstate, what = _MISSING[kind]
            raise Refusal(sqlstate, f'{what} "{(".".join(name_parts(text)) or text)[:200]}" does not exist')
        return oid

    def _listed(self, kind: str) -> Mapping[str, int]:
        return {"regnamespace": self.objects.schemas, "regrole": self.roles}.get(kind) or procedures()

    def _spelled_type(self, text: str) -> int | None:
        tree, spelled = parse_expression(f"NULL::{text[:1000]}")
        if type(tree) is not exp.Cast or len(spelled) != 1:
            raise Refusal(SYNTAX, f'invalid type name "{text[:200]}"')
        try:
            found = type_named(spelled[0], cast(Namespace, self))
        except Refusal:
            return _PSEUDO_TYPES.get(spelled[0].name) if spelled[0].schema in (None, "pg_catalog") else None
        return found.scale if found in OWN_TYPES.values() else found.oid
