"""A model's server, over pooled connections.

A request is sent once, to the policy's URL alone: no redirect is followed, no cookie kept and no
POST retried. No error repeats the URL, the key or anything that the server said.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Final

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

MOST_REPLY_BYTES: Final = 256 << 20

_CONNECT_SECONDS: Final = 10.0
# Model servers commonly drop an idle connection after 5 s, and a POST that meets that is lost.
_IDLE_SECONDS: Final = 4.0
_FAILURES: Final = (aiohttp.ClientError, HttpProcessingError, OSError)


class EndpointError(Exception):
    """Its text follows the model's name. Unless `sent`, the request cannot have run."""

    def __init__(self, what: str, *, sent: bool = True, timed_out: bool = False) -> None:
        super().__init__(what)
        self.sent = sent
        self.timed_out = timed_out


class Response:
    """Closing it before its end closes the connection, which tells the server to stop."""

    __slots__ = ("_body", "_left", "close", "headers", "status")

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.status = response.status
        self.headers = response.headers
        self.close = response.close
        self._body = response.content
        self._left = MOST_REPLY_BYTES

    async def piece(self) -> bytes:
        """What has arrived, as soon as anything has; empty at the end."""
        try:
            piece = await self._body.readany()
        except _FAILURES as error:
            raise _failure(error) from None
        self._left -= len(piece)
        if self._left < 0:
            raise EndpointError(f"sent more than the limit of {MOST_REPLY_BYTES >> 20} MB")
        return piece

    async def read(self) -> bytes:
        """All that is left. It closes the response, however it ends."""
        try:
            pieces = [await self.piece()]
            while not self._body.at_eof():
                pieces.append(await self.piece())
        finally:
            self.close()
        return b"".join(pieces)


class Endpoint:
    """`headers` go with every request. The server may be silent for `timeout` seconds at a time."""

    def __init__(self, url: str, headers: Mapping[str, str], timeout: float) -> None:
        self._base = URL(url)
        self._headers = {"Content-Type": "application/json", "User-Agent": "louver", **headers}
        self._timeout = timeout
        self._urls: dict[str, URL] = {}

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(
                total=None, connect=min(_CONNECT_SECONDS, self._timeout), sock_read=self._timeout
            ),
        )

    async def post(self, path: str, body: bytes, headers: Mapping[str, str] | None) -> Response:
        """To `path` under the base URL. The caller reads the response whole, or closes it."""
        return await self._send("POST", path, body, headers)

    async def get(self, path: str) -> Response:
        """An empty `path` is the base URL itself."""
        return await self._send("GET", path, None, None)

    async def _send(
        self, method: str, path: str, body: bytes | None, headers: Mapping[str, str] | None
    ) -> Response:
        if (url := self._urls.get(path)) is None:
            url = self._urls[path] = (self._base / path).with_query(self._base.query) if path else self._base
        try:
            sent = self._session.request(method, url, data=body, headers=headers, allow_redirects=False)
            return Response(await sent)
        except _FAILURES as error:
            raise _failure(error) from None

    async def close(self) -> None:
        if "_session" in self.__dict__:
            await self._session.close()


def _failure(error: Exception) -> EndpointError:
    if isinstance(error, aiohttp.ClientSSLError):
        return EndpointError("cannot be reached: its TLS certificate or handshake failed", sent=False)
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return EndpointError("cannot be reached", sent=False)
    if isinstance(error, TimeoutError):
        return EndpointError("did not answer in time", timed_out=True)
    return EndpointError("broke off its reply")
