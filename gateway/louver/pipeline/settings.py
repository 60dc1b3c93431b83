"""A session's parameters, as SET, RESET, SHOW and `current_setting` see them.

A parameter is honoured, or has no bearing on any answer and is only remembered, or is refused: no
value is accepted that would make PostgreSQL answer differently from Louver.
"""

from collections.abc import Mapping
from fractions import Fraction
from typing import Final

from louver.errors import FORBIDDEN, Refusal
from louver.sql.system.parameters import PARAMETERS, milliseconds, parameter, schema_names

# These say who is asking, so only the session itself may change them.
WHO: Final = ("role", "louver.user")

_DEFAULTS: Final = {key: entry.default for key, entry in PARAMETERS.items()}
_REPORTED: Final = [(key, entry.name) for key, entry in sorted(PARAMETERS.items()) if entry.reported]


class Settings:
    """`values` maps each lower-case name to its text. It is replaced, never changed, so it is a snapshot.

    `timezone` is always a name in the tz database. `search_path` may hold `$user` and schemas that do
    not exist. `timeout` is the user's own `statement_timeout` in seconds, which a role's limit caps.
    """

    __slots__ = ("_initial", "search_path", "spend", "timeout", "timezone", "values")

    def __init__(self) -> None:
        self.values: Mapping[str, str] = _DEFAULTS
        self._initial: Mapping[str, str] = _DEFAULTS
        self.timezone = "UTC"
        self.search_path: tuple[str, ...] = ("$user", "public")
        self.spend = Fraction(1)
        self.timeout: float | None = None

    def get(self, name: str) -> str:
        return self.values[parameter(name).name.lower()]

    def set(self, name: str, value: str | None) -> None:
        """Checks the value and sets it; None gives back the value that the session started with."""
        entry = parameter(name)
        if entry.check is None:
            raise Refusal("55P02", f'parameter "{entry.name}" cannot be changed')
        key = entry.name.lower()
        if key in (*WHO, "session_authorization"):
            raise Refusal(FORBIDDEN, f'permission denied to set parameter "{key}"', "Use SET ROLE.")
        self.record(key, self._initial[key] if value is None else entry.check(entry.name, value))

    def record(self, key: str, text: str) -> None:
        """Stores, unchecked, a fact about the session that the gateway itself has established."""
        self.restore({**self.values, key: text})

    def restore(self, values: Mapping[str, str]) -> None:
        before, self.values = self.values, values
        if values["search_path"] != before["search_path"]:
            self.search_path = schema_names(values["search_path"])
        if values["louver.spend"] != before["louver.spend"]:
            self.spend = Fraction(values["louver.spend"])
        if values["statement_timeout"] != before["statement_timeout"]:
            self.timeout = milliseconds("statement_timeout", values["statement_timeout"]) / 1000 or None
        self.timezone = values["timezone"]

    def start(self) -> None:
        """Makes the present values those that RESET gives back."""
        self._initial = self.values

    def reset_all(self) -> None:
        """As in PostgreSQL, this keeps who is asking and the transaction's isolation level."""
        kept = {key: self.values[key] for key in (*WHO, "transaction_isolation")}
        self.restore({**self._initial, **kept})

    def reported(self) -> dict[str, str]:
        """The parameters that PostgreSQL tells a client about unasked."""
        return {name: self.values[key] for key, name in _REPORTED}
