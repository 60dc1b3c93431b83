"""Carries out commands, the same way whichever of the two protocols brought them."""

from collections.abc import Sequence
from typing import Final, cast

from louver.errors import SYNTAX, UNSUPPORTED, Refusal
from louver.pgwire.copying import copy_out
from louver.pgwire.portals import Portal, Portals, Statement, Statements
from louver.pgwire.results import Listed, Paused, Stretch
from louver.pgwire.sending import Sender
from louver.pgwire.transaction import Transaction
from louver.pipeline import Session
from louver.pipeline.clients.standing import Sight
from louver.pipeline.results import Field, Result, text_rows
from louver.sql.commands import kinds
from louver.sql.commands.grammar import backwards
from louver.sql.system.parameters import PARAMETERS, parameter
from louver_connectors.types import BOOL, INTEGERS, TEXT, SqlType
from louver_connectors.wire.frontend import binary_flags

NO_TRANSACTION: Final = "25P01"
IN_TRANSACTION: Final = "25001"

# Either the tag of a command that is done, or rows and their tag, to which a space invites their number.
Outcome = tuple[str, Result | None]


class Runner:
    def __init__(self, session: Session, sender: Sender) -> None:
        self.portals = Portals()
        self.transaction = Transaction(session, self.portals)
        self.statements = Statements()
        self._session = session
        self._sender = sender

    def check_allowed(self, command: kinds.Command | None) -> None:
        ends = isinstance(command, kinds.End) or (
            isinstance(command, kinds.Savepoint) and command.action == "ROLLBACK"
        )
        if self.transaction.failed and command and not ends:
            message = "current transaction is aborted, commands ignored until end of transaction block"
            raise Refusal("25P02", message)

    def end(self, commit: bool) -> None:
        self.portals.end_transaction(commit)
        if self.transaction.pending:
            self.transaction.end(commit)

    async def prepare(
        self, sql: str, command: kinds.Command | None, types: Sequence[SqlType | None]
    ) -> Statement:
        if isinstance(command, kinds.Read | kinds.Declare):
            prepared = await self._session.prepare(command.sql, types)
            selects = isinstance(command, kinds.Read) and _read_tag(command.sql) == "SELECT "
            return Statement(sql, command, prepared.parameter_types, prepared, prepared if selects else None)
        found = dict(enumerate(types, 1))
        for call in command.calls if isinstance(command, kinds.SessionCalls) else ():
            for value, type in zip(call.arguments, (TEXT, TEXT, BOOL), strict=False):
                if isinstance(value, int):
                    found[value] = found.get(value) or type
        return Statement(sql, command, tuple(found.get(n + 1) or TEXT for n in range(max(found, default=0))))

    def fields(self, statement: Statement) -> tuple[Field, ...] | None:
        """None for a statement that gives no rows."""
        match statement.command:
            case kinds.Read() if statement.prepared:
                return statement.prepared.fields
            case kinds.Execute(name) if isinstance((target := self.statements.get(name)).command, kinds.Read):
                return self.fields(target)
            case kinds.Fetch(name, move=False) if name in self.portals.named:
                cursor = self.portals.named[name].statement
                return cursor.prepared.fields if cursor.prepared else None
            case kinds.Show(name):
                names = [parameter(name).name] if name else ["name", "setting", "description"]
            case kinds.SessionCalls(calls):
                names = [call.alias for call in calls]
            case _:
                return None
        return tuple(Field(name, TEXT) for name in names)

    async def start(self, portal: Portal) -> Outcome:
        statement, transaction = portal.statement, self.transaction
        if transaction.failed:
            self.check_allowed(statement.command)
        match statement.command:
            case kinds.Read(sql):
                return _read_tag(sql), await self._read(sql, portal)
            case kinds.Set(changes, local, tag):
                if local and not (transaction.explicit or transaction.in_string):
                    self._warn(
                        NO_TRANSACTION, "this setting lasts only for a transaction, and none has begun"
                    )
                for name, value in changes:
                    transaction.set(name, value, local)
            case kinds.ResetAll():
                transaction.reset_all()
                tag = "RESET"
            case kinds.Show(name):
                return "SHOW", Listed(self.fields(statement) or (), self._shown(name))
            case kinds.SessionCalls(calls):
                row = [self._call(call, portal.parameters) for call in calls]
                return "SELECT ", Listed(self.fields(statement) or (), [row])
            case kinds.Begin(modes, tag):
                self._begin(modes.changes)
            case kinds.End(commit, chain):
                tag = self._finish(commit, chain)
            case kinds.Savepoint(tag, name):
                self._savepoint(tag, name)
            case kinds.Declare() as declare:
                await self._declare(declare, portal)
                tag = "DECLARE CURSOR"
            case kinds.Fetch() as fetch:
                return await self._fetch(fetch, portal.formats)
            case kinds.Close(name):
                self._close(name)
                tag = "CLOSE CURSOR" if name else "CLOSE CURSOR ALL"
            case kinds.Prepare(name, spelled, sql):
                types = await self._types(spelled)
                self.statements.add(name, await self.prepare(statement.sql, kinds.Read(sql), types))
                tag = "PREPARE"
            case kinds.Execute() as execute:
                return await self.start(await self._bind(execute, portal.formats))
            case kinds.Deallocate(None):
                self.statements.clear()
                tag = "DEALLOCATE ALL"
            case kinds.Deallocate(str(name)):
                self.statements.get(name)
                self.statements.remove(name)
                tag = "DEALLOCATE"
            case kinds.DiscardAll():
                self._discard()
                tag = "DISCARD ALL"
            case kinds.Copy() as copy:
                tag = await copy_out(copy, self._session, self._sender)
            case command:
                tag = cast(kinds.Ignored, command).tag
        return tag, None

    def pause(self, result: Result, statement: Statement) -> Paused:
        self._sender.notices(result)
        if isinstance(statement.command, kinds.Execute):
            statement = self.statements.get(statement.command.name)
        session = self._session
        return Paused(result, session.gateway.holds, session.source, Sight.of(session, statement.prepared))

    async def _read(self, sql: str, portal: Portal) -> Result:
        if (prepared := portal.statement.prepared) is None:
            return await self._session.query(sql)
        binary = binary_flags(portal.formats, len(prepared.fields)) if portal.formats else ()
        return await self._session.run(prepared, portal.parameters, binary)

    def _warn(self, sqlstate: str, message: str) -> None:
        self._sender.notice(message, sqlstate, "WARNING")

    # Settings

    def _shown(self, name: str | None) -> list[list[str]]:
        settings = self._session.settings
        if name:
            return [[settings.get(name)]]
        return [
            [entry.name, settings.values[key], entry.description] for key, entry in sorted(PARAMETERS.items())
        ]

    def _call(self, call: kinds.SessionCall, parameters: Sequence[str | None]) -> str | None:
        if call.function == "pg_advisory_unlock_all":
            return ""
        if any(isinstance(value, int) and value > len(parameters) for value in call.arguments):
            raise Refusal("42P02", "there is no such parameter")
        name, *change = (
            parameters[value - 1] if isinstance(value, int) else value for value in call.arguments
        )
        if name is None:
            raise Refusal("22004", "a parameter's name must not be null")
        if change:
            self.transaction.set(
                name.lower(), change[0], (change[1] or "").lower() in ("t", "true", "on", "1")
            )
        return self._session.settings.get(name)

    def _discard(self) -> None:
        if self.transaction.explicit:
            raise Refusal(IN_TRANSACTION, "DISCARD ALL cannot run inside a transaction block")
        self._close(None)
        self.statements.clear()
        self.transaction.set("role", None, local=False)
        self.transaction.reset_all()

    # Transactions

    def _begin(self, modes: Sequence[tuple[str, str | None]]) -> None:
        if self.transaction.explicit:
            self._warn(IN_TRANSACTION, "there is already a transaction in progress")
        else:
            self.transaction.begin()
        for name, value in modes:
            self.transaction.set(name, value, local=True)

    def _finish(self, commit: bool, chain: bool) -> str:
        if chain:
            self._need_transaction("AND CHAIN")
        elif not self.transaction.explicit:
            self._warn(NO_TRANSACTION, "there is no transaction in progress")
        commit, modes = commit and not self.transaction.failed, self.transaction.modes()
        self.end(commit)
        if chain:
            self._begin(list(modes.items()))
        return "COMMIT" if commit else "ROLLBACK"

    def _savepoint(self, action: str, name: str) -> None:
        self._need_transaction("savepoints")
        if action == "SAVEPOINT":
            self.transaction.save(name, self.portals.opened)
        elif action == "RELEASE":
            self.transaction.release(name)
        else:
            self.portals.remove_since(self.transaction.roll_back_to(name).portals)

    def _need_transaction(self, what: str) -> None:
        if not self.transaction.explicit:
            raise Refusal(NO_TRANSACTION, f"{what} can only be used in transaction blocks")

    # Cursors

    async def _declare(self, declare: kinds.Declare, portal: Portal) -> None:
        if not (declare.hold or self.transaction.in_string):
            self._need_transaction("DECLARE CURSOR")
        self.portals.check_room(declare.name)
        prepared = portal.statement.prepared or await self._session.prepare(declare.sql)
        if len(prepared.parameter_types) > len(portal.parameters):
            raise Refusal("42P02", "there is no parameter $1")
        statement = Statement(declare.sql, kinds.Read(declare.sql), prepared=prepared)
        cursor = Portal(statement, portal.parameters, tag="SELECT ", declared=True, hold=declare.hold)
        # Each FETCH may ask for another format, so the rows are always read as text.
        cursor.paused = self.pause(await self._read(declare.sql, cursor), statement)
        cursor.formats = (1,) if declare.binary else ()
        self.portals.add(declare.name, cursor)

    async def _fetch(self, fetch: kinds.Fetch, formats: tuple[int, ...]) -> Outcome:
        cursor = self.portals.get(fetch.name, "cursor")
        if cursor.tag is None and isinstance(cursor.statement.command, kinds.Read):
            cursor.tag, result = await self.start(cursor)
            cursor.paused = self.pause(result, cursor.statement) if result else None
        if (paused := cursor.paused) is None:
            raise Refusal("55000", f'portal "{fetch.name[:63]}" cannot be run')
        count = fetch.count
        if count is not None:
            count -= paused.position if fetch.direction == "absolute" else 0
            if fetch.move and not count:
                return f"MOVE {min(paused.position, 1)}", None
            if count < 0 or (not count and paused.position):
                raise backwards()
            if fetch.direction != "forward" and count:
                await _skip(Stretch(paused, count - 1))
                count = 1
        if fetch.move:
            return f"MOVE {await _skip(Stretch(paused, count))}", None
        binary = binary_flags(formats, len(paused.fields))
        if cursor.declared:
            return "FETCH ", Stretch(paused, count, binary)
        if binary != binary_flags(cursor.formats, len(paused.fields)):
            raise Refusal(UNSUPPORTED, "a portal is fetched in the format in which it was bound")
        return "FETCH ", Stretch(paused, count)

    def _close(self, name: str | None) -> None:
        if name is None:
            self.portals.remove_since(0)
        else:
            self.portals.get(name, "cursor")
            self.portals.remove(name)

    # PREPARE and EXECUTE, whose types and expressions are the pipeline's to understand

    async def _types(self, spelled: Sequence[str]) -> list[SqlType]:
        if not spelled:
            return []
        probe = await self._session.prepare(
            "SELECT " + ", ".join(f"CAST(NULL AS {type})" for type in spelled)
        )
        return [field.type.bare for field in probe.fields]

    async def _bind(self, execute: kinds.Execute, formats: tuple[int, ...]) -> Portal:
        statement = self.statements.get(execute.name)
        if not isinstance(statement.command, kinds.Read):
            raise Refusal(UNSUPPORTED, "EXECUTE runs only queries")
        if len(execute.arguments) != len(statement.parameter_types):
            raise Refusal(SYNTAX, f'wrong number of parameters for prepared statement "{execute.name[:63]}"')
        values = []
        for argument, type in zip(execute.arguments, statement.parameter_types, strict=True):
            values.append(
                await self._value(argument.sql, type) if isinstance(argument, kinds.Read) else argument
            )
        return Portal(statement, values, formats)

    async def _value(self, expression: str, type: SqlType) -> str | None:
        # Input rules make every other conversion that an assignment would, but they do not round.
        target = type.name if type.name in INTEGERS else None
        result = await self._session.query(f"SELECT ({expression})" + (f"::{target}" if target else ""))
        try:
            values: list[str | None] = []
            while len(values) < 2 and (batch := await result.fetch()):
                values += (row[0] for row in text_rows(batch))
        finally:
            result.close()
        if len(values) != 1:
            raise Refusal(UNSUPPORTED, "a parameter of EXECUTE must be a single value")
        return values[0]


def _read_tag(sql: str) -> str:
    return {"expl": "EXPLAIN", "show": "SHOW"}.get(sql[:4].lower(), "SELECT ")


async def _skip(stretch: Stretch) -> int:
    count = 0
    while (batch := await stretch.fetch()) is not None:
        count += batch.rows
    return count
