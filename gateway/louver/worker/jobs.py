"""Each job that a worker does. A user reaches another's tally, list or model only if it was shared with
them, and never another's table. What is not shared is refused just as what does not exist.
"""

import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Final, TypeVar

import msgspec

from louver.encrypted import lookups, queries, scores, tallies
from louver.encrypted.envelopes import unseal
from louver.encrypted.keys import WRONG_KEY
from louver.encrypted.messages import CHANGED, Fetched, Kind, Part, Published, Readers, Stored, own_name
from louver.encrypted.profiles import Cipher, table_profile
from louver.encrypted.tables import Column, Layout, Segment, joined
from louver.errors import BAD_VALUE, FORBIDDEN, NO_TABLE, TOO_BIG, Refusal
from louver.worker.storage import HEAD, Place, places_of

_CONTENT: Final = "content"
_cipher: Final = cache(Cipher)

T = TypeVar("T")


class _Head(msgspec.Struct):
    """`segments` has each one's label and number of rows."""

    kind: Kind
    readers: Readers = []
    size: int | None = None
    segments: list[tuple[str, int]] = []
    closed: bool = False

    @property
    def version(self) -> str:
        """A table's version: the label of its last segment, as every upload and append has its own."""
        return self.segments[-1][0]


@dataclass(frozen=True)
class Job:
    database: sqlite3.Connection
    models: Path
    user: str
    name: str
    body: bytes

    def read(self, shape: type[T]) -> T:
        return unseal(self.body, shape, "the request")

    def own(self, kind: Kind) -> Place:
        """A place for something new, which may replace only its own kind."""
        place = Place(self.database, self.user, own_name(self.name))
        if (head := place.find(HEAD, _Head)) and (head.kind != kind or kind == "tally"):
            raise Refusal("42P07", f"there is a {head.kind} called {place.name} already", "Drop it first.")
        return place

    def find(self, kind: Kind) -> tuple[Place, _Head] | None:
        owner, _, name = self.name.rpartition("/")
        place = Place(self.database, owner or self.user, own_name(name))
        head = place.find(HEAD, _Head)
        if head and head.kind == kind and (place.owner == self.user or _admits(head.readers, self.user)):
            return place, head
        return None

    def open(self, kind: Kind) -> tuple[Place, _Head]:
        if found := self.find(kind):
            return found
        raise Refusal(NO_TABLE, f'{kind} "{self.name}" does not exist')


def _admits(readers: Readers, user: str) -> bool:
    return user in readers if isinstance(readers, list) else True


def _stored(job: Job) -> list[Stored]:
    heads = {place.name: place.get(HEAD, _Head) for place in places_of(job.database, job.user)}
    return [Stored(name, head.kind, head.size) for name, head in heads.items()]


def _drop(job: Job) -> None:
    """Deletes without decoding anything, so that what is damaged can be dropped."""
    place = Place(job.database, job.user, own_name(job.name))
    if place not in places_of(job.database, job.user):
        raise Refusal(NO_TABLE, f'"{job.name}" does not exist')
    place.clear()


def _store(job: Job, appends: bool) -> None:
    place, part = job.own("table"), job.read(Part)
    segment, layout, upload = part.segment, part.layout, part.upload
    table_profile(layout.profile)
    place.keep_unfinished(upload)
    place.put(f"{upload}/{part.number}", segment.rows, upload)
    place.put(f"{upload}/{part.number}/clear", segment.clear, upload)
    for name, column in segment.columns.items():
        place.put(f"{upload}/{part.number}/column/{name}", column, upload)
    if not part.last:
        return
    labels = (f"{upload}/{number}" for number in range(part.number + 1))
    segments = [(label, place.get(label, int)) for label in labels]
    if appends:
        before = place.get(_CONTENT, Layout) if (found := job.find("table")) else None
        if not (found and before and before.signature.hex() == part.onto):
            raise Refusal(CHANGED, f"table {place.name} changed during the append", "Try again.")
        segments = found[1].segments + segments
        layout.encrypted = {
            name: one.widened(layout.encrypted[name]) for name, one in before.encrypted.items()
        }
    elif part.onto and part.onto != job.open("table")[1].version:
        raise Refusal(CHANGED, f"table {place.name} changed while it was encrypted again", "Try again.")
    else:
        place.clear()
    place.finish(upload)
    place.put(_CONTENT, layout)
    place.put(HEAD, _Head("table", size=sum(rows for _, rows in segments), segments=segments))


def _segment(job: Job) -> Fetched:
    (place, head), number = job.open("table"), job.read(int)
    if number not in range(len(head.segments)):
        raise Refusal(CHANGED, f"table {place.name} changed while it was encrypted again", "Try again.")
    layout, (label, rows) = place.get(_CONTENT, Layout), head.segments[number]
    columns = {name: place.get(f"{label}/column/{name}", Column) for name in layout.encrypted}
    segment = Segment(rows, place.get(f"{label}/clear", bytes), columns)
    return Fetched(head.version, layout.profile, label == head.version, segment)


def _query(job: Job) -> queries.Answer:
    (place, head), query = job.open("table"), job.read(queries.Query)
    layout = place.get(_CONTENT, Layout)
    if layout != query.layout:
        raise Refusal(CHANGED, f"table {place.name} changed while the query was starting", "Run it again.")
    needed = {name for term in query.terms for name, _ in term}

    def column(label: str, name: str) -> Column:
        found = place.get(f"{label}/column/{name}", Column)
        if found.key != layout.key:
            raise Refusal(WRONG_KEY, f"a part of table {place.name} was encrypted under another key")
        return found

    clear = joined(layout, (place.get(f"{label}/clear", bytes) for label, _ in head.segments))
    columns = ({name: column(label, name) for name in needed} for label, _ in head.segments)
    return queries.answer(
        _cipher(layout.profile), job.user, query, clear, [rows for _, rows in head.segments], columns
    )


def _publish(job: Job, kind: Kind, shape: type[T]) -> tuple[Place, T]:
    place, published = job.own(kind), job.read(Published)
    content = unseal(published.content, shape, f"the {kind}")
    place.clear()
    place.put(HEAD, _Head(kind, published.readers, 0 if kind == "tally" else None))
    place.put(_CONTENT, content)
    return place, content


def _open_tally(job: Job) -> str:
    place, terms = _publish(job, "tally", tallies.Terms)
    terms.check()
    place.put("total", tallies.Ballots(terms.fingerprint))
    return f"{place.owner}/{place.name}"


def _vote(job: Job) -> None:
    place, head = job.open("tally")
    if not _admits(head.readers, job.user):
        raise Refusal(FORBIDDEN, f"{job.user} is not among the voters of tally {job.name}")
    if head.closed:
        raise Refusal(FORBIDDEN, f"tally {job.name} is closed")
    if place.find(f"voter/{job.user}", bool):
        raise Refusal(FORBIDDEN, f"{job.user} has voted in tally {job.name} already")
    total = tallies.add(
        _cipher(tallies.PROFILE), place.get("total", tallies.Ballots), job.read(tallies.Ballots)
    )
    if total.count > tallies.MOST_BALLOTS:
        raise Refusal(TOO_BIG, f"a tally takes at most {tallies.MOST_BALLOTS:,} ballots")
    place.put("total", total)
    place.put(f"voter/{job.user}", True)
    place.put(HEAD, msgspec.structs.replace(head, size=total.count))


def _close_tally(job: Job) -> tallies.Ballots:
    """No ballot is taken after the total has been given, as two totals would differ by one vote."""
    place, head = job.open("tally")
    total, least = place.get("total", tallies.Ballots), place.get(_CONTENT, tallies.Terms).least
    if place.owner != job.user:
        raise Refusal(FORBIDDEN, f"only {place.owner} may count tally {job.name}")
    if total.count < least:
        raise Refusal(
            FORBIDDEN, f"tally {job.name} has {total.count:,} of the {least:,} ballots that it needs"
        )
    place.put(HEAD, msgspec.structs.replace(head, closed=True))
    return total


def _publish_list(job: Job) -> None:
    place, listed = _publish(job, "list", lookups.List)
    place.put("index", listed.index)


def _publish_model(job: Job) -> None:
    _publish(job, "model", scores.Linear)[1].card()


def _model(job: Job) -> scores.Linear:
    """The user's own model, or one shared with them, or else one in the worker's folder."""
    if "/" in job.name or job.find("model"):
        return job.open("model")[0].get(_CONTENT, scores.Linear)
    from louver.training.model import find

    model = find(job.models, job.name)
    weights, intercept = model.linear()
    encoding = msgspec.msgpack.encode(model.encoding)
    return scores.Linear(weights.tolist(), intercept.tolist(), list(model.classes), encoding=encoding)


def _predict(job: Job) -> scores.Batch:
    batch = job.read(scores.Batch)
    scores.reach_of(batch.profile)
    return scores.score(_cipher(batch.profile), _model(job), batch)


def _look_up(job: Job) -> list[bytes]:
    return lookups.answer(job.open("list")[0].get(_CONTENT, lookups.List), job.read(lookups.Question))


_WRITES: Final[Mapping[str, Callable[[Job], object]]] = {
    "upload": lambda job: _store(job, appends=False),
    "append": lambda job: _store(job, appends=True),
    "drop": _drop,
    "open-tally": _open_tally,
    "vote": _vote,
    "close-tally": _close_tally,
    "publish-list": _publish_list,
    "publish-model": _publish_model,
}
_READS: Final[Mapping[str, Callable[[Job], object]]] = {
    "stored": _stored,
    "table": lambda job: job.open("table")[0].get(_CONTENT, Layout),
    "query": _query,
    "segment": _segment,
    "tally": lambda job: job.open("tally")[0].get(_CONTENT, tallies.Terms),
    "list": lambda job: job.open("list")[0].get("index", lookups.Index),
    "look-up": _look_up,
    "model": lambda job: _model(job).card(),
    "predict": _predict,
}


def job_named(name: str) -> tuple[Callable[[Job], object], bool]:
    """The job's function, and whether it writes."""
    if name not in _WRITES and name not in _READS:
        raise Refusal(BAD_VALUE, "this worker has no such job")
    return _WRITES.get(name) or _READS[name], name in _WRITES
