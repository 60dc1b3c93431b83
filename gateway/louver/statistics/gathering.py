"""Gathers a store's batches into the arrays of a job. No value makes it fail, and none is held twice."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from louver.sql.walk import TRUE
from louver.statistics.features import Examples, Feature, numbers_of
from louver.statistics.groups import Key, spelled
from louver_connectors.store import Batch, Layout
from louver_connectors.types import FLOAT8, NUMBERS, TEXT, SqlType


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


class Gathered:
    """A batch has a column for each feature, and then the person. A number that is not `keyed` is a double.

    All else is taken as text, since any other type has values that Arrow cannot hold.
    """

    def __init__(self, features: Sequence[Feature], keyed: Sequence[bool]) -> None:
        self._features = features
        doubles = [f.kind == "number" and not masked for f, masked in zip(features, keyed, strict=True)]
        self._layout = Layout(tuple(FLOAT8 if double else TEXT for double in (*doubles, False)))
        self._doubles = {at: bytearray() for at, double in enumerate(doubles) if double}
        self._texts: dict[int, list[pa.Array]] = {
            at: [] for at in range(len(features) + 1) if at not in self._doubles
        }

    def add(self, batch: Batch) -> None:
        columns = batch.map_columns([(at, _AsText()) for at in self._texts], self._layout).to_arrow()
        for at, doubles in self._doubles.items():
            doubles += columns[at].to_numpy(zero_copy_only=False).data
        for at, texts in self._texts.items():
            # A copy, as the column itself would keep its whole batch in memory.
            texts.append(pa.concat_arrays([columns[at]]))

    def examples(self) -> Examples:
        people = self._coded(len(self._features)).indices
        examples = Examples(people.to_numpy().astype(np.int64), {}, {})
        for at, feature in enumerate(self._features):
            if at in self._doubles:
                examples.numbers[feature.name] = np.frombuffer(self._doubles.pop(at))
            elif feature.kind == "label":
                labels = self._coded(at)
                if feature.type.name in (*NUMBERS, "bool"):
                    texts = [label_of(text, feature.type) for text in labels.dictionary.to_pylist()]
                    labels = pa.array(texts, pa.string()).take(labels.indices).dictionary_encode()
                examples.labels[feature.name] = labels
            else:
                numbers = numbers_of(pa.chunked_array(self._texts.pop(at), pa.string()), feature.kind)
                examples.numbers[feature.name] = np.clip(numbers, *feature.between or (-np.inf, np.inf))
        return examples

    def _coded(self, at: int) -> pa.DictionaryArray:
        return pa.chunked_array(self._texts.pop(at), pa.string()).combine_chunks().dictionary_encode()
