"""Brings a table into memory, from the pipeline or from a file."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path

import numpy as np
import pyarrow as pa

from louver.errors import BAD_VALUE, Refusal
from louver.names import meant
from louver.pipeline.jobs.releases import Keys, Reading
from louver.release import Progress
from louver.release.columns import Column, column_of
from louver.release.criteria import People
from louver.release.delivery import is_encrypted
from louver.release.writing import format_of
from louver.sql.fitting import VisibleColumn, VisibleTable
from louver_connectors.types import TEXT
from louver_policies.model import Person, Via


def ways_to_people(table: VisibleTable, kind: str | None) -> Mapping[str, Person | Via]:
    """How the table's rows lead to people: those of the kind that is named, or else of every kind."""
    ways = table.grant.rule.kinds
    if kind is not None and kind not in ways:
        message = f'table {table.name} has no people of kind "{kind}"'
        raise Refusal(BAD_VALUE, message, f"Its kinds: {', '.join(ways) or 'none'}.")
    return ways if kind is None else {kind: ways[kind]}


async def load_table(
    reading: Reading,
    table: VisibleTable,
    columns: Sequence[VisibleColumn],
    kind: str | None,
    progress: Progress,
) -> tuple[dict[str, Column], list[People]]:
    """The columns, and each row's person of each kind. If the policy names no person, each row is one."""
    ways, count = ways_to_people(table, kind), 0
    parts: list[list[pa.Array]] = [[] for _ in columns]
    keys: list[list[Keys]] = [[np.zeros(0, np.uint64)] for _ in ways]
    async with aclosing(reading.rows(table, columns, [way.column for way in ways.values()])) as batches:
        async for rows in batches:
            for part, texts in zip(parts, rows.batch.texts(), strict=True):
                part.append(texts.dictionary_encode())
            for own, more in zip(keys, rows.keys, strict=True):
                own.append(more)
            count += rows.batch.rows
            progress(f"reading {table.name}: {count:,} rows")
    people = []
    for (name, way), own in zip(ways.items(), keys, strict=True):
        # The fingerprint 0 means no person. Subtracting 1 wraps it round, so that it sorts last.
        found, codes = np.unique(
            await reading.people(way, name, np.concatenate(own)) - 1, return_inverse=True
        )
        people.append(People(name, codes, int(np.count_nonzero(found + 1))))
    loaded = {column.name: column_of(column.name, column.type, parts.pop(0)) for column in columns}
    return loaded, people or [People.one_a_row(count)]


def load_file(path: Path, numeric: Collection[str] = ()) -> dict[str, Column]:
    """Every column as text. In the `numeric` ones, numbers such as 1.200,5 are written plainly."""
    try:
        if is_encrypted(path):
            raise Refusal(BAD_VALUE, f"{path.name}: it is encrypted; decrypt it first")
        parts = _parquet(path) if format_of(path) == "parquet" else _csv(path, numeric)
    except (OSError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or is no Parquet file"
        raise Refusal(BAD_VALUE, f"cannot read {path}: {cause}") from None
    return {name: column_of(name, TEXT, own) for name, own in parts.items() if name}


def _csv(path: Path, numeric: Collection[str]) -> dict[str, list[pa.Array]]:
    from louver.files.tables import open_csv

    with open_csv(path) as file:
        places = {name: at for at, name in enumerate(file.rows.names)}
        typed = file.columns({at for name in numeric if (at := meant(name, places)) is not None})
        texts = [f"nfc_normalize(({sql})::VARCHAR) AS v{at}" for at, sql in enumerate(typed.values())]
        columns = file.database.sql(f"SELECT {', '.join(texts)} FROM cells").to_arrow_table().columns
    return {name: own.chunks for name, own in zip(typed, columns, strict=True)}


def _parquet(path: Path) -> dict[str, list[pa.Array]]:
    import pyarrow.parquet as pq

    def texts(column: pa.Array) -> pa.Array:
        if pa.types.is_nested(column.type) or column.type in (pa.binary(), pa.large_binary()):
            return pa.array(
                [None if value is None else str(value) for value in column.to_pylist()], pa.string()
            )
        return column.cast(pa.string())

    table = pq.ParquetFile(path).read()
    return {
        name: list(map(texts, own.chunks))
        for name, own in zip(table.column_names, table.columns, strict=True)
    }
