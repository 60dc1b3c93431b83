"""Gathers a store's batches into the arrays of a job. No value makes it fail, and none is held twice."""

import weakref
from collections.abc import Iterator, Mapping, Sequence
from tempfile import SpooledTemporaryFile
from typing import Final

import numpy as np
import pyarrow as pa

from louver.noise.curator import Floats
from louver.sql.walk import TRUE
from louver.statistics.examples.features import Examples, Feature, numbers_of
from louver.statistics.grouping.groups import Key, spelled
from louver_connectors.store import Batch, Layout
from louver_connectors.types import FLOAT8, NUMBERS, TEXT, SqlType

_BYTES_IN_MEMORY: Final = 256 * 2**20


def label_of(text: str, type: SqlType) -> str:
    """One spelling for each value."""
    if type.name == "bool":
        return "true" if text == "t" else "false"
    return spelled([Key(TRUE, type, False)], (text,))[0] or ""


class _AsText:
    def one(self, value: str) -> str:
        return value

    def many(self, values: pa.StringArray) -> pa.StringArray:
        return values


class _Numbers(Mapping[str, Floats]):
    """Columns that are put together when asked for. Many numbers go to a temporary file that has no name."""

    def __init__(self, names: Sequence[str]) -> None:
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._pieces: dict[str, list[tuple[int, int]]] = {name: [] for name in names}
        weakref.finalize(self, self._file.close)

    def extend(self, name: str, values: Floats) -> None:
        """No column may have been read yet."""
        self._pieces[name].append((self._file.tell(), self._file.write(values.data)))

    def __getitem__(self, name: str) -> Floats:
        column = bytearray()
        for start, size in self._pieces[name]:
            self._file.seek(start)
            column += self._file.read(size)
        return np.frombuffer(column)

    def __iter__(self) -> Iterator[str]:
        return iter(self._pieces)

    def __len__(self) -> int:
        return len(self._pieces)


class Gathered:
    """A batch has a column for each feature, and then the person. A number that is not `keyed` is a double.

    All else is taken as text, since any other type has values that Arrow cannot hold.
    """

    def __init__(self, features: Sequence[Feature], keyed: Sequence[bool]) -> None:
        self._features = features
        doubles = [f.kind == "number" and not masked for f, masked in zip(features, keyed, strict=True)]
        self._layout = Layout(tuple(FLOAT8 if double else TEXT for double in (*doubles, False)))
        self._doubles = {at: features[at].name for at, double in enumerate(doubles) if double}
        self._numbers = _Numbers([feature.name for feature in features if feature.kind != "label"])
        self._texts: dict[int, list[pa.Array]] = {
            at: [] for at in range(len(features) + 1) if at not in self._doubles
        }

    def add(self, batch: Batch) -> None:
        columns = batch.map_columns([(at, _AsText()) for at in self._texts], self._layout).to_arrow()
        for at, name in self._doubles.items():
            self._numbers.extend(name, columns[at].to_numpy(zero_copy_only=False))
        for at, texts in self._texts.items():
            # A copy, as the column itself would keep its whole batch in memory.
            texts.append(pa.concat_arrays([columns[at]]))

    def examples(self) -> Examples:
        people = self._coded(len(self._features)).indices
        examples = Examples(people.to_numpy().astype(np.int64), self._numbers, {})
        for at, feature in enumerate(self._features):
            if feature.kind == "label":
                labels = self._coded(at)
                if feature.type.name in (*NUMBERS, "bool"):
                    texts = [label_of(text, feature.type) for text in labels.dictionary.to_pylist()]
                    labels = pa.array(texts, pa.string()).take(labels.indices).dictionary_encode()
                examples.labels[feature.name] = labels
            elif at not in self._doubles:
                numbers = numbers_of(pa.chunked_array(self._texts.pop(at), pa.string()), feature.kind)
                self._numbers.extend(feature.name, np.clip(numbers, *feature.between or (-np.inf, np.inf)))
        return examples

    def _coded(self, at: int) -> pa.DictionaryArray:
        return pa.chunked_array(self._texts.pop(at), pa.string()).combine_chunks().dictionary_encode()
