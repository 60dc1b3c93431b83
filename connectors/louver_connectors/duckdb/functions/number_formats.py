"""`to_char` and `to_number` for numbers, with a point for decimals and a comma for thousands."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import Final

from louver_connectors.decimals import rounded
from louver_connectors.duckdb.functions.registry import function, unsupported
from louver_connectors.inputs.numbers import read_numeric, single
from louver_connectors.store import QueryFailed

_TOKEN: Final = re.compile(r'((?i:FM|MI|PL|PR|SG|TH|RN|EEEE|[09.,DGSLVBC]))|"([^"]*)"?|(.)', re.DOTALL)
_SAME: Final = {"D": ".", "G": ","}
_NUMERALS: Final = {
    1000: "M", 900: "CM", 500: "D", 400: "CD", 100: "C", 90: "XC", 50: "L", 40: "XL", 10: "X", 9: "IX",
    5: "V", 4: "IV", 1: "I",
}  # fmt: skip


def roman(number: int) -> str:
    letters = ""
    for value, numeral in _NUMERALS.items():
        count, number = divmod(number, value)
        letters += numeral * count
    return letters


def ordinal_suffix(number: int, spelled: str) -> str:
    """`spelled` is `TH`, `th`, or empty for none."""
    suffix = "th" if abs(number) // 10 % 10 == 1 else {1: "st", 2: "nd", 3: "rd"}.get(abs(number) % 10, "th")
    return spelled and (suffix.upper() if spelled.isupper() else suffix)


@lru_cache(maxsize=256)
def _tokens(template: str) -> tuple[list[str], list[str]]:
    """Each token's key, empty for plain text, and each as it was spelled."""
    found = _TOKEN.findall(template)
    keys = [_SAME.get(key.upper(), key.upper()) for key, _, _ in found]
    if keys.count(".") > 1:
        raise QueryFailed("42601", "multiple decimal points")
    if stray := {"V", "EEEE"}.intersection(keys):
        raise unsupported(f'the number format "{min(stray)}"')
    return keys, ["".join(token) for token in found]


def _places(keys: list[str]) -> tuple[str, str, str]:
    """The digits before the point, the point, and the digits after it."""
    return "".join(key for key in keys if key in ("0", "9", ".")).partition(".")


@function
def float_to_char(value: float, template: str, digits: int) -> str:
    """A float shows no more decimals than its precision leaves."""
    value = single(value) if digits == 6 else value
    decimals = min(len(_places(_tokens(template)[0])[2]), max(digits - len(f"{abs(value):.0f}"), 0))
    return _formatted(Decimal(f"{value:.{decimals}f}"), template, decimals)


@function
def number_to_char(value: Decimal, template: str) -> str:
    decimals = len(_places(_tokens(template)[0])[2])
    value = rounded(value, decimals) if value.is_finite() else value
    return _formatted(value or value.copy_abs(), template, decimals)


def _cells(value: Decimal, keys: list[str], decimals: int) -> list[str]:
    """What each digit and the point show; blank before the number begins, and empty where nothing is left."""
    before, point, after = _places(keys)
    whole, _, fraction = f"{value.copy_abs():f}".partition(".")
    if len(whole) > len(before):
        whole, fraction = "#" * len(before), "#" * decimals
    padded = len(before) - before.index("0") if "0" in before else 0
    if "FM" in keys:
        fraction = fraction.rstrip("0").ljust(min(after.rfind("0") + 1, decimals), "0")
    if whole == "0" and after and not padded and (fraction or "FM" not in keys):
        whole = ""
    shown = whole.rjust(padded, "0").rjust(len(before))
    return [
        *shown,
        *(point if decimals or not after or "#" in whole else [""]),
        *fraction,
        *[""] * (len(after) - len(fraction)),
    ]


def _formatted(value: Decimal, template: str, decimals: int) -> str:
    keys, spellings = _tokens(template)
    blank, negative = "" if "FM" in keys else " ", value.is_signed()
    if "RN" in keys:
        numeral = roman(int(value)) if value.is_finite() and 0 < value < 4000 else "#" * 15
        return (numeral.lower() if "rn" in spellings else numeral).rjust(15 * len(blank))
    slots = [position for position, key in enumerate(keys) if key in ("0", "9", ".")]
    sign = "-" if negative else "+"
    leading, trailing = "-" if negative else blank, ""
    if "S" in keys:
        leading, trailing = (sign, "") if slots and keys.index("S") < slots[-1] else ("", sign)
    elif "PR" in keys:
        leading, trailing = ("<", ">") if negative else (blank, blank)
    elif "MI" in keys or "SG" in keys:
        leading = ""
    fixed = {"MI": "-" if negative else blank, "PL": blank if negative else "+", "SG": sign, "L": " "}
    cells, pieces, begun = iter(_cells(value, keys, decimals)), [], False
    for position, (key, spelled) in enumerate(zip(keys, spellings, strict=True)):
        if key in ("0", "9", "."):
            cell = next(cells, "")
            pieces.append(blank if cell == " " else cell if begun else leading + cell)
            pieces.append(trailing if position == slots[-1] else "")
            begun = begun or cell != " "
        elif key == ",":
            pieces.append("," if begun else blank)
        elif key == "TH":
            plain = not negative and "." not in keys and value.is_finite() and "#" not in "".join(pieces)
            pieces.append(ordinal_suffix(int(value), spelled) if plain else "")
        else:
            pieces.append(fixed.get(key, "") if key else spelled)
    return "".join(pieces)


@function
def to_number(text: str, template: str) -> Decimal | None:
    keys, spellings = _tokens(template)
    if "RN" in keys:
        raise unsupported('the number format "RN"')
    digits, negative, position = "", False, 0
    for key, spelled in zip(keys, spellings, strict=True):
        character = text[position : position + 1]
        if key in ("0", "9", "."):
            position += character == " "
            if not digits and text[position : position + 1] in ("-", "+", "<"):
                negative, position = text[position] != "+", position + 1
            character = text[position : position + 1]
            if (character.isascii() and character.isdigit()) or (
                character == "." and "." in keys and "." not in digits
            ):
                digits += character
            position += 1
        elif key == ",":
            position += character == ","
        elif key in ("MI", "SG", "PL") or (key == "S" and digits):
            negative, position = negative or character == "-", position + (character in ("-", "+"))
        elif key in ("", "L", "TH"):
            skipped = re.match(rf"[^-+\d.,]{{0,{len(spelled)}}}", text[position:])
            position += skipped.end() if skipped else 0
    whole, point, fraction = digits.partition(".")
    number = ("-" if negative else " ") + whole + point + fraction[: len(_places(keys)[2])]
    return read_numeric(number) if template else None
