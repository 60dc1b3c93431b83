"""The doors' certificate. It follows its files, and is only ever replaced by a whole pair that matches.

Files are read by their paths, through any links. A connection keeps the certificate that it began with.
"""

import asyncio
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Final

import click

from louver.cli.addresses import tls_context
from louver.logs import log
from louver.pgwire.login import presented_by
from louver.pipeline.reloading.watching import is_open_for_writing

# Files are taken once they have stayed the same from one look to the next.
LOOK_SECONDS: Final = 0.5


class Certificate:
    """`stale` says that the files hold a pair that is not served. `expires` is in seconds since 1970."""

    context: ssl.SSLContext
    expires: float

    def __init__(self, certificate: Path, key: Path | None) -> None:
        self._certificate, self._key = certificate, key
        self._files = [certificate, key or certificate]
        self._asked = asyncio.Event()
        self.stale = False
        self._tried = self._read()
        self._load()

    def ask(self) -> None:
        self._asked.set()

    async def run(self) -> None:
        """Until it is cancelled."""
        before = self._tried
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), LOOK_SECONDS)
            asked = self._asked.is_set()
            self._asked.clear()
            now = await asyncio.to_thread(self._read)
            if now != self._tried and (asked or now == before):
                await asyncio.to_thread(self._reload, now)
            before = now

    def _read(self) -> list[bytes]:
        try:
            return [file.read_bytes() for file in self._files]
        except OSError:
            return []

    def _load(self) -> None:
        context = tls_context(self._certificate, self._key)
        self.context, self.expires = context, presented_by(context).not_valid_after_utc.timestamp()

    def _reload(self, contents: list[bytes]) -> None:
        # A chain that is cut after its first certificate would load.
        if any(map(is_open_for_writing, self._files)):
            return
        self._tried = contents
        try:
            self._load()
        except (click.UsageError, OSError, ValueError) as error:
            self.stale = True
            log().error("certificate not reloaded", cause=str(error))
        else:
            self.stale = False
            log().info("certificate reloaded")
