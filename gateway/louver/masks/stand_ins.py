"""What each kind of `fake` is made of. Changing a list changes the stand-ins that users have seen.

Emails and phone numbers lie in the domains and ranges that are set aside for examples.
"""

from collections.abc import Mapping
from typing import Final, NamedTuple

from louver_policies.masks import FakeKind


def _words(text: str, form: str = "{}") -> tuple[str, ...]:
    return tuple(map(form.format, text.split()))


def _numbers(start: int, stop: int, form: str = "{}") -> tuple[str, ...]:
    return tuple(map(form.format, range(start, stop)))


_FIRST: Final = """
    Ada Adam Aisha Akira Alba Alex Ali Amara Amir Ana Andre Anika Anton Arjun Astrid Ben Bianca Boris
    Bruno Camila Carl Carmen Chen Chloe Clara Dana Daniel Dario David Diego Dina Elena Eli Elif Emil Emma
    Eric Esther Eva Farah Felix Fiona Freya Gabriel Gita Grace Hana Hassan Helen Henry Hugo Ida Igor Imani
    Ines Iris Isaac Ivan Jack Jamal Jana Jonas Jorge Julia Kai Karim Kenji Kira Kofi Lara Lars Layla Leo
    Lina Lucas Lucy Luis Maja Marco Maria Mateo Maya Mei Milan Mina Nadia Naomi Nico Nina Noah Nora Olga
    Omar Oscar Pablo Paula Pedro Petra Priya Rafael Ravi Rita Rosa Ruth Sam Sara Simon Sofia Stefan Tara
    Theo Tomas Uma Vera Victor Wei Yara Yusuf Zara Zoe
"""
_LAST: Final = """
    Abbott Adeyemi Ahmed Alvarez Andersen Bailey Baker Banerjee Barros Bauer Becker Bennett Berg Bianchi
    Blanc Brooks Campos Carter Castro Chang Clarke Cohen Conti Costa Cruz Dahl Das Demir Diallo Dubois
    Duarte Ellis Evans Farrell Ferrari Fischer Flores Foster Garcia Gomez Graham Greene Gupta Haas Hall
    Hansen Harper Hayes Horvat Huang Hughes Ibrahim Ito Ivanov Jansen Jensen Joshi Kaplan Kato Kaya Keller
    Kelly Khan Kim Klein Kovac Kumar Lambert Larsen Laurent Lee Lima Lopez Lund Malik Marino Martin Mehta
    Mendes Mensah Meyer Molina Moreau Morgan Mori Murphy Nagy Nguyen Nielsen Novak Okafor Olsen Ortiz Owens
    Park Patel Pereira Petrov Popescu Quinn Ramos Reed Reyes Richter Rivera Romano Rossi Santos Sato Shah
    Silva Singh Suzuki Tanaka Torres Tran Turner Vargas Vogel Walsh Wang Ward Weber Wong Wood Yilmaz Young
"""
_PLACES: Final = """
    Alder Amber Ash Bay Beech Birch Bram Briar Brook Cedar Clay Clear Cliff Crane Deer East Elm Fair Fern
    Flint Fox Glen Green Hazel High Holly Iron Lake Lark Linden Maple Marsh Mill Moss North Oak Pine Red
    River Rose Rowan Sand Silver South Spring Stone Thorn West Willow Wren
"""
_TOWNS: Final = "bridge bury by combe dale field ford gate ham haven hill mere mont port stead ton view wick"
_STREETS: Final = "Street Road Avenue Lane Drive Way Court Place Row Close"
_TRADES: Final = "Foods Labs Works Supply Media Energy Freight Tools Systems Trading Design Health"


class Recipe(NamedTuple):
    """One choice from each of `parts`, joined. A stand-in is cut to its column, down to `narrowest`."""

    parts: tuple[tuple[str, ...], ...]
    narrowest: int


def _uncut(*parts: tuple[str, ...]) -> Recipe:
    return Recipe(parts, sum(max(map(len, part)) for part in parts))


FAKES: Final[Mapping[FakeKind, Recipe]] = {
    "name": Recipe((_words(_FIRST), _words(_LAST, " {}")), 10),
    "first_name": Recipe((_words(_FIRST),), 3),
    "last_name": Recipe((_words(_LAST),), 3),
    "email": _uncut(
        _words("a b c d e f g h i j k l m n o p r s t v"),
        _words(_LAST.lower()),
        _numbers(10, 10_000),
        _words("com net org", "@example.{}"),
    ),
    "phone": _uncut(_numbers(201, 990), _numbers(100, 200, "-555-{:04}")),
    "address": Recipe((_numbers(1, 1000), _words(_PLACES, " {}"), _words(_STREETS, " {}")), 10),
    "city": Recipe((_words(_PLACES), _words(_TOWNS)), 5),
    "postcode": _uncut(_numbers(10, 100), _numbers(0, 1000, "{:03}")),
    "company": Recipe((_words(_PLACES), _words(_TRADES, " {}"), _words("Ltd Inc Group Co", " {}")), 8),
    "username": Recipe((_words(_FIRST.lower()), _words(_PLACES.lower(), "_{}"), _numbers(1, 1000)), 8),
}
