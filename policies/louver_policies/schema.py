"""A JSON Schema of a policy file, for editors. It accepts every file that can be part of a policy.

Only the loader knows whether a name is defined, a quantity well formed or a mask within its ceiling. An
editor reads `12` or `true` as no text where the loader reads text, so any scalar stands for text here.
"""

from typing import Any, Final, get_args, get_type_hints

from louver_policies.includes import packs
from louver_policies.masks import FakeKind, Plain

Schema = dict[str, Any]

_SCALARS: Final = ["string", "number", "boolean"]
_TEXT: Final[Schema] = {"type": _SCALARS}
_MASK: Final[Schema] = {"$ref": "#/definitions/mask"}
_LIMITS: Final[Schema] = {"$ref": "#/definitions/limits"}


def _said(meaning: str, schema: Schema = _TEXT) -> Schema:
    return {"description": meaning, **({"allOf": [schema]} if "$ref" in schema else schema)}


def _either(*schemas: Schema) -> Schema:
    return {"anyOf": list(schemas)}


def _choice(*words: str | bool | int) -> Schema:
    return {"enum": list(words)}


def _list(item: Schema = _TEXT) -> Schema:
    """One value alone is a list of one."""
    return _either({"type": ["array", "null"], "items": item}, {"allOf": [item, _TEXT]})


def _named(value: Schema) -> Schema:
    return {"type": ["object", "null"], "additionalProperties": value}


def _keys(*required: str, **properties: Schema) -> Schema:
    """A key that Python reserves ends in `_` here."""
    known = {key.removesuffix("_"): schema for key, schema in properties.items()}
    needs: Schema = (
        {"type": "object", "required": list(required)} if required else {"type": ["object", "null"]}
    )
    return needs | {"properties": known, "additionalProperties": False}


_SECRET: Final = _said("The value itself, env:NAME, or file:PATH.")
_FLAG: Final = _choice(True, False, "true", "false")
_ENDS: Final[Schema] = {"type": "array", "items": _TEXT, "minItems": 2, "maxItems": 2}
_ACTION: Final = _choice("placeholder", "redact", "refuse", "clear")
_TABLES: Final = _said("Tables, as source.table, source.schema.* or source.*.", _list())

_MASKS: Final = _either(
    _choice(*get_args(get_type_hints(Plain)["kind"])),
    *(
        _keys(key, **{key: _TEXT})
        for key in ("constant", "keep_first", "keep_last", "bucket", "noise", "sql")
    ),
    _keys("truncate", truncate=_choice("year", "month", "day")),
    _keys("generalize", generalize=_said("A CSV file: each value, then its ancestors."), level=_TEXT),
    _keys("random", random=_ENDS),
    _keys("fake", fake=_choice(*get_args(FakeKind))),
    _keys("when", "then", "else", when=_said("A condition in SQL."), then=_MASK, else_=_MASK),
)
_SHARED_LIMITS: Final = {
    **dict.fromkeys(("requests", "rows", "new_rows", "tokens"), _said("A rate such as 600/minute, or none.")),
    "bytes": _said("A rate such as 2GB/hour, or none."),
    "query_time": _said("A time in a period, such as 10m/hour, or none."),
    **dict.fromkeys(("concurrent_queries", "concurrent_calls"), _TEXT),
}
_ALL_LIMITS: Final = _keys(
    **_SHARED_LIMITS,
    **dict.fromkeys(("timeout", "prompt_size", "output_tokens"), _TEXT),
    **dict.fromkeys(("per_role", "per_address"), _either(_choice("none"), _keys(**_SHARED_LIMITS))),
)

_WAY: Final = _either(_TEXT, _keys("via", "table", "key", via=_TEXT, table=_TEXT, key=_TEXT))
_COLUMN: Final = _either(
    _TEXT,
    {"type": "array", "items": _TEXT, "minItems": 1},
    _keys(tag=_list(), tags=_list(), values=_list(), between=_ENDS)
    | {"type": "object", "oneOf": [{"required": ["tag"]}, {"required": ["tags"]}]},
)
_TABLE: Final = _keys(
    "columns",
    person=_said("The column that says whose row this is, none, or {via, table, key}.", _WAY),
    people=_said("The same, for each kind of person.", _named(_WAY)),
    columns=_said("Each column's tags. A column that is not listed does not exist.", _named(_COLUMN)),
    decoys=_said("For each column, the values that mark a row as a decoy.", _named(_list())),
)
_JOINT: Final = _keys(
    *("party", "key", "parties"),
    **dict.fromkeys(("party", "key", "listen", "deadline"), _TEXT),
    parties=_named(_keys("address", "certificate", address=_TEXT, certificate=_TEXT, user=_TEXT)),
    people=_choice("shared", "separate"),
    jobs=_list(_choice("statistics", "train", "match")),
    sums=_named(_TEXT),
    least_squares=_named(_TEXT),
)
_FUNCTION: Final = _either(_TEXT, _keys("name", "returns", name=_TEXT, takes=_list(), returns=_TEXT))
_SOURCE: Final = _keys(
    url=_said("postgresql://, mysql://, trino://, a file or a folder; also env:NAME or file:PATH."),
    tables=_said("Tables and views, as table or schema.table.", _named(_TABLE)),
    functions=_said("The store's own functions that queries may call.", _list(_FUNCTION)),
    connections=_TEXT,
    finish_rows=_TEXT,
    joint=_said("The gateways that answer for this source together.", _JOINT),
)
_ROLE: Final = _keys(
    extends=_said("Roles whose terms this one starts from.", _list()),
    reads=_TABLES,
    except_=_TABLES,
    statistics=_said("What it may only aggregate.", _keys(of=_TABLES, except_=_TABLES, budget=_TEXT)),
    sees=_said("Masks that replace the defaults of these tags.", _named(_MASK)),
    rows=_said("A condition in SQL, or all, for each source.table or tag:NAME.", _named(_TEXT)),
    reveals=_said("Tags whose tokens it may turn back.", _list()),
    looks_up=_said("Tags for which it may get the token of a real value.", _list()),
    **dict.fromkeys(("models", "assesses", "workers"), _list()),
    limits=_LIMITS,
    guard=_choice("enforce", "observe"),
)
_BUDGET: Final = _keys(
    "epsilon",
    epsilon=_said("What one user can ever learn about one person."),
    **dict.fromkeys(("delta", "queries", "all_users_epsilon", "all_users_delta", "replay"), _TEXT),
    renews=_choice("never", "monthly", "quarterly", "yearly"),
    protects=_said("The kind of person, where tables use people."),
)
_USER: Final = _keys(
    roles=_said("The first is the default.", _list()),
    attributes=_said("Values or lists, which filters name as :name.", _named(_list())),
    api_key=_SECRET,
    acts_for=_said("The roles of the users whom this login may act for.", _list()),
    until=_said("The last day of access, such as 2027-06-30."),
    administrator=_FLAG,
)
_ENDPOINT: Final = {"url": _SECRET, "api_key": _SECRET, "model": _TEXT, "timeout": _TEXT}
_LANGUAGE_MODEL: Final = _keys(
    *("api", "url"),
    api=_choice("openai", "anthropic"),
    **_ENDPOINT,
    prompts=_either(_ACTION, _named(_ACTION)),
    attachments=_choice("refuse", "pass"),
    allow=_said("Terms that are not personal.", _list()),
    kinds=_named(_either(_list(), _keys(pattern=_TEXT, words=_list()))),
    canaries=_list(),
)
_CLASSIFIER: Final = _keys(
    *("api", "url"),
    api=_choice("open-inference"),
    **_ENDPOINT,
    scores=_TEXT,
    outputs=_either(_choice("label", "scores"), _keys("decimals", decimals=_TEXT), _keys("top", top=_TEXT)),
    inputs=_named(_either(_choice("any"), _keys(between=_ENDS, values=_list(), whole=_FLAG, count=_TEXT))),
    relations=_list(),
    smoothing=_keys("sigma", **dict.fromkeys(("sigma", "samples", "alpha", "batch"), _TEXT)),
)
_OIDC: Final = _keys(
    **dict.fromkeys(("issuer", "jwks_uri", "user_claim", "roles_claim"), _TEXT),
    **dict.fromkeys(("audience", "administrators"), _list()),
    roles=_either(_list(), _named(_list())),
    attributes=_either(_list(), _named(_TEXT)),
    require=_named(_list()),
)
_GUARD: Final = _keys(
    **dict.fromkeys(("allow", "deny", "trusted_proxies"), _said("Addresses or networks.", _list())),
    **dict.fromkeys(("slow_for", "block_for"), _TEXT),
    webhook=_SECRET,
)


def policy_schema() -> Schema:
    tag = _keys("default", default=_MASK, at_most=_said("No role may see more than this.", _MASK))
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Louver policy",
        "definitions": {"mask": _MASKS, "limits": _ALL_LIMITS},
        **_keys(
            version=_choice(1, "1"),
            include=_said("Files, patterns and packs.", _list(_TEXT | {"examples": sorted(packs())})),
            sources=_named(_SOURCE),
            tags=_named(tag),
            roles=_named(_ROLE),
            budgets=_named(_BUDGET),
            users=_named(_USER),
            oidc=_OIDC,
            models=_named(_either(_LANGUAGE_MODEL, _CLASSIFIER)),
            workers=_named(_keys("url", "api_key", url=_SECRET, api_key=_SECRET, models=_list())),
            detection=_keys(ner=_TEXT, known=_list()),
            limits=_LIMITS,
            guard=_GUARD,
        ),
    }
