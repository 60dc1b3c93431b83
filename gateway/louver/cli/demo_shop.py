"""A made-up shop in CSV files, the same on every run."""

import csv
import random
from datetime import date, timedelta
from pathlib import Path

CUSTOMERS = 20_000

_FIRST_NAMES = (
    "Ada",
    "Bruno",
    "Chloe",
    "Emil",
    "Freya",
    "Hugo",
    "Ines",
    "Jonas",
    "Lena",
    "Nils",
    "Omar",
    "Zoe",
)
_LAST_NAMES = ("Berg", "Dubois", "Fischer", "Haddad", "Klein", "Lund", "Martin", "Novak", "Petit", "Weber")
# Each with its share of the customers.
_CITIES = {
    ("Berlin", "DE"): 9,
    ("Paris", "FR"): 7,
    ("Hamburg", "DE"): 5,
    ("Oslo", "NO"): 4,
    ("Munich", "DE"): 3,
    ("Lyon", "FR"): 2,
}


def write_shop(folder: Path) -> None:
    chance = random.Random(1)
    customers: list[tuple[object, ...]] = [("id", "name", "email", "card", "born", "city", "country")]
    orders: list[tuple[object, ...]] = [("id", "customer_id", "placed", "total")]
    for number, home in enumerate(chance.choices(list(_CITIES), list(_CITIES.values()), k=CUSTOMERS), 1):
        first, last = chance.choice(_FIRST_NAMES), chance.choice(_LAST_NAMES)
        email = f"{first}.{last}{number}@example.org".lower()
        card = "-".join(["4000", *(f"{chance.randrange(10_000):04}" for _ in range(3))])
        born = date(1950, 1, 1) + timedelta(chance.randrange(55 * 365))
        customers.append((number, f"{first} {last}", email, card, born, *home))
        for _ in range(chance.randint(1, 4)):
            placed = date(2025, 1, 1) + timedelta(chance.randrange(365))
            orders.append((len(orders), number, placed, f"{chance.gammavariate(4, 12):.2f}"))
    folder.mkdir()
    for name, rows in ("customers", customers), ("orders", orders):
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
