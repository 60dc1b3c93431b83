"""A logged-in client's messages, answered in order. After any error, the next statement is served.

Only a stream that can no longer be cut into messages ends the connection, or the end of its login or role.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Final

from louver.errors import SYNTAX, UNSUPPORTED, LouverError, Refusal
from louver.pgwire.channel import Channel
from louver.pgwire.following import Follower
from louver.pgwire.parameters import QUICK_TO_READ, RUNS, parameter_texts, result_flags
from louver.pgwire.portals import Portal, Statement
from louver.pgwire.reports import error_report
from louver.pgwire.results import Stretch
from louver.pgwire.runner import Runner
from louver.pgwire.sending import Sender, description, selected
from louver.pgwire.shortcut import Shortcut
from louver.pipeline import Prepared, Session
from louver.pipeline.clients.standing import confirm
from louver.sql.commands import kinds, plain_read, read_commands
from louver_connectors.types import BY_OID, UNKNOWN
from louver_connectors.wire import backend, frontend
from louver_connectors.wire.frames import TooLarge, Violation
from louver_connectors.wire.frontend import binary_flags

MESSAGE_LIMIT: Final = 4 * 2**20
# A client that sends without pause gets this many messages answered before the others have a turn.
TURN: Final = 64

_QUERY, _SYNC, _TERMINATE, _FUNCTION = b"QSXF"
# Stands, as no byte can, for the query that the shortcut has begun.
_BEGUN: Final = 256
# Messages that carry on the one before. Sent along with it, they are of its request, and so of its policy.
_CARRYING_ON: Final = {(before, after) for before in b"PBD" for after in b"BDE"}


class Conversation:
    """Once it is `leaving`, it begins nothing new outside a transaction."""

    def __init__(self, channel: Channel, session: Session) -> None:
        channel.frames.limit = MESSAGE_LIMIT
        self._channel = channel
        self._out = channel.out
        self._session = session
        self._sender = Sender(channel, session, self.interrupt)
        self._runner = Runner(session, self._sender)
        self._transaction = self._runner.transaction
        self._portals = self._runner.portals
        self._statements = self._runner.statements
        self._told: dict[str, str] = {}
        self._told_of: Mapping[str, str] = {}
        self._kind = 0
        self.leaving = self._busy = self._left = False
        self._skipping = False
        self._interruption: LouverError | None = None
        self._shortcut = Shortcut(channel, session, self._runner, self._sender)
        self._follower = Follower(session, self._portals)

    @property
    def is_idle(self) -> bool:
        """Whether nothing is arriving or running, and no cursor is open."""
        under_way = self._busy or self._shortcut.owed or self._channel.frames.held
        return self._left or not (under_way or any(one.paused for one in self._portals.named.values()))

    @property
    def is_settled(self) -> bool:
        return self._is_at_rest() and not self._transaction.explicit

    def interrupt(self, reason: LouverError) -> None:
        """Makes the statement that is running, if one is, fail with `reason`."""
        if self._shortcut.owed:
            # By then the task has taken the query over, unless it is answered.
            self._channel.wake()
            asyncio.get_running_loop().call_soon(self.interrupt, reason)
        elif self._busy and not self._interruption:
            self._interruption = reason
            self._channel.task.cancel()

    def keep_up(self) -> None:
        """For a client that sends nothing: its statement, or else its connection, ends with its login."""
        try:
            if self._busy:
                confirm(self._session)
            elif self._follower.behind and not self._shortcut.owed:
                self._follower.follow()
        except LouverError as error:
            if self._busy:
                self.interrupt(error)
            else:
                self._out.append(error_report(error, "FATAL"))
                self._channel.close()
                self._channel.task.cancel()

    async def run(self) -> None:
        try:
            self._ready()
            self._channel.shortcut = self._shortcut.offer
            await self._listen()
        finally:
            self._shortcut.close()
            self._portals.remove_since(0)
            self._follower.close()

    async def _listen(self) -> None:
        channel, frames, streak = self._channel, self._channel.frames, 0
        while True:
            try:
                message = (_BEGUN, b"") if self._shortcut.owed else frames.next() if frames.held else None
            except TooLarge as error:
                self._refuse_unread(frames.discard(), error)
                continue
            if message is None:
                streak = 0
                if self.leaving and self.is_idle and self.is_settled:
                    # The server closes the connection once the last answer has left.
                    self._left = True
                    await asyncio.Event().wait()
                self._shortcut.open = self._is_at_rest()
                await channel.more()
                continue
            kind, body = message
            if (answer := _ANSWERS.get(kind)) is None:
                if kind == _TERMINATE:
                    return
                raise Violation(f"invalid frontend message type {kind}")
            if (streak := streak + 1) > TURN or channel.stalled:
                streak = 0
                channel.flush()
                await channel.drain()
            if self._skipping and kind != _SYNC:
                continue
            if self._transaction.stranded:
                raise self._transaction.stranded
            if kind != _BEGUN and not (streak > 1 and (self._kind, kind) in _CARRYING_ON):
                self._follower.follow()
            self._kind = kind
            try:
                if (work := answer(self, body)) is not None:
                    self._busy = True
                    await work
            except asyncio.CancelledError:
                if channel.closed or not self._interruption:
                    raise
                self._fail(self._kind, self._interruption)
            except Exception as error:
                self._fail(self._kind, error)
            self._busy = False
            if self._interruption:
                self._interruption = None
                channel.task.uncancel()

    def _refuse_unread(self, kind: int, error: TooLarge) -> None:
        if kind not in _ANSWERS:
            raise error
        if not self._skipping:
            self._fail(kind, error)

    def _fail(self, kind: int, error: Exception) -> None:
        self._out.append(error_report(error))
        if self._transaction.explicit:
            self._transaction.failed = True
        else:
            self._runner.end(commit=False)
        self._skipping = kind not in (_QUERY, _SYNC, _FUNCTION)
        if not self._skipping:
            self._ready()

    def _ready(self) -> None:
        transaction, out = self._transaction, self._out
        if transaction.explicit:
            status = backend.READY_FAILED if transaction.failed else backend.READY_IN_TRANSACTION
        else:
            status = backend.READY_IDLE
            if transaction.pending or self._portals.named:
                self._runner.end(commit=True)
        if (values := self._session.settings.values) is not self._told_of:
            told, self._told, self._told_of = self._told, self._session.settings.reported(), values
            out += [backend.parameter_status(k, v) for k, v in self._told.items() if told.get(k) != v]
        out.append(status)
        self._channel.flush()

    def _complete(self, tag: str, count: int) -> None:
        self._out.append(backend.command_complete(f"{tag}{count}" if tag[-1] == " " else tag))

    async def _commands(self, sql: str) -> Sequence[kinds.Command]:
        if plain_read(sql):
            return [kinds.Read(sql)]
        try:
            return (
                read_commands(sql)
                if len(sql) < QUICK_TO_READ
                else await asyncio.to_thread(read_commands, sql)
            )
        except Refusal as refusal:
            self._session.refused(sql, refusal)
            raise

    def _is_at_rest(self) -> bool:
        """Whether the last message was answered in full, and a query would leave the session as it is."""
        transaction, ended = self._transaction, self._kind in (0, _QUERY, _SYNC) and not self._skipping
        return ended and not (transaction.failed or transaction.stranded or self._portals.named)

    async def _take_over(self, _: bytes) -> None:
        self._kind = _SYNC
        await self._shortcut.finish()
        self._ready()

    # The simple protocol

    async def _query(self, body: bytes) -> None:
        sql = frontend.read_query(body).decode()
        if plain_read(sql) and not self._transaction.failed:
            result = await self._session.query(sql)
            self._out.append(description(result.fields))
            self._out.append(selected(await self._sender.rows(result)))
        elif commands := await self._commands(sql):
            self._transaction.in_string = len(commands) > 1
            try:
                for command in commands:
                    await self._run_whole(sql, command)
            finally:
                self._transaction.in_string = False
        else:
            self._out.append(backend.EMPTY_QUERY)
        self._ready()

    async def _run_whole(self, sql: str, command: kinds.Command) -> None:
        portal = Portal(Statement(command.sql if isinstance(command, kinds.Prepare) else sql, command), [])
        if isinstance(command, kinds.Fetch) and (cursor := self._portals.named.get(command.name)):
            portal.formats = cursor.formats
        tag, result = await self._runner.start(portal)
        count = 0
        if result:
            self._out.append(description(result.fields, binary_flags(portal.formats, len(result.fields))))
            count = await self._sender.rows(result)
        self._complete(tag, count)
        if len(self._out) > TURN:
            self._channel.flush()
            await self._channel.drain()

    # The extended protocol

    async def _parse(self, body: bytes) -> None:
        message = frontend.read_parse(body)
        name, sql = message.statement.decode(), message.sql.decode()
        if not name:
            self._statements.remove(name)
        commands = await self._commands(sql)
        if len(commands) > 1:
            raise Refusal(SYNTAX, "cannot insert multiple commands into a prepared statement")
        command = commands[0] if commands else None
        self._runner.check_allowed(command)
        types = [None if oid == UNKNOWN.oid else BY_OID.get(oid) for oid in message.oids]
        statement = await self._runner.prepare(sql, command, types)
        # Only the statement can tell which of a store's own types an identifier stands for.
        for oid, type in zip(message.oids, statement.parameter_types, strict=False):
            if oid and oid not in BY_OID and oid != type.oid:
                raise Refusal("42704", f"type with OID {oid} does not exist")
        self._statements.add(name, statement)
        self._out.append(backend.PARSE_COMPLETE)

    def _bind(self, body: bytes) -> Awaitable[None] | None:
        message = frontend.read_bind(body)
        statement = self._statements.get(message.statement.decode())
        if self._transaction.failed:
            self._runner.check_allowed(statement.command)
        if len(body) > QUICK_TO_READ:
            return self._bind_large(message, statement)
        parameters = parameter_texts(message, statement.parameter_types)
        if (
            statement.selects
            and not message.portal
            and not self._portals.named
            and not self._transaction.explicit
        ):
            for tail, described in RUNS.items():
                if self._channel.frames.take_if(tail):
                    self._kind = _SYNC
                    return self._select(statement.selects, parameters, message.result_formats, described)
        self._open(message, statement, parameters)
        return None

    async def _select(
        self, prepared: Prepared, parameters: list[str | None], formats: tuple[int, ...], described: bool
    ) -> None:
        """Answers at once the messages that run a prepared query, as its portal would not outlive them."""
        binary = result_flags(formats, prepared)
        self._out.append(backend.BIND_COMPLETE)
        if described:
            self._out.append(description(prepared.fields, binary))
        result = await self._session.run(prepared, parameters, binary)
        self._out.append(selected(await self._sender.rows(result)))
        self._ready()

    async def _bind_large(self, message: frontend.Bind, statement: Statement) -> None:
        self._open(
            message, statement, await asyncio.to_thread(parameter_texts, message, statement.parameter_types)
        )

    def _open(self, message: frontend.Bind, statement: Statement, parameters: list[str | None]) -> None:
        formats = () if message.result_formats == (0,) else message.result_formats
        if formats and (fields := self._runner.fields(statement)):
            binary_flags(formats, len(fields))
        self._portals.add(message.portal.decode(), Portal(statement, parameters, formats))
        self._out.append(backend.BIND_COMPLETE)

    def _describe(self, body: bytes) -> None:
        is_portal, name = frontend.read_target(body)
        formats: tuple[int, ...] = ()
        if is_portal:
            portal = self._portals.get(name.decode())
            statement, formats = portal.statement, portal.formats
        else:
            statement = self._statements.get(name.decode())
            self._out.append(backend.parameter_description(statement.parameter_types))
        if (fields := self._runner.fields(statement)) is None:
            self._out.append(backend.NO_DATA)
        else:
            self._out.append(description(fields, binary_flags(formats, len(fields)) if formats else ()))

    async def _execute(self, body: bytes) -> None:
        name, limit = frontend.read_execute(body)
        portal = self._portals.get(name.decode())
        if portal.statement.command is None:
            self._out.append(backend.EMPTY_QUERY)
            return
        if portal.tag is None:
            portal.tag = ""
            portal.tag, result = await self._runner.start(portal)
            if result is None or not limit:
                self._complete(portal.tag, 0 if result is None else await self._sender.rows(result))
                return
            portal.paused = self._runner.pause(result, portal.statement)
        self._runner.check_allowed(portal.statement.command)
        if not portal.tag or (not portal.paused and portal.tag[-1] != " "):
            raise Refusal("55000", f'portal "{name.decode()[:63]}" cannot be run')
        count = 0
        if paused := portal.paused:
            binary = binary_flags(portal.formats, len(paused.fields)) if portal.declared else ()
            count = await self._sender.rows(Stretch(paused, limit or None, binary))
        if limit and count == limit:
            self._out.append(backend.PORTAL_SUSPENDED)
        else:
            self._complete(portal.tag, count)

    def _close(self, body: bytes) -> None:
        is_portal, name = frontend.read_target(body)
        (self._portals if is_portal else self._statements).remove(name.decode())
        self._out.append(backend.CLOSE_COMPLETE)

    def _sync(self, _: bytes) -> None:
        self._skipping = False
        self._ready()

    def _flush(self, _: bytes) -> None:
        self._channel.flush()

    def _function_call(self, _: bytes) -> None:
        raise Refusal(UNSUPPORTED, "the fast-path function interface is not supported")

    def _ignore(self, _: bytes) -> None:
        """A client may go on sending the data of a COPY FROM that was refused."""


_ANSWERS: Final[dict[int, Callable[[Conversation, bytes], Awaitable[None] | None]]] = {
    _QUERY: Conversation._query,
    ord("P"): Conversation._parse,
    _BEGUN: Conversation._take_over,
    ord("B"): Conversation._bind,
    ord("D"): Conversation._describe,
    ord("E"): Conversation._execute,
    ord("C"): Conversation._close,
    _SYNC: Conversation._sync,
    ord("H"): Conversation._flush,
    _FUNCTION: Conversation._function_call,
} | dict.fromkeys(b"dcf", Conversation._ignore)
