"""What an upstream's error may say to the caller: never its key, its address or its account."""

import re
from typing import Any, Final
from urllib.parse import parse_qsl, urlsplit

from louver.errors import BAD_VALUE, CANCELED, STORE_DOWN, STORE_FAILED, Fault
from louver.inference.language.restoring import Canaries, Restorer
from louver_connectors.models.endpoint import EndpointError
from louver_policies.model import LanguageModel

# The text of these statuses is about the request, so it is passed on. Others' is about the gateway's account.
_REQUESTS_FAULT: Final = (400, 409, 413, 422)
_LONGEST: Final = 1000
_CODE: Final = re.compile(r"[a-z_]{1,60}")
_PARAMETER: Final = re.compile(r"[a-z_]{1,40}(?:\.[a-z_]{1,40}|\[[0-9]{1,6}\]){0,9}")
_PRIVATE: Final = re.compile(r"\w+://\S+|\b(?:org|proj)[-_][A-Za-z0-9]{8,}|[\w-]*\*{3,}[\w-]*")
# In a stream, an error has a type or a code in place of a status.
_STATUSES: Final = {
    "invalid_request_error": 400,
    "context_length_exceeded": 400,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}


class UpstreamFault(Fault):
    """`status` is for the caller. A call that is not `repeatable` may have run, though no reply came."""

    def __init__(self, sqlstate: str, message: str, status: int, *, repeatable: bool = True) -> None:
        super().__init__(sqlstate, message)
        self.status = status
        self.repeatable = repeatable
        self.details: dict[str, str] = {}
        self.retry_after: str | None = None


def broken(name: str, error: EndpointError) -> UpstreamFault:
    sqlstate, status = (
        (CANCELED, 504) if error.timed_out else (STORE_FAILED if error.sent else STORE_DOWN, 502)
    )
    return UpstreamFault(sqlstate, f"model {name} {error}", status, repeatable=not error.sent)


def reported(
    model: LanguageModel, canaries: Canaries | None, body: Any, status: int | None = None
) -> UpstreamFault:
    """For an error that the upstream sent, with its HTTP status or within a stream."""
    error = body.get("error", body) if isinstance(body, dict) else None
    said = error if isinstance(error, dict) else {"message": error}
    status = status or _STATUSES.get(str(said.get("code"))) or _STATUSES.get(str(said.get("type")), 500)
    if status in _REQUESTS_FAULT:
        message = said.get("message")
        text = _cleaned(model, canaries, message) if isinstance(message, str) else f"status {status}"
        fault = UpstreamFault(BAD_VALUE, f"model {model.name} refused the request: {text}", status)
    elif status == 429:
        fault = UpstreamFault(
            STORE_FAILED, f"model {model.name} is over its upstream's rate limit or quota", 429
        )
    elif status in (401, 403):
        return UpstreamFault(
            STORE_FAILED, f"the upstream of model {model.name} refused the gateway's key", 502
        )
    else:
        shown = {503: 503, 529: 503, 504: 504, 408: 504}.get(status, 502)
        fault = UpstreamFault(STORE_FAILED, f"the upstream of model {model.name} answered {status}", shown)
    for name, form in ("type", _CODE), ("code", _CODE), ("param", _PARAMETER):
        value = said.get(name)
        if isinstance(value, str) and form.fullmatch(value) and _cleaned(model, canaries, value) == value:
            fault.details[name] = value
    return fault


def _cleaned(model: LanguageModel, canaries: Canaries | None, message: str) -> str:
    url = urlsplit(model.url)
    for secret in model.api_key, url.netloc, url.hostname, *(value for _, value in parse_qsl(url.query)):
        if secret and len(secret) > 3:
            message = message.replace(secret, "...")
    # Placeholders stay as they are, since errors end up in logs.
    return _PRIVATE.sub("...", Restorer({}, (), canaries).whole(message[: 10 * _LONGEST])[:_LONGEST])
