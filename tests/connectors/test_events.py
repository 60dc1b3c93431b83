import pytest

from louver_connectors.models.events import Events

STREAM = (
    b"\xef\xbb\xbfdata: one\n\n: comment\n\nevent: x\ndata:two\ndata:  three\nid: 1\n\n\ndata: cut short\n"
)


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("step", [1, 2, 3, 1000])
def test_events_are_the_same_however_they_are_split(ending, step):
    data, events = STREAM.replace(b"\n", ending), Events()
    got = [event for at in range(0, len(data), step) for event in events.feed(data[at : at + step])]
    assert got == [b"one", b"", b"two\n three"]
