"""Turns a token into its value or back, for the roles that may. Every attempt is counted and recorded.

A token does not name its tag, and FF1 turns almost any text back into something. So where the role reads
columns with the tag, a token is revealed only if its value is in one of the role's own rows there.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Final

from msgspec import structs

from louver.errors import BAD_VALUE, FORBIDDEN, LouverError, Refusal
from louver.identity import CallerRecord
from louver.masks.fit import Misfit, check_fit
from louver.masks.keyed import KeyedMask
from louver.pipeline.erasing import is_text
from louver.pipeline.faults import shown_error
from louver.pipeline.running import Runner
from louver.sql.binding.operators import call
from louver.sql.fitting import VisibleColumn, VisibleTable
from louver.sql.literals import canonical
from louver.sql.tree import Column, Constant, Select, Visible
from louver.sql.walk import TRUE, new_id
from louver_connectors.store import StoreError
from louver_connectors.types import INT8, TEXT
from louver_policies.masks import HASH, TOKEN, VAULT, Mask
from louver_policies.model import Rate, Role
from louver_policies.ranking import branches

if TYPE_CHECKING:
    from louver.pipeline.session import Session

RATE: Final = Rate(100, 3600)
LONGEST_REASON: Final = 500
LONGEST_VALUE: Final = 10_000


class _Crossing(CallerRecord, kw_only=True):
    """`token` is set only where there was one, since what is offered as a token may be a real value."""

    source: str
    door: str
    tag: str | None = None
    reason: str | None = None
    token: str | None = None
    version: int | None = None
    error: str | None = None


class _Reveal(_Crossing, tag="reveal"): ...


class _LookUp(_Crossing, tag="look-up"): ...


async def reveal(
    session: Session, token: str, reason: str, tag: str | None = None, version: int | None = None
) -> str | None:
    """The value behind a token of `tag`, or of any tag that the role reveals; None if there is none.

    `version` is that of the key that made the token. It is needed once a tag has had more than one.
    """
    record = _record(_Reveal, session, tag)
    record.version = version
    if reason.strip() and len(reason) <= LONGEST_REASON and is_text(reason):
        record.reason = reason.replace(token, "?") if token else reason

    async def work() -> str | None:
        allowed = session.caller.role.reveals
        await _admit(session, "reveals", allowed, tag, token)
        if record.reason is None:
            raise Refusal(
                BAD_VALUE, f"revealing a token takes a reason, of up to {LONGEST_REASON} characters"
            )
        runner, tags = await _runner(session), [tag] if tag else sorted(allowed)
        found = {
            value: name
            for name in tags
            for value in await _values(runner, name, token, version, alone=len(tags) == 1)
        }
        if len(found) > 1:
            raise Refusal(
                BAD_VALUE, "this token stands for several values", "Name its tag, in `louver tokens reveal`."
            )
        for value, record.tag in found.items():
            record.token, record.reason = token, reason.replace(value, "?") if value else reason
        return next(iter(found), None)

    return await _recorded(session, record, work())


def key_version(text: str | None) -> int | None:
    """As SQL gives it."""
    if text is not None and not re.fullmatch("[0-9]{1,6}", text):
        raise Refusal(BAD_VALUE, "the version of a key is a whole number")
    return None if text is None else int(text)


async def token_for(session: Session, tag: str, value: str) -> str:
    """What the role sees in place of `value`, in the columns with `tag`."""
    record = _record(_LookUp, session, tag)

    async def work() -> str | None:
        await _admit(session, "looks_up", session.caller.role.looks_up, tag, value)
        runner, keyring = await _runner(session), session.gateway.keyring
        places = _places(runner, tag)
        tokens, problems = set(), []
        for keyed in {keyed for keyed, _ in places}:
            try:
                text = canonical(value, keyed.type.bare)
            except Refusal as refusal:
                problems.append(Refusal(refusal.sqlstate, f"the value is not of type {keyed.type.display}"))
            else:
                function = await asyncio.to_thread(keyring.function, keyed)
                made = await asyncio.to_thread(function.one, text)
                tokens.add(made.rstrip(" ") if keyed.type.name == "bpchar" else made)
        if not tokens:
            raise problems[0]
        if len(tokens) > 1:
            raise Refusal(
                BAD_VALUE, f"this value has several tokens, as tag {tag} is on columns of several types"
            )
        record.token = tokens.pop()
        return record.token

    return await _recorded(session, record, work()) or ""


def _record(kind: type[_Crossing], session: Session, tag: str | None) -> _Crossing:
    known = tag if tag in session.gateway.policy.tags else None
    return kind(
        *session.caller.recorded(session.address), source=session.source, door=session.door, tag=known
    )


async def _recorded(session: Session, record: _Crossing, work: Awaitable[str | None]) -> str | None:
    try:
        result = await work
    except LouverError as error:
        session.gateway.state.audit.write(structs.replace(record, error=error.sqlstate))
        raise
    session.gateway.state.audit.write(record)
    return result


async def _admit(session: Session, key: str, allowed: frozenset[str], tag: str | None, given: str) -> None:
    role, meter = session.caller.role, session.meter
    if not allowed or (tag is not None and tag not in allowed):
        raise Refusal(FORBIDDEN, f"role {role.name} may not do this: its `{key}` does not list the tag")
    await meter.taken([(meter.lease("reveals and look-ups", RATE), 1)])
    if len(given) > LONGEST_VALUE or not is_text(given):
        raise Refusal(BAD_VALUE, f"a token or value must be text of up to {LONGEST_VALUE:,} characters")


async def _runner(session: Session) -> Runner:
    settings = session.settings
    templates = await session.open_source.templates(session.caller, settings.timezone, settings.search_path)
    return Runner(session, templates, (), ())


def _masks(roles: Sequence[Role], tag: str) -> set[Mask]:
    sources = (source for role in roles for source in (*role.tables.values(), *role.statistics.values()))
    shown = (one for grants in sources for one in grants.shown.values())
    masks = {mask for one in shown if one.tag == tag for mask in branches(one.mask)}
    return masks & {TOKEN, VAULT, HASH}


def _places(runner: Runner, tag: str) -> list[tuple[KeyedMask, tuple[VisibleTable, VisibleColumn] | None]]:
    """Each way in which the tag is tokenized, with a column that holds it, if the role has any."""
    view, roles = runner.templates.planning.view, list(runner.session.gateway.policy.roles.values())
    masks = _masks([view.role], tag) or _masks(roles, tag) - {HASH} or {TOKEN}

    def fitting() -> Iterator[tuple[KeyedMask, tuple[VisibleTable, VisibleColumn]]]:
        for table in view.holding(tag):
            for column in table.columns:
                for mask in masks if tag in column.grant.rule.tags else ():
                    try:
                        check_fit(mask, column.type, has_row_key=False)
                    except Misfit:
                        continue
                    yield KeyedMask(mask, tag, column.type), (table, column)

    return [*fitting()] or [(KeyedMask(mask, tag, TEXT), None) for mask in masks]


async def _values(runner: Runner, tag: str, token: str, version: int | None, alone: bool) -> set[str]:
    keyring, values = runner.session.gateway.keyring, set()
    for keyed, place in _places(runner, tag):
        # Whether a private table holds a value is just what a statistics role may not learn.
        if keyed.mask == HASH or (place and place[0].private):
            continue
        if keyed.mask == TOKEN:
            _check_version(tag, await asyncio.to_thread(keyring.versions, tag, ["token"]), version, alone)
            value = await asyncio.to_thread(keyring.reverse, keyed, token, 1 if version is None else version)
        else:
            value = await asyncio.to_thread(keyring.vaulted_value, keyed, token)
        if value is not None and value not in values and (not place or await _holds(runner, *place, value)):
            values.add(value)
    return values


def _check_version(tag: str, had: Mapping[int, bool], version: int | None, alone: bool) -> None:
    """Under the wrong key, a token would turn into another value. A tag that is not `alone` may lack one."""
    hint = f"Its versions: {', '.join(str(number) for number, exists in had.items() if exists) or 'none'}."
    if version is None and len(had) > 1:
        message = f"tag {tag} has had several keys, so give the version of the key that made this token"
        raise Refusal(BAD_VALUE, message, hint)
    if version is not None and alone and not had.get(version):
        state = "has been destroyed" if version in had else "does not exist"
        raise Refusal(BAD_VALUE, f"version {version} of the key of tag {tag} {state}", hint)


async def _holds(runner: Runner, table: VisibleTable, column: VisibleColumn, value: str) -> bool:
    rows = Visible(new_id(), (table.schema, table.name), (column.stored.name,))
    equal = call("=", Column(column.type, rows.id, len(table.columns)), Constant(column.type.bare, value))
    plan = await asyncio.to_thread(runner.plan, Select((TRUE,), rows, equal, limit=Constant(INT8, "1")))
    try:
        return bool(await runner.collect(plan))
    except StoreError as error:
        raise shown_error(error, runner.session.source, quiet=True) from None
