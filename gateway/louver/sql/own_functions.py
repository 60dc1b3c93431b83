"""The store's own functions that a source lists. No other can be named in a query.

Such a call is taken to be able to fail, so it meets no row that a filter hides. It gets masked values as
any function does, and runs in the store or not at all: it is never given the real value behind a token.
"""

from collections.abc import Iterator, Sequence
from typing import Final

from msgspec.structs import replace

from louver.errors import NO_FUNCTION, Refusal
from louver.sql.binding import bind_expression
from louver.sql.binding.calls import REACHING
from louver.sql.binding.coercion import PREFERRED, alike, coerce, converts
from louver.sql.binding.overloads import signatures
from louver.sql.binding.scope import Namespace
from louver.sql.dialects.writer import OWN
from louver.sql.tree import Call, Constant, Expr
from louver_connectors.catalog import Catalog, StoreFunction
from louver_connectors.descriptions import read_functions
from louver_connectors.store import DialectName, Store
from louver_connectors.types import UNKNOWN, SqlType
from louver_policies.model import Function, Source
from louver_policies.problems import Problem

_PORTABLE: Final = ("text", "bool", "int4", "int8", "float8", "date", "timestamp")


async def with_functions(store: Store, catalog: Catalog, source: Source, earlier: Catalog | None) -> Catalog:
    """`catalog` with what the store says of the source's functions, which is asked once all are found."""
    if not (names := {function.name for function in source.functions} - signatures().keys()):
        return catalog
    wanted = {function.name for function in source.functions if function.result is None} & names
    if earlier and wanted <= {function.path[-1] for function in earlier.functions}:
        return replace(catalog, functions=earlier.functions)
    return replace(catalog, functions=await read_functions(store, catalog, names))


class OwnFunctions:
    """`problems` has the functions that cannot be called, and why."""

    def __init__(self, source: Source, catalog: Catalog, dialect: DialectName, types: Namespace) -> None:
        self.problems: list[Problem] = []
        self._overloads: dict[str, list[StoreFunction]] = {}
        for function in sorted(source.functions, key=lambda function: function.place):
            try:
                found = list(_overloads(function, catalog, dialect, types))
                self._overloads.setdefault(function.name, []).extend(found)
            except Refusal as refusal:
                self.problems.append(Problem(function.place, f"function {function.name}: {refusal.message}"))

    def call(self, schema: str | None, name: str, args: Sequence[Expr]) -> Expr | None:
        types = [arg.type for arg in args]
        fitting = [
            function
            for function in self._overloads.get(name, ())
            if schema in (None, function.schema) and len(function.parameters) == len(args)
            if all(map(converts, types, function.parameters))
        ]
        if not fitting:
            return None
        best, *others = sorted(fitting, key=lambda function: _closeness(types, function), reverse=True)
        if others and _closeness(types, best) == _closeness(types, others[0]) and best != others[0]:
            message = f"function {name}({', '.join(type.display for type in types)}) is not unique"
            raise Refusal("42725", message, "You might need to add explicit type casts.")
        return Call(best.result, OWN + ".".join(best.path), tuple(map(coerce, args, best.parameters)))


def _closeness(types: Sequence[SqlType], function: StoreFunction) -> tuple[int, ...]:
    """As in PostgreSQL: equal types, then text for a bare constant, then the widest type of a kind."""
    pairs = list(zip(types, function.parameters, strict=True))
    return (
        sum(alike(type.bare, wanted) for type, wanted in pairs),
        sum(type == UNKNOWN and wanted.category == "S" for type, wanted in pairs),
        sum(type.name in ("int2", "int4") and wanted.name in ("int4", "int8") for type, wanted in pairs),
        sum(wanted.name in PREFERRED for _, wanted in pairs),
    )


def _overloads(
    function: Function, catalog: Catalog, dialect: DialectName, types: Namespace
) -> Iterator[StoreFunction]:
    def named(spelled: str) -> SqlType:
        value = bind_expression(f"CAST(NULL AS {spelled})", types, lambda _: Constant(UNKNOWN, None))
        if dialect != "postgres" and value.type.name not in _PORTABLE:
            shown = ", ".join(SqlType(name).display for name in _PORTABLE)
            raise Refusal(NO_FUNCTION, f"on this store it can take and return only these types: {shown}")
        return value.type

    if function.name in signatures():
        return
    if function.name.lower().startswith(REACHING):
        raise Refusal(NO_FUNCTION, "it reaches past its arguments, and so past the policy")
    found = [f for f in catalog.functions if f.path[-1] == function.name and f.schema == function.schema]
    if any("." in part for one in found for part in one.path):
        raise Refusal(NO_FUNCTION, "the name of its schema holds a dot")
    if function.result is not None:
        bare = function.schema == "public" and dialect != "postgres"
        path = found[0].path if found else (function.name,) if bare else (function.schema, function.name)
        yield StoreFunction(function.schema, path, tuple(map(named, function.takes)), named(function.result))
    elif found:
        yield from found
    else:
        raise Refusal(
            NO_FUNCTION,
            "the store lists no scalar function of that name with types that Louver knows; if it has one, "
            f"give its types, as in {{name: {function.name}, takes: [text], returns: text}}",
        )
