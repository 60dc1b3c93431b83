"""Private join and sum: noisy totals of one party's values, over the people whom another party also has.

    among, asked  ->  helper    identifiers under a keyed hash that the helper lacks, sorted, with decoys
    asked         ->  helper    each person's values v, plus a mask b that `among` can draw too
    helper        ->  asked     e, which is 1 for a hash in both lists, plus a mask a that `among` can draw

Then (v + b) e - b (e + a) + b a = v e, and each of the three holds one term (Du and Atallah, 2001). The terms
meet only in a secure sum, with noise. All of it is hashing and sorting.

The helper sees how many hashes are in one list, in the other and in both. Each of those counts has a noisy
number of decoys in it, and removing a person from one party or both moves them by at most sqrt(2).
"""

import hashlib
import math
import os
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import Final, NamedTuple

import numpy as np
from msgspec import Struct, msgpack
from msgspec.structs import replace

from louver.errors import FORBIDDEN, Refusal
from louver.joint.jobs import Job, words
from louver.joint.network import garbled
from louver.joint.plans import Reach, widest
from louver.joint.unions import Words
from louver.noise.accounting import Cost
from louver.noise.mechanisms import Noise
from louver.statistics.measures.caps import Cap, Floats, choose_cap
from louver.statistics.measures.clipping import BANDS_PER_OCTAVE, COVERAGE, GRID, edge
from louver.statistics.measures.purse import Purse

_HASH: Final = np.dtype("S16")
# Shares of the cost.
_DECOYS: Final = 1
_MEASURE: Final = 20
# Too few decoys are drawn with this part of the delta, which leaves room for any epsilon up to 30.
_TOO_FEW: Final = Fraction(1, 2**48)


class Measure(Struct, frozen=True):
    label: str
    reach: Reach
    whole: bool
    signed: bool = False


class People(NamedTuple):
    """`values` has a row for each measure, and a column for each of `ids`."""

    ids: Sequence[bytes]
    values: Floats


class Matched(NamedTuple):
    """`cap` is the most that one person adds. All three are None if too few people stood out to choose it."""

    label: str
    value: float | None
    margin: float | None
    cap: float | None


def check_cost(cost: Cost) -> None:
    if cost.pure:
        raise Refusal(FORBIDDEN, "a match needs a budget with a delta, to hide how many people match")


async def match(
    job: Job, among: str, asked: str, measures: Sequence[Measure], people: People, cost: Cost
) -> list[Matched]:
    """`people` are this party's own, and none at any but those two."""
    # A person is matched once, at however many parties they are.
    job.overlap = 1
    decoys, *purses = Purse(cost).split(dict(enumerate([_DECOYS] + [_MEASURE] * len(measures)))).values()
    values = people.values if job.me == asked else np.zeros((len(measures), 0))
    caps = [await job.apart(_cap, *each) for each in zip(values, measures, purses, strict=True)]
    limits = [m.reach.unit * edge(cap.band) if cap else None for cap, m in zip(caps, measures, strict=True)]
    scales = np.array([1 / limit if limit else 0 for limit in limits])[:, None]
    clipped = np.trunc(np.clip(values * scales, -1, 1) * GRID).astype(np.int64)
    terms = await _terms(job, among, asked, people.ids, clipped, replace(decoys.rest(), parties=None))
    matched = []
    for measure, purse, cap, limit, term in zip(measures, purses, caps, limits, terms.tolist(), strict=True):
        if cap is None or limit is None:
            matched.append(Matched(measure.label, None, None, None))
            continue
        noise = Noise(purse.rest(), GRID)
        total = (await job.apart(noise.add, {measure.label: term}))[measure.label] / GRID * limit
        total = total if measure.signed else max(total, 0)
        margin = math.hypot(noise.margin(COVERAGE) / GRID, cap.lost) * limit
        # Digits far below the margin would only look exact.
        places = 0 if measure.whole else max(3 - math.floor(math.log10(margin or 1e-6)), 0)
        matched.append(Matched(measure.label, round(total, places) + 0.0, margin, limit))
    return matched


def _cap(values: Floats, measure: Measure, purse: Purse) -> Cap | None:
    """A private cap, chosen from all of the asked party's people, and not just those who match."""
    sizes = np.abs(values[values != 0]) / measure.reach.unit
    bands = Counter(np.ceil(np.log2(sizes) * BANDS_PER_OCTAVE - 1e-9).astype(int).tolist())
    return choose_cap({band: count * GRID for band, count in bands.items()}, widest([measure.reach]), purse)


async def _terms(job: Job, among: str, asked: str, ids: Sequence[bytes], values: Words, cost: Cost) -> Words:
    """This party's term of each total."""
    helper = next(party for party in job.parties if party not in (among, asked))

    def masks(other: str, size: int) -> Words:
        return words(job.key(other, "values"), len(values) * size).reshape(len(values), size)

    if job.me == among:
        job.send(asked, msgpack.encode(common := await job.apart(_decoys, cost)))
        hashes, _ = await job.apart(_listed, job.key(asked, "people"), ids, common, cost)
        job.send(helper, hashes)
        size = await job.receive_as(asked, int)
        return masks(asked, size) @ words(job.key(helper, "matches"), size)
    if job.me == asked:
        common = await job.receive_as(among, int)
        hashes, order = await job.apart(_listed, job.key(among, "people"), ids, common, cost)
        mask, padded = masks(among, len(order)), np.pad(values, ((0, 0), (0, len(order) - len(ids))))
        job.send(among, msgpack.encode(len(order)))
        job.send(helper, hashes)
        for row in padded[:, order] + mask:
            job.send(helper, row.astype("<i8").tobytes())
        return -(mask @ await _vector(job, helper, len(order)))
    if job.me == helper:
        both = await job.apart(_in_both, await job.receive(among), await job.receive(asked))
        job.send(asked, (both + words(job.key(among, "matches"), len(both))).astype("<i8").tobytes())
        return np.array([await _vector(job, asked, len(both)) @ both for _ in values], np.int64)
    return np.zeros(len(values), np.int64)


def _decoys(cost: Cost) -> int:
    noise = Noise(cost, 1.4143)
    return max(noise.add({"decoys": noise.tail(cost.delta * _TOO_FEW)})["decoys"], 0)


def _listed(key: bytes, ids: Sequence[bytes], common: int, cost: Cost) -> tuple[bytes, Words]:
    """The sorted hashes, and where each was among the people and then the decoys."""
    keyed = hashlib.blake2b(key=key, digest_size=_HASH.itemsize)

    def hashed(id: bytes) -> bytes:
        digest = keyed.copy()
        digest.update(id)
        return digest.digest()

    shared = words(hashlib.sha256(key).digest(), common * 2).tobytes()
    hashes = np.frombuffer(b"".join([*map(hashed, ids), shared, os.urandom(_decoys(cost) * 16)]), _HASH)
    order = hashes.argsort()
    return hashes[order].tobytes(), order


def _in_both(among: bytes, asked: bytes) -> Words:
    listed, sought = np.frombuffer(among, _HASH), np.frombuffer(asked, _HASH)
    return np.array(listed.searchsorted(sought, "right") > listed.searchsorted(sought), np.int64)


async def _vector(job: Job, party: str, size: int) -> Words:
    if len(body := await job.receive(party)) != size * 8:
        raise garbled(party)
    return np.frombuffer(body, "<i8")
