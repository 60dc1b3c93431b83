"""Gives each column of a CSV file the type that every one of its values has, or else text.

All rows are looked at, so no later row can fail to parse. A column that reads in two ways takes the way
that the file's other columns prove, and is otherwise `Unreadable`.
"""

import re
from collections.abc import Container
from typing import Any, Final, NamedTuple

from duckdb import DuckDBPyConnection

from louver_connectors.duckdb.csv_rows import Unreadable

# These mean NULL among numbers, dates and booleans. Among text they are text: NA is Namibia.
MISSING: Final = ("na", "n/a", "#n/a", "null", "none", "\\n", "?", "-")
DOUBLE_DIGITS: Final = 17
_TOTAL: Final = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt):?", re.IGNORECASE)

# Fourteen digits are a card or an account, and a leading zero or plus is a postcode or a phone.
WHOLE_DIGITS: Final = 13
_WHOLE: Final = rf"(0|[1-9]\d{{0,{WHOLE_DIGITS - 1}}})"
_MINUS: Final = "[-\u2212]"
_CLOCK: Final = r"\d\d?:\d\d(:\d\d(\.\d{1,9})?)?"
_ISO: Final = r"\d{4}[-/]\d\d?[-/]\d\d?"
_TIME_FORMATS: Final = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


class Reading(NamedTuple):
    """Values that match `pattern` become `type` by `sql`, which gives NULL for any that cannot.

    Two readings that may both fit one column each have a `habit`, and the same `doubt`.
    """

    type: str
    pattern: str
    sql: str
    habit: str = ""
    doubt: str = ""


def _numbers(mark: str, group: str) -> list[Reading]:
    """Plain numbers, which are much quicker to convert, and then all the ways that people write them."""
    gaps = f"[{group} '\u2019\xa0\u202f]"
    # Without decimals, digits between plain spaces could as well be a phone number.
    grouped = rf"[1-9]\d{{0,2}}(({gaps.replace(' ', '')}\d{{3}}){{1,5}}|({gaps}\d{{3}})+[{mark}]\d+)"
    decimal = rf"(0|[1-9]\d*)?[{mark}]\d+"
    amount = rf"({decimal}|{grouped}([{mark}]\d+)?)"
    pattern = rf"{_MINUS}?({_WHOLE}([eE][-+]\d+)?|{amount}([eE][-+]?\d+)?)|\+{amount}|\({amount}\)|{amount}-"
    digits = f"translate({{0}}, '{mark}\u2212({group}) ''\u2019\xa0\u202f', '.--')"
    sql = f"(CASE WHEN suffix({{0}}, '-') THEN '-' || rtrim({digits}, '-') ELSE {digits} END)"
    doubt = "numbers whose comma or point could mark decimals or thousands; write them like 1234.50"
    plain = rf"-?({_WHOLE}([eE][-+]\d+)?|{decimal}([eE][-+]?\d+)?)"
    return [
        Reading("NUMBER", plain, "{0}" if mark == "." else "replace({0}, ',', '.')", mark, doubt),
        Reading("NUMBER", pattern + "|(?i:nan|-?inf(inity)?)", sql, mark, doubt),
    ]


def _dates(pattern: str, *orders: str, habit: str = "") -> list[Reading]:
    formats = [order + time for order in orders for time in _TIME_FORMATS]
    sql = f"try_strptime(regexp_replace({{0}}, '^(\\w+)[-/. ](\\w+),?[-/. ]', '\\1-\\2-'), {formats})"
    doubt = "dates that could have the day or the month first; write them like 2024-01-31"
    return [
        Reading("DATE", pattern, sql, habit, doubt),
        Reading("TIMESTAMP", f"({pattern})( {_CLOCK}( [AaPp][Mm])?)?", sql, habit, doubt),
    ]


# The first that fits a whole column wins.
_READINGS: Final = (
    Reading("BIGINT", f"-?{_WHOLE}", "{0}"),
    Reading("BOOLEAN", "(?i:true|false)", "{0}"),
    *_numbers(".", ","),
    *_numbers(",", "."),
    Reading("DATE", _ISO, "TRY_CAST({0} AS DATE)"),
    Reading("TIMESTAMP", f"{_ISO}([ T]{_CLOCK})?", "TRY_CAST({0} AS TIMESTAMP)"),
    Reading("TIMESTAMPTZ", rf"{_ISO}[ T]{_CLOCK}(Z|[-+]\d\d(:?\d\d)?| UTC)", "TRY_CAST({0} AS TIMESTAMPTZ)"),
    Reading("TIME", r"\d\d?:\d\d:\d\d(\.\d{1,6})?", "TRY_CAST({0} AS TIME)"),
    *_dates(r"\d\d?\.\d\d?\.\d{4}", "%d-%m-%Y"),
    *_dates(r"\d\d?[-/]\d\d?[-/]\d{4}", "%d-%m-%Y", habit="day first"),
    *_dates(r"\d\d?[-/]\d\d?[-/]\d{4}", "%m-%d-%Y", habit="month first"),
    *_dates(r"\d\d?[- ][A-Za-z]{3,9}[- ]\d{4}", "%d-%b-%Y", "%d-%B-%Y"),
    *_dates(r"[A-Za-z]{3,9} \d\d?, \d{4}", "%b-%d-%Y", "%B-%d-%Y"),
)


class _Column(NamedTuple):
    """`readings` fit every value; `below` fit every value but the one in the first row."""

    line: int | None
    readings: list[Reading]
    below: list[Reading]


def trimmed(cell: str) -> str:
    """SQL for the cell in NFC with no spaces around it, or NULL if that is empty."""
    return f"nullif(nfc_normalize(trim({cell}, e' \\t\xa0')), '')"


def has_decimal_commas(sql: str) -> bool:
    """Whether a column's SQL from `typed_columns` turns commas into decimal points."""
    return ", '," in sql


def typed_columns(
    connection: DuckDBPyConnection, names: list[str], separator: str, wanted: Container[int] | None = None
) -> dict[str, str]:
    """The SQL for each column, by name, over the table `cells(line, c0, c1, ...)` of trimmed text.

    A column whose position is not `wanted` stays text, and may read in two ways.
    """
    ends = connection.sql(
        "(FROM cells ORDER BY line LIMIT 1) UNION ALL (FROM cells ORDER BY line DESC LIMIT 1) ORDER BY line"
    ).fetchall()
    first_line = ends[0][0] if ends else 0
    columns = [_examine(connection, f"c{index}", first_line) for index in range(len(names))]
    if ends and ends[0] != ends[1]:
        _check_ends(ends[0], ends[1], columns)
    habits = {column.readings[0].habit for column in columns if len(column.readings) == 1}
    typed: dict[str, str] = {}
    for index, (name, column) in enumerate(zip(names, columns, strict=True)):
        cell = f"c{index}"
        if not name and not connection.sql(f"FROM cells WHERE {cell} IS NOT NULL LIMIT 1").fetchall():
            continue
        name = name or unnamed(index, names)
        if wanted is not None and index not in wanted:
            column.readings.clear()
        if len(column.readings) > 1:
            column.readings[:] = [_settled(connection, index, column.readings, habits, separator)]
        typed[name] = _conversion(connection, cell, column.readings[0]) if column.readings else cell
    return typed


def unnamed(index: int, names: list[str]) -> str:
    """A name for the column at `index`, such as a data frame's index, to which the header gives none."""
    name, taken = f"column{index + 1}", {name.lower() for name in names}
    while name in taken:
        name += "_"
    return name


def _settled(
    connection: DuckDBPyConnection, index: int, readings: list[Reading], habits: set[str], separator: str
) -> Reading:
    one, other = (reading.sql.format(f"c{index}") for reading in readings)
    differing = connection.sql(f"SELECT line, c{index} FROM cells WHERE {one} <> {other} LIMIT 1").fetchall()
    if not differing:
        return readings[0]
    [(line, value)] = differing
    # Where the comma is the decimal mark, spreadsheets separate fields by semicolons.
    if "." in value and separator != ";" and "," not in habits:
        habits = habits | {"."}
    proven = [reading for reading in readings if reading.habit in habits]
    if len(proven) != 1:
        raise Unreadable(f"column {index + 1} has {readings[0].doubt}", line)
    return proven[0]


def _present(cell: str) -> str:
    return f"lower({cell}) NOT IN ('" + "', '".join(MISSING) + "')"


def _are_rivals(one: Reading, other: Reading) -> bool:
    """Whether a value could mean one thing in the first and another in the second, as 1.234 can."""
    return bool(one.habit and other.habit) and one.habit != other.habit and one.type == other.type


def _examine(connection: DuckDBPyConnection, cell: str, first_line: int) -> _Column:
    found = connection.sql(f"SELECT line, {cell} FROM cells WHERE {_present(cell)} LIMIT 2").fetchall()
    if not found:
        return _Column(None, [], [])
    fitting: list[Reading] = []
    below: list[Reading] = []
    for reading in _READINGS:
        if not all(_are_rivals(one, reading) for one in fitting):
            continue
        if not re.fullmatch(reading.pattern, found[-1][1], re.ASCII):
            continue
        pattern = reading.pattern.replace("'", "''")
        fits = f"regexp_full_match({cell}, '{pattern}') AND {reading.sql.format(cell)} IS NOT NULL"
        misfits = connection.sql(f"SELECT line FROM cells WHERE {_present(cell)} AND NOT ({fits}) LIMIT 2")
        lines = [line for (line,) in misfits.fetchall()]
        if not lines:
            fitting.append(reading)
        elif lines == [first_line]:
            below.append(reading)
    return _Column(found[0][0], fitting, below)


def _check_ends(first: tuple[Any, ...], last: tuple[Any, ...], columns: list[_Column]) -> None:
    """A second header or a row of totals would turn numbers into text, or be counted as a record."""
    tops = list(zip(first[1:], columns, strict=True))
    labels = [cell for cell, column in tops if column.below and not column.readings]
    has_values = any(column.readings and column.line == first[0] for column in columns)
    # One word above a few numbers can be chance.
    only_labels = len(labels) > 1 or len(labels) == sum(map(bool, first[1:])) or last[0] - first[0] > 2
    if (
        len(columns) > 1
        and labels
        and only_labels
        and not has_values
        and not any(map(str.isdigit, "".join(labels)))
    ):
        raise Unreadable("this looks like a second header row; keep only the column names", first[0])
    label, *others = [cell for cell in last[1:] if cell] or [""]
    if _TOTAL.fullmatch(label) and all(re.fullmatch(r"[-\d.,\s]+", cell) for cell in others):
        raise Unreadable("this looks like a row of totals; remove it", last[0])


def _conversion(connection: DuckDBPyConnection, cell: str, reading: Reading) -> str:
    value = reading.sql.format(cell)
    type = _number_type(connection, cell, value) if reading.type == "NUMBER" else reading.type
    return f"CAST(CASE WHEN {_present(cell)} THEN {value} END AS {type})"


def _number_type(connection: DuckDBPyConnection, cell: str, value: str) -> str:
    # NaN and infinity have an n in them. DuckDB needs room for the digits before a point even where a
    # negative exponent moves them behind it. Significant digits are counted only where there may be too many.
    [(finite, whole, scale, significant)] = connection.sql(f"""
        SELECT NOT bool_or(contains(number, 'n')),
            max(point - 1 - signed + greatest(exponent, 0)),
            greatest(max(greatest(size - point, 0) - exponent), 0),
            max(if(mark = 0 AND size - signed > {DOUBLE_DIGITS},
                length(ltrim(replace(number, '.', ''), '-+0')), 0))
        FROM (
            SELECT number, instr(number, 'e') AS mark, if(mark > 0, mark - 1, strlen(number)) AS size,
                coalesce(nullif(instr(number, '.'), 0), size + 1) AS point,
                (prefix(number, '-') OR prefix(number, '+'))::INT AS signed,
                if(mark > 0, number[mark + 1:]::DOUBLE, 0) AS exponent
            FROM (SELECT lower({value}) AS number FROM cells WHERE {_present(cell)}))""").fetchall()
    return number_type(whole, scale, significant) if finite else "DOUBLE"


def number_type(whole: float, scale: float, significant: int) -> str:
    """The type for numbers with at most `whole` digits before the point, and `scale` after it.

    It is exact wherever it can be, except for doubles printed in full, which are slow as wide decimals.
    Those are told by `significant`, the most significant digits in a number that has no exponent.
    """
    if whole + scale > 38 or (whole + scale > 18 and scale >= 15 and significant <= DOUBLE_DIGITS):
        return "DOUBLE"
    if scale == 0 and whole <= 18:
        return "BIGINT"
    return f"DECIMAL({18 if whole + scale <= 18 else 38}, {int(scale)})"
