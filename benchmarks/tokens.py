"""FF1 on a column, from text to text, beside fastfpe on the same values.

fastfpe gets the easier job: lists of strings, with separators already taken out and never put back.
"""

import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from fastfpe import ff1

from benchmarks.figures import Figure, least_seconds
from louver.masks.keyed import KeyedMask
from louver.masks.keyring import Keyring
from louver.masks.stand_ins import FAKES
from louver.state import State
from louver_connectors.store import ColumnFunction
from louver_connectors.types import TEXT
from louver_policies.masks import TOKEN

DIGITS = "0123456789"
DOMAINS = ["example.com", "mail.example.org", "post.example", "example.net", "students.example.edu"]
# fastfpe costs the same for every value, so a share of the column is enough to time it.
PEER_SHARE = 8


def emails(chance: random.Random, count: int) -> list[str]:
    """Of many lengths and shapes, as real ones are."""
    firsts, lasts = ([word.strip().lower() for word in part] for part in FAKES["name"].parts)
    forms = ["{0}.{1}", "{0}{1}{2}", "{0[0]}{1}", "{0}_{2}", "{0}.{1}{2}"]
    return [
        chance.choice(forms).format(chance.choice(firsts), chance.choice(lasts), chance.randrange(2000))
        + f"@{chance.choice(DOMAINS)}"
        for _ in range(count)
    ]


def compare(
    work: str, function: ColumnFunction, values: list[str], alphabet: str, target: float
) -> Iterator[Figure]:
    column, key, few = pa.array(values), "2b" * 32, values[: len(values) // PEER_SHARE]
    bare = ["".join(filter(str.isalnum, value)) for value in few]
    if function.many(column).to_pylist()[: len(few)] != list(map(function.one, few)):
        raise AssertionError(f"the column and the single values disagree on {work}")
    ours, peer, single = least_seconds(
        lambda: function.many(column),
        lambda: [ff1.encrypt(key, "", alphabet, value) for value in bare],
        lambda: list(map(function.one, few)),
        clock=time.process_time,
    )
    rival = "fastfpe", len(few) / peer
    yield Figure(f"FF1 on a column of {work}", len(values) / ours, "values/s", rival, at_least=target)
    yield Figure(f"one value of {work}", single / len(few) * 1e6, "us")


def run(quick: bool) -> Iterator[Figure]:
    chance, count = random.Random(0), 131_072 if quick else 1_000_000
    with tempfile.TemporaryDirectory() as folder, State.create(Path(folder, "state")) as state:
        function = Keyring(state).function(KeyedMask(TOKEN, "benchmark", TEXT))
        cards = [str(chance.randrange(10**15, 10**16)) for _ in range(count)]
        yield from compare("16 digits", function, cards, DIGITS, 10)
        yield from compare(
            "emails", function, emails(chance, count), DIGITS + "abcdefghijklmnopqrstuvwxyz", 4
        )
