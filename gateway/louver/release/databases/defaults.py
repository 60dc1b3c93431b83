"""The defaults that a copy keeps: the time, a random UUID, and a plain value of a column that is clear.

No text of the source's is run in the new database. Any other default may hold what the role must not see.
"""

import re
from contextlib import suppress
from typing import Final

from louver.errors import Refusal
from louver.sql.fitting import VisibleColumn
from louver.sql.literals import canonical

_NOW: Final = re.compile(
    r"(now|curdate|(get_)?current_(timestamp|date)|localtimestamp|date(time)?)(\((\d|'now')?\))?",
    re.IGNORECASE,
)
_UUID: Final = re.compile(r"(\w+\.)?(gen_random_uuid|uuid_generate_v4|uuid)\(\)", re.IGNORECASE)
# Quoted, perhaps with a cast; or bare, as numbers are, and as MySQL gives all values.
_VALUE: Final = re.compile(
    r"""(?:CAST\()?\w*'([^'\\]*)'(?:::[\w ."]+(?:\(\d+\))?(?:\[\])?| AS "?\w+"?\))?|([\w.-]+)"""
)
_KEYWORD: Final = re.compile(r"null|current_\w+|\w*_user|user|localtime", re.IGNORECASE)


def default_of(column: VisibleColumn, native: bool, random_uuid: str | None) -> str | None:
    """The column's default as SQL that every target reads. A `native` target is of the source's kind."""
    text, type = column.stored.default, column.type
    if type.name in ("date", "timestamp", "timestamptz") and _NOW.fullmatch(text):
        return "CURRENT_DATE" if type.name == "date" else "CURRENT_TIMESTAMP"
    if type.category in "SU" and _UUID.fullmatch(text):
        return random_uuid
    found = column.clear and not _KEYWORD.fullmatch(text) and _VALUE.fullmatch(text)
    if found and (native or not type.element) and type.name not in ("bytea", "interval"):
        with suppress(Refusal):
            value = canonical(found[2] or found[1], type)
            if type.name == "bool":
                return "TRUE" if value == "t" else "FALSE"
            return None if re.search(r"['\\]", value) else f"'{value}'"
    return None
