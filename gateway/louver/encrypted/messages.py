"""What a client and a worker say to each other, beyond the ciphertexts of each job."""

from typing import Final, Literal, TypeAlias

import msgspec

from louver.encrypted.tables import Layout, Segment
from louver.errors import BAD_VALUE, Refusal

Kind: TypeAlias = Literal["table", "tally", "list", "model"]
# Users besides the owner.
Readers: TypeAlias = list[str] | Literal["everyone"]

CHANGED: Final = "40001"

_LONGEST_NAME: Final = 128


class Part(msgspec.Struct):
    """The `number`th segment of an upload, counted from 0. The table changes only when the last comes.

    An append goes only `onto` the layout with that signature, and the same rows in another profile only
    `onto` that version of the table.
    """

    upload: str
    number: int
    last: bool
    layout: Layout
    segment: Segment
    onto: str = ""


class Fetched(msgspec.Struct):
    """A stored segment, with the version and the profile of its table."""

    version: str
    profile: str
    last: bool
    segment: Segment


class Published(msgspec.Struct):
    """A tally's terms, a list or a model, sealed."""

    readers: Readers
    content: bytes


class Stored(msgspec.Struct):
    """`size` counts a table's rows or a tally's ballots."""

    name: str
    kind: Kind
    size: int | None


def own_name(name: str) -> str:
    """Case does not matter, as in SQL. `OWNER/NAME` is kept for what another user has shared."""
    if not (isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME and name.isprintable()) or "/" in name:
        raise Refusal(BAD_VALUE, f"a name is one line of 1 to {_LONGEST_NAME} characters, with no slash")
    return name.lower()
