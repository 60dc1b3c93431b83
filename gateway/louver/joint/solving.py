"""What passes between a gateway and its solver: frames of a party's number, a length and a body."""

from typing import Final

from msgspec import Struct

HEADER: Final = "<HI"
FRACTION_BITS: Final = 112
# Further bits of a solution would only tell more about the rows.
OPENED_BITS: Final = 24


class System(Struct):
    """The solver's first frame. `equations` are this party's, in whole units of 2^-FRACTION_BITS."""

    party: int
    parties: int
    equations: list[list[str]]


class Solution(Struct):
    """Its last frame: the unknowns in units of 2^-OPENED_BITS, or the first that is not determined."""

    values: list[int]
    dependent: int | None = None
