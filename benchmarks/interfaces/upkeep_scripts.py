"""What someone would write for each small job of an administrator with the standard library.

python upkeep_scripts.py JOB ARGUMENT...
"""

import sys
from pathlib import Path

PRIME = 2**521 - 1


def run(file: str, sql: str) -> None:
    """One statement, whose rows are printed. What it removes is also wiped from the files."""
    import sqlite3

    with sqlite3.connect(file) as database:
        database.execute("PRAGMA secure_delete = ON")
        rows = database.execute(sql).fetchall()
    database.close()
    print(*("  ".join(map(str, row)) for row in rows), sep="\n")


def split(file: str) -> None:
    """Shamir's scheme, for three of five."""
    import secrets

    key, a, b = int.from_bytes(Path(file).read_bytes()[:32]), *map(secrets.randbelow, [PRIME] * 2)
    print(*(f"{x}-{(key + a * x + b * x * x) % PRIME}" for x in range(1, 6)), sep="\n")


def combine(*shares: str) -> None:
    import math

    points = dict(map(int, share.split("-")) for share in shares)
    terms = (y * math.prod(o * pow(o - x, -1, PRIME) for o in points if o != x) for x, y in points.items())
    print((sum(terms) % PRIME).to_bytes(32).hex())


def schema(file: str) -> None:
    """One that was written out beforehand."""
    import json

    print(json.dumps(json.loads(Path(file).read_text()), indent=2))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
