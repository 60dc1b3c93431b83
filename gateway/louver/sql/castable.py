"""For each type, a pattern of the texts that every engine casts to the same value without an error.

The patterns use only syntax that all of the engines' regular expressions share.
"""

from typing import Final

_LEAP_YEAR: Final = "[1-8][0-9](0[48]|[2468][048]|[13579][26])|(12|16|[2468][048]|[357][26])00"
_DAY: Final = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_DATE: Final = f"([1-8][0-9]{{3}}-({_DAY})|({_LEAP_YEAR})-02-29)"

CASTABLE: Final = {
    "int8": "^[+-]?[0-9]{1,18}$",
    "float8": "^[+-]?([0-9]{1,30}([.][0-9]{0,30})?|[.][0-9]{1,30})([eE][+-]?[0-9]{1,2})?$",
    "date": f"^{_DATE}$",
    "timestamp": f"^{_DATE}( ([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{{1,6}})?)?$",
}
# A character that is in none of them.
STRAY: Final = "[^0-9eE:. +-]"
