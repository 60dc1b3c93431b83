"""EXPLAIN: its syntax, and a plan in words. A role is told nothing that names what it cannot see."""

from collections.abc import Sequence
from itertools import pairwise

from louver.errors import UNSUPPORTED, Refusal
from louver.sql.fitting import VisibleTable, is_authored
from louver.sql.lexing import Lexeme
from louver.sql.plan import Plan, Written
from louver.sql.tree import Parameter
from louver_connectors.store import HOLE
from louver_policies.grants import filter_text
from louver_policies.mask_syntax import spell


def explain_words(lexemes: Sequence[Lexeme]) -> int:
    """How many lexemes EXPLAIN and its options take."""
    if lexemes[0][:2] != ("word", "explain"):
        return 0
    words = [lexeme.text for lexeme in lexemes]
    count = 1
    if words[1] == "(" and words[2] not in ("select", "with", "values", "table", "(") and ")" in words:
        count = words.index(")") + 1
    while words[count] in ("analyze", "analyse", "verbose"):
        count += 1
    for word, value in pairwise(words[1 : count + 1]):
        if word in ("analyze", "analyse") and value not in ("false", "off", "0"):
            raise Refusal(
                UNSUPPORTED, "EXPLAIN ANALYZE is not supported", "Plain EXPLAIN shows Louver's plan."
            )
        if word == "format" and value != "text":
            raise Refusal(UNSUPPORTED, "EXPLAIN gives only text")
    return count


def rules(tables: Sequence[VisibleTable], *, for_author: bool) -> list[str]:
    """The policy's own SQL may name what the role cannot see, so only its author is shown that."""
    lines = []
    for table in tables:
        lines.append(f"Table {table.name}{', statistics only' if table.private else ''}")
        lines += [f"  rows: {filter_text(one) if for_author else 'filtered'}" for one in table.grant.filters]
        for column in table.columns:
            mask = column.grant.mask
            if not column.clear:
                lines.append(
                    f"  {column.name}: {spell(mask) if for_author or not is_authored(mask) else 'masked'}"
                )
    return lines


def steps(plan: Plan, tables: Sequence[VisibleTable], *, for_author: bool) -> list[str]:
    hints = any(fetch.written.query.physical_order for fetch in plan.fetches.values())
    # The SQL may name the columns that filters and noise depend on, and the indexes to avoid.
    show = for_author or not (hints or any(map(_tells_of_hidden, tables)))
    lines = []
    for name, fetch in plan.fetches.items():
        lines.append(
            f"In the store{f', as {name}' if name else ''}" + (f": {_sql(fetch.written)}" if show else "")
        )
        if tokens := sum(parameter.token is not None for parameter in fetch.written.parameters):
            lines.append(
                f"  after turning {tokens} token{'s' * (tokens > 1)} back, so that indexes can serve"
            )
        lines += [
            f"  then {spell(mask.mask)} of tag {mask.tag} on column {index + 1}"
            for index, mask in fetch.masks
        ]
    if plan.finish:
        lines.append("In the gateway, on masked rows" + (f": {_sql(plan.finish)}" if show else ""))
    return lines


def _tells_of_hidden(table: VisibleTable) -> bool:
    keyed_by_row = any(column.keyed and not column.keyed.keeps_equality for column in table.columns)
    return table.filter is not None or keyed_by_row or any(is_authored(c.grant.mask) for c in table.columns)


def _sql(written: Written) -> str:
    pieces = written.query.sql.split(HOLE)
    pieces[1::2] = [f"${int(number) + 1}" for number in pieces[1::2]]
    named = [f"${number} is {_meaning(parameter)}" for number, parameter in enumerate(written.parameters, 1)]
    return "".join(pieces) + (f"  -- {', '.join(named)}" if named else "")


def _meaning(parameter: Parameter) -> str:
    if parameter.token:
        return "a token's value"
    return {"attribute": f":{parameter.key}", "client": f"your ${parameter.key}"}.get(
        parameter.origin, f"the {parameter.key}"
    )
