"""The Python client. It returns whole results only, or raises `Refusal`, `Throttled` or `Fault`.

No request is sent twice and no redirect is followed: a repeat could spend budget, and the key goes
to the given address alone.
"""

import http.client
import math
import ssl
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final
from urllib.parse import quote, urlsplit

import msgspec
import pandas as pd
import pyarrow as pa

from louver.client.frames import frame_of
from louver.errors import STORE_DOWN, Fault, LouverError, Refusal, Throttled
from louver.extras import need

if TYPE_CHECKING:
    from louver.client.encrypted import Encrypted

_ARROW: Final = "application/vnd.apache.arrow.stream"
_JSON: Final = "application/json"
_BYTES: Final = "application/octet-stream"
_END_OF_ARROW: Final = b"\xff\xff\xff\xff\0\0\0\0"
_PROBLEM_START: Final = b'{"type":"about:blank"'


class _Problem(msgspec.Struct):
    status: int
    sqlstate: str
    detail: str
    hint: str | None = None


class Client:
    """`timeout` bounds each wait for the gateway, in seconds. `ca_file` holds the certificates to trust."""

    def __init__(
        self, url: str, api_key: str, *, timeout: float | None = 600, ca_file: str | Path | None = None
    ) -> None:
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname or self._url.username:
            raise ValueError("the gateway's URL must look like http://127.0.0.1:8400 or https://HOST")
        # A key read from a file usually ends in a line break.
        self._key = (api_key or "").strip()
        if not self._key or not self._key.isprintable():
            raise ValueError("api_key must be one line of text")
        self._timeout = timeout
        self._tls = ssl.create_default_context(cafile=ca_file) if self._url.scheme == "https" else None

    def sql(
        self,
        sql: str,
        params: Sequence[Any] = (),
        *,
        source: str | None = None,
        role: str | None = None,
        spend: float | None = None,
        timezone: str | None = None,
        decimals: bool = False,
    ) -> pd.DataFrame:
        """Runs one statement, with `params` for $1, $2 and so on.

        `attrs` holds the `notices`, and for a private answer its `margins` (shaped like the rows),
        `spent`, `queries_left` and `epsilon_used`. With `decimals`, numerics are always `Decimal`.
        """
        if isinstance(params, str | bytes | dict):
            raise TypeError("params must be a list, with one value for each of $1, $2 and so on")
        options = {"source": source, "role": role, "spend": spend, "timezone": timezone}
        question = {"sql": sql, "params": _plain(list(params))} | options
        sent = msgspec.json.Encoder(decimal_format="number").encode(question)
        body = self._send("/v1/sql", sent, f"{_ARROW}; lossless=true")
        if not body.endswith(_END_OF_ARROW):
            raise _broken_off(body)
        return frame_of(pa.ipc.open_stream(body).read_all(), decimals)

    def budget(self) -> pd.DataFrame:
        """One row for each of the caller's budgets."""
        budgets = msgspec.json.decode(self._send("/v1/budget"))["budgets"]
        return pd.DataFrame(budgets, columns=["name", "queries_left", "epsilon_used", "epsilon", "renews"])

    def encrypted(
        self, worker: str, keys: str | Path | None = None, *, role: str | None = None
    ) -> "Encrypted":
        """Computes on a worker that cannot decrypt. `keys` is a file, which is made if need be."""
        need("he", "Pyfhel")
        from louver.client.encrypted import Encrypted

        def send(job: str, name: str, body: bytes) -> bytes:
            path = f"/v1/workers/{quote(worker, safe='')}/{job}?name={quote(name, safe='')}"
            return self._send(path, body, _BYTES, role)

        return Encrypted(send, keys)

    def _send(
        self, path: str, sent: bytes | None = None, accept: str = _JSON, role: str | None = None
    ) -> bytes:
        host = self._url.netloc
        if self._tls:
            connection: http.client.HTTPConnection = http.client.HTTPSConnection(
                host, timeout=self._timeout, context=self._tls
            )
        else:
            connection = http.client.HTTPConnection(host, timeout=self._timeout)
        headers: dict[str, str | bytes] = {
            "Authorization": f"Bearer {self._key}".encode(),
            "Accept": accept,
            "Content-Type": _BYTES if accept == _BYTES else _JSON,
        }
        if role is not None:
            headers["Louver-Role"] = role.encode()
        try:
            with closing(connection):
                # The gateway may refuse a body before all of it has been sent, and its answer says why.
                with suppress(BrokenPipeError, ConnectionResetError):
                    connection.request(
                        "POST" if sent else "GET", self._url.path.rstrip("/") + path, sent, headers
                    )
                response = connection.getresponse()
                body = response.read()
        except http.client.IncompleteRead as error:
            raise _broken_off(error.partial) from None
        except (OSError, http.client.HTTPException) as error:
            raise Fault(STORE_DOWN, f"no answer from the gateway at {host}: {error}") from None
        if response.status == 200 and response.headers.get_content_type() == accept.partition(";")[0]:
            return body
        stranger = Fault(STORE_DOWN, f"{host} answered with status {response.status}, but not as Louver does")
        raise _error(body, response.getheader("Retry-After", "1")) or stranger


def _plain(value: Any) -> Any:
    """JSON has no bytes, NaN or intervals, and knows nothing of numpy's and pandas' values."""
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    if isinstance(value, timedelta):
        return f"{value.days} days {value.seconds}.{value.microseconds:06} seconds"
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):
        dated = getattr(value.dtype, "kind", "") == "M" and not value.ndim
        return _plain(pd.Timestamp(value) if dated else list(value) if value.ndim else value.tolist())
    if isinstance(value, list | tuple | set | range):
        return [_plain(item) for item in value]
    return str(Decimal(value)) if isinstance(value, float | Decimal) and not math.isfinite(value) else value


def _error(body: bytes, retry_after: str = "1") -> LouverError | None:
    try:
        problem = msgspec.json.decode(body, type=_Problem)
    except (msgspec.DecodeError, UnicodeError):
        return None
    if problem.status == 429:
        return Throttled(problem.detail, float(retry_after))
    error = (Refusal if problem.status < 500 else Fault)(problem.sqlstate, problem.detail, problem.hint)
    if problem.hint:
        error.add_note(problem.hint)
    return error


def _broken_off(body: bytes) -> LouverError:
    cause = _error(body[body.rfind(_PROBLEM_START) :])
    return cause or Fault(STORE_DOWN, "the connection to the gateway was lost before the result was whole")
