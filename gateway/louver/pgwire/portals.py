"""A session's statements and portals. SQL's PREPARE and DECLARE share their names, as in PostgreSQL."""

from dataclasses import dataclass, field
from typing import Final

from louver.errors import TOO_BIG, Refusal
from louver.pgwire.parameters import BindForm
from louver.pgwire.results import Paused
from louver.pipeline import Prepared
from louver.sql.commands.kinds import Command
from louver_connectors.types import SqlType

MOST_STATEMENTS: Final = 2000
MOST_STATEMENT_TEXT: Final = 4 * 2**20
MOST_PORTALS: Final = 64


@dataclass(slots=True)
class Statement:
    """`command` is None where the text holds no statement. `prepared` is the read in it, once bound.

    `selects` is that too, if the statement is nothing but a query. `forms` are how it was lately bound,
    by the length of the messages.
    """

    sql: str
    command: Command | None
    parameter_types: tuple[SqlType, ...] = ()
    prepared: Prepared | None = None
    selects: Prepared | None = None
    forms: dict[int, BindForm] = field(default_factory=dict)


@dataclass(slots=True)
class Portal:
    """`formats` are those asked for the result. `tag` is set once it has run, and `paused` if rows remain.

    One that is to `hold` outlives its transaction's commit, after which it is `kept`.
    """

    statement: Statement
    parameters: list[str | None]
    formats: tuple[int, ...] = ()
    number: int = 0
    tag: str | None = None
    paused: Paused | None = None
    declared: bool = False
    hold: bool = False
    kept: bool = False


class Statements:
    def __init__(self) -> None:
        self._named: dict[str, Statement] = {}
        self._text = 0

    def get(self, name: str) -> Statement:
        if statement := self._named.get(name):
            return statement
        raise Refusal("26000", f'prepared statement "{name[:63]}" does not exist')

    def add(self, name: str, statement: Statement) -> None:
        if name in self._named:
            raise Refusal("42P05", f'prepared statement "{name[:63]}" already exists')
        size = len(name) + len(statement.sql)
        if name and (len(self._named) >= MOST_STATEMENTS or self._text + size > MOST_STATEMENT_TEXT):
            limit = f"{MOST_STATEMENTS} prepared statements, of {MOST_STATEMENT_TEXT // 2**20} MB in all"
            raise Refusal(TOO_BIG, f"a session may hold at most {limit}", "DEALLOCATE some.")
        self._named[name] = statement
        self._text += size

    def remove(self, name: str) -> None:
        if statement := self._named.pop(name, None):
            self._text -= len(name) + len(statement.sql)

    def clear(self) -> None:
        for name in self._named.keys() - {""}:
            self.remove(name)


class Portals:
    """`opened` counts all that have been, and so orders them against savepoints."""

    def __init__(self) -> None:
        self.named: dict[str, Portal] = {}
        self.opened = 0

    def get(self, name: str, called: str = "portal") -> Portal:
        if portal := self.named.get(name):
            return portal
        raise Refusal("34000", f'{called} "{name[:63]}" does not exist')

    def check_room(self, name: str) -> None:
        if name in self.named:
            raise Refusal("42P03", f'cursor "{name[:63]}" already exists')
        if len(self.named) >= MOST_PORTALS:
            raise Refusal(TOO_BIG, f"a session may hold at most {MOST_PORTALS} open cursors", "CLOSE some.")

    def add(self, name: str, portal: Portal) -> None:
        if name:
            self.check_room(name)
        elif self.named:
            self.remove(name)
        portal.number = self.opened = self.opened + 1
        self.named[name] = portal

    def remove(self, name: str) -> None:
        if (portal := self.named.pop(name, None)) and portal.paused:
            portal.paused.close(Refusal("34000", f'cursor "{name[:63]}" was closed'))

    def remove_since(self, opened: int) -> None:
        for name in [name for name, portal in self.named.items() if portal.number > opened]:
            self.remove(name)

    def end_transaction(self, commit: bool) -> None:
        for name, portal in list(self.named.items()):
            if portal.kept or (portal.hold and commit):
                portal.kept = True
            else:
                self.remove(name)
