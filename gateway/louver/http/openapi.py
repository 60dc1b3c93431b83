"""The routes in OpenAPI 3.1. It is the same under every policy, so it names no source, role or model.

Louver's own bodies are described from the types that decode them. Those of other APIs are described
only as far as Louver needs them; the rest is their makers' to specify.
"""

import re
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any, Final, NamedTuple

from msgspec import Struct, json

from louver.http.requests import MEDIA_TYPES
from louver.http.sql import Question
from louver.http.tokens import LookUp, Reveal
from louver.inference.language.routes import ROUTES
from louver.pipeline.budgets import BudgetStatus
from louver.pipeline.results import Privacy
from louver.pipeline.reveal import LONGEST_REASON

Schema = dict[str, Any]


class Column(Struct):
    name: str
    type: str


class Rows(Struct):
    """`privacy` is there for statistics only."""

    columns: list[Column]
    rows: list[list[Any]]
    privacy: Privacy | None = None
    notices: Sequence[str] = ()


class Problem(Struct):
    """RFC 9457, with PostgreSQL's code for the condition."""

    type: str
    title: str
    status: int
    detail: str
    sqlstate: str
    hint: str | None = None


class _Operation(NamedTuple):
    """`takes` and `gives` are by media type. With `own_errors`, they come in that API's shape."""

    route: str
    summary: str
    gives: dict[str, Schema]
    takes: dict[str, Schema] | None = None
    own_errors: bool = False
    open: bool = False


def _json(**fields: Schema) -> dict[str, Schema]:
    return {"application/json": {"type": "object", "required": list(fields), "properties": fields}}


def _named(shape: type) -> Schema:
    return {"$ref": f"#/components/schemas/{shape.__name__}"}


def _whole(shape: type) -> dict[str, Schema]:
    return {"application/json": _named(shape)}


_STRING: Final[Schema] = {"type": "string"}
_OPTIONAL: Final[Schema] = {"type": ["string", "null"]}
_FLAG: Final[Schema] = {"type": "boolean"}
_LIST: Final[Schema] = {"type": "array"}
_TEXT: Final = {"text/plain": _STRING}
_BYTES: Final[dict[str, Schema]] = {"application/octet-stream": {}}
_OPERATIONS: Final = (
    _Operation(
        "POST /v1/sql",
        "Run one statement. Accept picks the format.",
        _whole(Rows) | {"text/csv": {}, MEDIA_TYPES["arrow"]: {}},
        _whole(Question),
    ),
    _Operation(
        "GET /v1/budget", "The caller's budgets.", _json(budgets=_LIST | {"items": _named(BudgetStatus)})
    ),
    _Operation("POST /v1/tokens/reveal", "A token's value.", _json(value=_OPTIONAL), _whole(Reveal)),
    _Operation("POST /v1/tokens/look-up", "A value's token.", _json(token=_OPTIONAL), _whole(LookUp)),
    *(
        _Operation(
            f"POST /v1/{route.path}",
            f"As in the API of {route.api}, with personal data kept from the model.",
            _json() | {"text/event-stream": {}},
            _json(model=_STRING),
            own_errors=True,
        )
        for route in ROUTES
    ),
    _Operation("GET /v1/models", "The role's language models.", _json(data=_LIST), own_errors=True),
    _Operation("GET /v1/models/{name}", "One of them.", _json(id=_STRING), own_errors=True),
    _Operation(
        "POST /v2/models/{name}/infer",
        "Classify rows, as in the Open Inference Protocol.",
        _json(model_name=_STRING, outputs=_LIST),
        _json(inputs=_LIST),
        own_errors=True,
    ),
    _Operation("GET /v2/models/{name}", "A classifier's tensors.", _json(inputs=_LIST), own_errors=True),
    _Operation("GET /v2/models/{name}/ready", "Whether it answers.", _json(ready=_FLAG), own_errors=True),
    _Operation("GET /v2", "The server's name.", _json(name=_STRING), open=True),
    _Operation("GET /v2/health/live", "As /livez.", _json(live=_FLAG), open=True),
    _Operation("GET /v2/health/ready", "As /readyz.", _json(ready=_FLAG), own_errors=True, open=True),
    _Operation("POST /v1/workers/{worker}/{job}", "An encrypted job of the Python client.", _BYTES, _BYTES),
    _Operation(
        "POST /mcp",
        "One message of the Model Context Protocol. A notification gets 202.",
        _json(jsonrpc=_STRING),
        _json(jsonrpc={"const": "2.0"}),
        own_errors=True,
    ),
    _Operation("GET /livez", "Whether the process runs.", _TEXT, open=True),
    _Operation("GET /readyz", "Whether the state and every store answer.", _TEXT, open=True),
    _Operation("GET /metrics", "Metrics for Prometheus.", _TEXT, open=True),
)
_HEADERS: Final = {
    "Louver-Role": "One of the user's roles; the first by default.",
    "Louver-User": "The end user for whom the login acts.",
}


@cache
def document() -> Schema:
    shapes = Question, Reveal, LookUp, Rows, BudgetStatus, Problem
    _, schemas = json.schema_components(shapes, ref_template="#/components/schemas/{name}")
    # msgspec gives a decimal as it would write one, which is as a string.
    schemas["Question"]["properties"]["spend"] = {
        "type": ["number", "string", "null"],
        "exclusiveMinimum": 0,
        "pattern": r"^[0-9]+(\.[0-9]+)?$",
    }
    # The pipeline checks a reason, so that a refused one is in the audit log too.
    schemas["Reveal"]["properties"]["reason"] |= {"minLength": 1, "maxLength": LONGEST_REASON}
    schemas["Question"]["examples"] = [{"sql": "SELECT $1 + 1", "params": [41]}]
    paths: dict[str, Schema] = {}
    for operation in _OPERATIONS:
        method, path = operation.route.split()
        paths.setdefault(path, {})[method.lower()] = _described(operation, path)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Louver", "version": version("louver")},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }


def _described(operation: _Operation, path: str) -> Schema:
    def content(schemas: dict[str, Schema]) -> Schema:
        return {"content": {media: {"schema": schema} for media, schema in schemas.items()}}

    errors = content(
        {"application/problem+json": _named(Problem)} | (_json() if operation.own_errors else {})
    )
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": _STRING | {"minLength": 1}}
        for name in re.findall(r"\{(\w+)\}", path)
    ]
    if not operation.open:
        parameters += [
            {"name": name, "in": "header", "description": text, "schema": _STRING}
            for name, text in _HEADERS.items()
        ]
    described: Schema = {
        "summary": operation.summary,
        "operationId": "_".join(re.findall(r"\w+", operation.route.lower())),
        "security": [] if operation.open else [{"key": []}],
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done.", **content(operation.gives)},
            "4XX": {"description": "Refused. After 429, wait as long as Retry-After says.", **errors},
            "5XX": {"description": "A store, a model or the state failed.", **errors},
        },
    }
    if path == "/mcp":
        described["responses"]["202"] = {"description": "Taken."}
    if operation.takes:
        described["requestBody"] = {"required": True, **content(operation.takes)}
    return described
