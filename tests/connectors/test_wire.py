"""Whatever bytes arrive, and however they are chunked, the decoder gives messages or a `Violation`."""

from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from louver_connectors.types import INT4
from louver_connectors.wire import backend, frontend
from louver_connectors.wire.frames import Frames, TooLarge, Violation, frame

fuzz = settings(max_examples=300, derandomize=True, deadline=None, database=None)

VALID = {
    frontend.read_startup: frontend.startup({"user": "ana", "database": "shop"})[4:],
    frontend.read_query: frontend.query("select 1")[5:],
    frontend.read_parse: frontend.parse(b"s", "select $1", [23])[5:],
    frontend.read_bind: frontend.bind(frontend.bind_ends(b"s", 2, (True,)), ["é", None])[5:],
    frontend.read_target: frontend.describe_statement(b"s")[5:],
    frontend.read_execute: frontend.execute(b"p", 5)[5:],
    frontend.read_sasl_start: frontend.sasl_start("SCRAM-SHA-256", b"n,,")[5:],
    backend.read_report: backend.error("42501", "no", "ask")[5:],
    backend.read_data_row: backend.data_row([b"a", None])[5:],
    backend.read_row_description: backend.row_description([("n", INT4)])[5:],
}


def messages_of(data, cuts, limit):
    frames, found = Frames(limit), []
    for start, end in pairwise([0, *sorted(cuts), len(data) + 999]):
        frames.feed(data[start:end])
        while True:
            try:
                if not (message := frames.next()):
                    break
                found.append(message)
            except TooLarge:
                found.append((frames.discard(), None))
    return found, frames.held


@fuzz
@given(st.lists(st.tuples(st.integers(0, 255), st.binary(max_size=30))), st.lists(st.integers(0, 200)))
def test_chunking_changes_nothing_and_oversized_messages_are_skipped_whole(messages, cuts):
    data = b"".join(frame(bytes([kind]), body) for kind, body in messages)
    expected = [(kind, body if len(body) <= 10 else None) for kind, body in messages]
    assert messages_of(data, cuts, 10) == (expected, 0)


@fuzz
@given(st.lists(st.sampled_from([0, 0, 0, 3, 4, 5, 9, 81, 255])).map(bytes), st.lists(st.integers(0, 40)))
def test_any_bytes_are_read_alike_however_they_are_chunked(data, cuts):
    def outcome(cuts):
        with suppress(Violation):
            return messages_of(data, cuts, 10)

    assert outcome(cuts) == outcome([])


@pytest.mark.parametrize("read", VALID, ids=lambda read: read.__name__)
@fuzz
@given(st.integers(0, 40), st.integers(0, 40), st.binary(max_size=6))
def test_a_damaged_body_raises_nothing_but_a_violation(read, start, length, damage):
    with suppress(Violation):
        assert read(VALID[read][:start] + damage + VALID[read][start + length :]) is not None


def test_what_is_written_is_read_back():
    assert [read(body) for read, body in VALID.items()] == [
        (3, 0, {"user": "ana", "database": "shop"}),
        b"select 1",
        (b"s", b"select $1", (23,)),
        (b"", b"s", (), ["é".encode(), None], (1,)),
        (False, b"s"),
        (b"p", 5),
        (b"SCRAM-SHA-256", b"n,,"),
        {"S": "ERROR", "V": "ERROR", "C": "42501", "M": "no", "H": "ask"},
        [b"a", None],
        [(b"n", 23)],
    ]


def test_a_declared_length_is_refused_before_its_bytes_come():
    for head, read in ((b"Q\x7f\xff\xff\xff", Frames.next), (b"GET ", Frames.startup)):
        frames = Frames(1 << 20)
        frames.feed(head)
        with pytest.raises(TooLarge):
            read(frames)


def test_a_zero_in_a_message_cannot_forge_another_field():
    assert backend.read_report(backend.error("22P02", "x\0C00000")[5:])["C"] == "22P02"
