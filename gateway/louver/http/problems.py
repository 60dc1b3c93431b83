"""Every error as an RFC 9457 problem that carries its SQLSTATE. The text of a bug is never shown."""

import math
from http import HTTPStatus
from typing import Final

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from louver.errors import (
    BAD_LOGIN,
    CANCELED,
    FORBIDDEN,
    SPENT,
    STATE_FAILED,
    STORE_DOWN,
    TOO_BIG,
    WRITE,
    Fault,
    LouverError,
    Refusal,
    Throttled,
)
from louver.pipeline.bugs import shown

BAD_REQUEST: Final = "08P01"

_STATUSES: Final = {
    BAD_LOGIN: 401,
    FORBIDDEN: 403,
    SPENT: 403,
    WRITE: 403,
    "XX000": 500,
    STORE_DOWN: 503,
    STATE_FAILED: 503,
    CANCELED: 504,
}


class Rejected(Refusal):
    """A refusal in HTTP's own terms."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(TOO_BIG if status == 413 else BAD_REQUEST, message)
        self.status = status


def status_of(error: LouverError) -> tuple[int, dict[str, str]]:
    """With the headers that go with it."""
    headers = {}
    status = _STATUSES.get(error.sqlstate, 502 if isinstance(error, Fault) else 400)
    if isinstance(error, Rejected):
        status = error.status
    elif isinstance(error, Throttled):
        status, headers = 429, {"Retry-After": str(max(math.ceil(error.retry_after), 1))}
    elif status == 401:
        headers = {"WWW-Authenticate": "Bearer"}
    return status, headers


def with_hint(error: LouverError) -> str:
    """For the APIs whose errors are one text."""
    return f"{error.message}. {error.hint}" if error.hint else error.message


def problem(cause: Exception) -> web.Response:
    error = shown(cause)
    status, headers = status_of(error)
    fields = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    fields |= {"detail": error.message, "sqlstate": error.sqlstate} | (
        {"hint": error.hint} if error.hint else {}
    )
    body = msgspec.json.encode(fields)
    return web.Response(status=status, body=body, content_type="application/problem+json", headers=headers)


@web.middleware
async def as_problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPMethodNotAllowed as error:
        response = problem(Rejected(405, f"this route takes {', '.join(sorted(error.allowed_methods))}"))
        response.headers["Allow"] = error.headers["Allow"]
        return response
    except web.HTTPNotFound:
        return problem(Rejected(404, "there is no such route; SQL goes to POST /v1/sql"))
    except Exception as error:
        return problem(error)
