"""Scans each text once for each user, off the event loop, and remembers where things were.

What is kept is a keyed digest and offsets, never text, and its size is bounded. Users share
nothing, so the time that a scan takes tells nobody what another has sent.
"""

import asyncio
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import blake2b
from typing import Final

from louver.inference.language.readings import Finding, Reading, readings

Spans = Sequence[tuple[int, int, str]]
FindMany = Callable[[list[str]], Sequence[Spans]]
Findings = tuple[Finding, ...]

# Texts and findings in each of two generations: about 60 MB in all.
_GENERATION: Final = 200_000
_BATCH_CHARACTERS: Final = 16_000


class Scanner:
    """`count` is told how many characters were new, and so went to detection."""

    def __init__(self, count: Callable[[int], object]) -> None:
        self._count = count
        self._secret = secrets.token_bytes(32)
        self._recent: dict[bytes, Findings] = {}
        self._older: dict[bytes, Findings] = {}
        self._weight = 0
        self._threads = ThreadPoolExecutor(max(os.cpu_count() or 0, 2), "detection")

    def scope(self, *names: object) -> blake2b:
        """Texts in different scopes are unrelated."""
        return blake2b(repr(names).encode(), key=self._secret, digest_size=20)

    def recall(
        self, scope: blake2b, texts: Sequence[str], keys: Sequence[str]
    ) -> tuple[dict[int, Findings], dict[int, bytes]]:
        """By position: the findings of the texts that have any, and the digests of those not seen yet."""
        found, new = {}, {}
        for position, (text, key) in enumerate(zip(texts, keys, strict=True)):
            hasher = scope.copy()
            hasher.update(f"{len(key)} {key}{text}".encode(errors="surrogatepass"))
            digest = hasher.digest()
            if (findings := self._recent.get(digest)) is None:
                if (findings := self._older.get(digest)) is None:
                    new[position] = digest
                    continue
                self._remember(digest, findings)
            if findings:
                found[position] = findings
        return found, new

    async def scan(
        self, find: FindMany, texts: Sequence[str], keys: Sequence[str], new: dict[int, bytes]
    ) -> dict[int, Findings]:
        """Cancelling it stops the work after the batch in hand. Whole texts that were done are kept."""
        found: dict[int, Findings] = {}

        def steps() -> Iterator[bool]:
            for position, findings in scanned(find, [(at, texts[at], keys[at]) for at in new]):
                if position is None:
                    yield True
                    continue
                self._count(len(texts[position]))
                self._remember(new[position], findings)
                if findings:
                    found[position] = findings

        work, loop = steps(), asyncio.get_running_loop()
        while await loop.run_in_executor(self._threads, next, work, False):
            pass
        return found

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _remember(self, digest: bytes, findings: Findings) -> None:
        if len(findings) < _GENERATION:
            if self._weight + len(findings) >= _GENERATION:
                self._recent, self._older, self._weight = {}, self._recent, 0
            self._recent[digest] = findings
            self._weight += 1 + len(findings)


def scanned(find: FindMany, texts: list[tuple[int, str, str]]) -> Iterator[tuple[int | None, Findings]]:
    """For each (position, text, key), its position and findings. None marks a pause between batches."""
    batch: list[tuple[Reading, list[Finding]]] = []
    waiting: list[tuple[int, list[Finding]]] = []
    size = 0

    def finish() -> Iterator[tuple[int, Findings]]:
        distinct = list({reading.text: None for reading, _ in batch})
        spans = dict(zip(distinct, find(distinct), strict=True))
        for reading, findings in batch:
            findings += (reading.finding(*span) for span in spans[reading.text] if span[1] > reading.skip)
        yield from ((position, tuple(sorted(set(findings)))) for position, findings in waiting)
        batch.clear()
        waiting.clear()

    for position, text, key in texts:
        own: list[Finding] = []
        for reading in readings(text, key):
            if size > _BATCH_CHARACTERS:
                yield from finish()
                yield None, ()
                size = 0
            batch.append((reading, own))
            size += len(reading.text) + 1
        waiting.append((position, own))
    yield from finish()
