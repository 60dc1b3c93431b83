"""`client.encrypted(...)`: encrypts here, has a worker compute, and decrypts here.

No secret key, encrypted column's value, ballot, feature or looked-up key leaves this process in clear.
"""

import itertools
import secrets
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Final, Literal, TypeVar

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from louver.client import predictions
from louver.encrypted import lookups, scores, tallies
from louver.encrypted.envelopes import seal, unseal
from louver.encrypted.keys import WRONG_KEY, Keys
from louver.encrypted.messages import CHANGED, Fetched, Part, Published, Readers, Stored, own_name
from louver.encrypted.tables import Layout, Upload, reencrypted
from louver.encrypted.totals import CRAMPED
from louver.errors import BAD_VALUE, TOO_DEEP, Refusal

T = TypeVar("T")
Users = Collection[str] | Literal["everyone"]

_ATTEMPTS: Final = 5


class Encrypted:
    """`send` takes a job, the name that it is about and its body, and gives the worker's reply."""

    def __init__(self, send: Callable[[str, str, bytes], bytes], keys: str | Path | None) -> None:
        self._send = send
        self._given = None if keys is None else Keys(keys)

    @property
    def _keys(self) -> Keys:
        if self._given is None:
            raise Refusal(
                BAD_VALUE,
                "this needs a key file",
                'Name one, as in client.encrypted("cloud", keys="my.keys").',
            )
        return self._given

    @property
    def fingerprint(self) -> str:
        return self._keys.fingerprint

    def upload(
        self, table: str, frame: pd.DataFrame, *, encrypt: str | Collection[str], profile: str | None = None
    ) -> None:
        """Replaces any table of that name. The worker can read the columns that are not in `encrypt`."""
        table = own_name(table)
        self._store(
            "upload",
            table,
            Upload(self._keys, table, frame, _listed(() if encrypt is None else encrypt), profile, None),
        )

    def append(self, table: str, frame: pd.DataFrame) -> None:
        """Adds all of the rows, or none."""

        def attempt() -> bool:
            layout = self._layout(table)
            upload = Upload(self._keys, table, frame, layout.encrypted, layout.profile, layout)
            self._store("append", table, upload, layout.signature.hex())
            return True

        _persist(table := own_name(table), attempt)

    def sql(self, sql: str, params: Sequence[Any] = ()) -> pd.DataFrame:
        """Aggregates of one table, with `params` for $1, $2 and so on.

        A query that needs more than the table's profile allows first moves the table to one that does.
        """
        from louver.encrypted.finishing import finish, frame_of
        from louver.encrypted.planning import Plan, parse
        from louver.encrypted.queries import Answer

        if isinstance(params, str | bytes | dict):
            raise TypeError("params must be a list, with one value for each of $1, $2 and so on")
        values = [one.item() if isinstance(one, np.generic) else one for one in params]

        def attempt() -> pd.DataFrame | None:
            plan = Plan(select.copy(), layout := self._layout(table))
            if (profile := plan.profile) == layout.profile:
                try:
                    answer = self._ask("query", table, plan.query, Answer)
                    return frame_of(finish(self._keys.cipher(profile), plan, answer))
                except Refusal as refusal:
                    if refusal.sqlstate != CRAMPED:
                        raise
                    profile = "standard"
            self._reencrypt(table, layout, profile)
            return None

        try:
            select, table = parse(sql, values)
            return _persist(table := own_name(table), attempt)
        except RecursionError:
            raise Refusal(TOO_DEEP, "the query is nested too deeply") from None

    def stored(self) -> pd.DataFrame:
        """The caller's tables, tallies, lists and models. `size` counts rows or ballots."""
        rows = map(msgspec.structs.astuple, self._ask("stored", "", None, list[Stored]))
        return pd.DataFrame(rows, columns=["name", "kind", "size"]).astype({"size": "Int64"})

    def drop(self, name: str) -> None:
        self._tell("drop", own_name(name), None)

    def open_tally(
        self,
        name: str,
        choices: Iterable[str],
        *,
        least: int,
        voters: Users = "everyone",
        most: int | None = None,
    ) -> str:
        """Returns the invitation that voters need. The total can be had only after `least` ballots.

        A ballot picks one of `choices`; or, with `most`, gives each a whole number from 0 to that.
        """
        readers, pair = _readers(voters), self._keys.pair(tallies.PROFILE)
        listed = readers if isinstance(readers, list) else None
        terms = tallies.Terms(
            self.fingerprint, pair.public, _listed(choices), least, most, listed, secrets.token_bytes(16)
        )
        terms.check()
        place = self._ask("open-tally", own_name(name), Published(readers, seal(terms)), str)
        return f"{place}#{terms.pledge}"

    def vote(self, invitation: str, ballot: str | Mapping[str, int]) -> None:
        name, _, pledge = invitation.strip().rpartition("#")
        if not name:
            raise Refusal(BAD_VALUE, "a vote needs the whole invitation, as in OWNER/NAME#at-least-N-KEY")
        terms = self._ask("tally", name, None, tallies.Terms)
        if terms.pledge != pledge:
            raise Refusal(WRONG_KEY, f"tally {name} has another key or other terms than the invitation says")
        self._tell("vote", name, tallies.cast(terms, ballot))

    def close_tally(self, name: str) -> "pd.Series[int]":
        """Ends the voting, and gives each choice's total, with the number of `ballots` in `attrs`."""
        terms = self._ask("tally", name, None, tallies.Terms)
        self._keys.check(terms.key, f"tally {name}")
        ballots = self._ask("close-tally", name, None, tallies.Ballots)
        totals = pd.Series(tallies.count(self._keys, terms, ballots), terms.choices, name="total")
        totals.attrs["ballots"] = ballots.count
        return totals

    def publish_model(
        self,
        name: str,
        model: Any,
        intercept: ArrayLike = 0,
        *,
        classes: Sequence[Any] = (),
        readers: Users = (),
    ) -> None:
        """`model` is a fitted linear or logistic regression of scikit-learn's, or the weights of one."""
        linear = predictions.linear(model, intercept, classes)
        linear.card()
        self._tell("publish-model", own_name(name), Published(_readers(readers), seal(linear)))

    def predict(
        self,
        model: str,
        features: pd.DataFrame | ArrayLike,
        *,
        labels: bool = False,
        profile: str | None = None,
    ) -> NDArray[Any]:
        """For each row: a regression's value, the chance of the second of two classes, or of each of more.

        With `labels`, the likeliest class instead.
        """
        card = self._ask("model", model, None, scores.Card)
        matrix = predictions.matrix(card, features)
        outputs = [np.empty((0, len(card.intercept)))]
        for batch in scores.encrypt(self._keys, profile, card, matrix):
            answer = self._ask("predict", model, batch, scores.Batch)
            outputs.append(scores.decrypt(self._keys, card, batch, answer))
        return predictions.results(card, np.concatenate(outputs), matrix, labels)

    def publish_list(
        self, name: str, entries: Mapping[Any, Any] | Iterable[Any], *, readers: Users = ()
    ) -> None:
        """`entries` is a dict, or just keys. A key is text or a whole number."""
        if isinstance(entries, str | bytes | pd.DataFrame):
            raise Refusal(BAD_VALUE, "entries must be a dict, or a list of keys")
        pairs = entries.items() if isinstance(entries, Mapping) else ((key, True) for key in entries)
        self._tell("publish-list", own_name(name), Published(_readers(readers), seal(lookups.build(pairs))))

    def look_up(self, name: str, key: str | int, default: Any = None) -> Any:
        """The key's value in a list, or `default`."""
        found, value = self._find(name, key)
        return value if found else default

    def contains(self, name: str, key: str | int) -> bool:
        return self._find(name, key)[0]

    def _find(self, name: str, key: str | int) -> tuple[bool, Any]:
        index = self._ask("list", name, None, lookups.Index)
        answers = self._ask("look-up", name, lookups.ask(self._keys, index, key), list[bytes])
        return lookups.find(self._keys, index, key, answers)

    def _layout(self, table: str) -> Layout:
        layout = self._ask("table", table, None, Layout)
        layout.check(self._keys, table)
        return layout

    def _store(self, job: str, table: str, upload: Upload, onto: str = "") -> None:
        label = secrets.token_hex(16)
        for number, (segment, last) in enumerate(upload.segments()):
            self._tell(job, table, Part(label, number, last, upload.layout, segment, onto))

    def _reencrypt(self, table: str, layout: Layout, profile: str) -> None:
        """Moves a table to another profile, by segments. It is replaced only if it has not changed."""
        label, numbers = secrets.token_hex(16), itertools.count()
        new, version = msgspec.structs.replace(layout, profile=profile).signed(self._keys, table), ""
        for position in itertools.count():
            fetched = self._ask("segment", table, position, Fetched)
            if not version and self._layout(table) == layout:
                version = fetched.version
            if (fetched.version, fetched.profile) != (version, layout.profile):
                raise Refusal(CHANGED, f"table {table} changed while it was encrypted again", "Try again.")
            for segment, last in reencrypted(self._keys, fetched.segment, layout.profile, profile):
                self._tell(
                    "upload", table, Part(label, next(numbers), last and fetched.last, new, segment, version)
                )
            if fetched.last:
                return

    def _tell(self, job: str, name: str, request: object) -> None:
        self._ask(job, name, request, type(None))

    def _ask(self, job: str, name: str, request: object, shape: type[T]) -> T:
        return unseal(self._send(job, name, seal(request)), shape, "the worker's answer")


def _persist(table: str, attempt: Callable[[], T | None]) -> T:
    """Tries again while the table changes under an attempt, which has then changed nothing itself."""
    for _ in range(_ATTEMPTS):
        try:
            if (result := attempt()) is not None:
                return result
        except Refusal as refusal:
            if refusal.sqlstate != CHANGED:
                raise
    raise Refusal(CHANGED, f"table {table} kept changing, so nothing was done", "Try again.")


def _listed(names: str | Iterable[str]) -> list[str]:
    """One name or many as a list, with numpy's strings turned into Python's."""
    return [
        str(name) if isinstance(name, str) else name
        for name in ([names] if isinstance(names, str) else names)
    ]


def _readers(users: Users) -> Readers:
    return "everyone" if isinstance(users, str) and users == "everyone" else _listed(users)
