"""Both kinds of batch, with few rows and with many, give the bytes of the plain row-by-row encoder."""

import random

import pyarrow as pa
import pytest

from louver_connectors.batches import ArrowBatch, from_texts
from louver_connectors.batches.cells import run_of_rows
from louver_connectors.store import Layout
from louver_connectors.types import INT4, INT8, TEXT
from louver_connectors.wire.backend import data_row

LAYOUT = Layout((INT4, TEXT, TEXT))


class Mapped:
    def __init__(self, one):
        self.one = one

    def many(self, values):
        return pa.array(
            [None, *(None if text is None else self.one(text) for text in values.to_pylist())], pa.string()
        )[1:]


def rows_of(count):
    chance = random.Random(count)
    return [
        [str(row), chance.choice([None, "", "é", "abc" * 9]), chance.choice([None, "x"])]
        for row in range(count)
    ]


def in_arrow(rows, layout):
    return ArrowBatch([pa.array(column, pa.string()) for column in zip(*rows, strict=True)], layout)


pytestmark = [
    pytest.mark.parametrize("count", [1, 7, 500]),
    pytest.mark.parametrize("make", [from_texts, in_arrow]),
]


def test_rows_are_encoded_sliced_and_decoded(make, count):
    rows = rows_of(count)
    batch = make(rows, LAYOUT)
    assert batch.data_rows() == encoded(rows)
    assert [column.to_pylist() for column in batch.texts()] == [
        list(column) for column in zip(*rows, strict=True)
    ]
    assert batch.to_arrow()[0] == pa.array(range(count), pa.int32())
    for start, stop in [(0, count), (0, 1), (count // 2, count + 5), (count, count)]:
        part = batch.slice(start, stop)
        assert (part.rows, part.data_rows()) == (len(rows[start:stop]), encoded(rows[start:stop]))


@pytest.mark.parametrize("change", [str.upper, lambda text: text + "ü", lambda text: text[1:]])
def test_mapping_changes_only_the_columns_named(make, count, change):
    rows = rows_of(count)
    mapped = make(rows, LAYOUT).map_columns([(2, Mapped(change)), (1, Mapped(change))], LAYOUT)
    expected = [[row[0], *(None if text is None else change(text) for text in row[1:])] for row in rows]
    assert mapped.data_rows() == encoded(expected)
    assert mapped.slice(count // 2, count).data_rows() == encoded(expected[count // 2 :])


def test_a_mapped_column_may_leave_in_binary_under_another_type(make, count):
    rows = rows_of(count)
    before, after = (
        Layout(LAYOUT.types, (True, False, False)),
        Layout((INT4, INT8, TEXT), (True, True, False)),
    )
    mapped = make(rows, before).map_columns([(1, Mapped(lambda text: str(len(text))))], after)
    cells = [
        [int(a).to_bytes(4), None if b is None else len(b).to_bytes(8), c and c.encode()] for a, b, c in rows
    ]
    assert mapped.data_rows() == b"".join(map(data_row, cells))


def test_a_value_that_looks_like_a_row_is_never_taken_for_one(make, count):
    rows = rows_of(count)
    rows[count // 2][1] = data_row([b"1", b"2", b"3"]).decode()
    data = make(rows, LAYOUT).data_rows()
    true_bounds = [len(encoded(rows[:number])) for number in range(count + 1)]
    found = run_of_rows(data + b"D\0\0\0\x40\0\3\0", 0, 3).tolist()
    assert found == true_bounds[: count // 2 + 2]


def encoded(rows):
    return b"".join(data_row([None if text is None else text.encode() for text in row]) for row in rows)
