"""The routes that are relayed, and what each says of tokens."""

from dataclasses import dataclass
from typing import Any, Final

from louver.errors import BAD_VALUE, FORBIDDEN, UNSUPPORTED, Refusal
from louver.inference.language.prompts import Object
from louver.inference.language.streams import Blocks, Choices, Items, Stream
from louver_policies.limits import DEFAULT_LIMITS

CHARACTERS_A_TOKEN: Final = 4

_DEFAULT: Final = DEFAULT_LIMITS.output_tokens or 0
_MAXIMA: Final = ("max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict")
_COUNTS: Final = ("n", "best_of", "n_cmpl")
_SIZES: Final = frozenset((*_MAXIMA, *_COUNTS))
_USED: Final = (
    *("prompt_tokens", "completion_tokens", "input_tokens", "output_tokens"),
    *("cache_creation_input_tokens", "cache_read_input_tokens"),
)
_REFUSED: Final = {
    "background": "a call must end with its connection",
    **dict.fromkeys(("models", "fallbacks", "api_base", "base_url"), "only the policy chooses a model"),
}


@dataclass(frozen=True, slots=True)
class Route:
    """`maximum` is its key for the most output tokens, if it has output. With `stores`, ids name state."""

    path: str
    api: str
    maximum: str | None = None
    stream: type[Stream] | None = None
    stores: bool = False


ROUTES: Final = (
    Route("chat/completions", "openai", "max_completion_tokens", Choices),
    Route("completions", "openai", "max_tokens", Choices),
    Route("embeddings", "openai"),
    Route("responses", "openai", "max_output_tokens", Items, stores=True),
    Route("messages", "anthropic", "max_tokens", Blocks),
    Route("messages/count_tokens", "anthropic"),
)


def hold_to_limit(route: Route, body: Object, limit: int | None) -> None:
    """Refuses a call that could write more than `limit` tokens in all.

    One that names no maximum is given its share of the limit, unless that is the default or more:
    upstreams refuse a maximum above their model's own.
    """
    for key in _REFUSED.keys() & body.keys():
        if body[key]:
            raise Refusal(UNSUPPORTED, f'"{key}" is not relayed: {_REFUSED[key]}')
    if limit is None or route.maximum is None:
        return
    sizes = {key: _whole(key, body[key]) for key in _SIZES.intersection(body) if body[key] is not None}
    if not sizes and limit >= _DEFAULT:
        return
    prompts = body.get("prompt")
    replies = max(1, *(sizes.get(key, 1) for key in _COUNTS)) * max(
        len(prompts) if type(prompts) is list else 1, 1
    )
    maxima = {key: sizes[key] for key in _MAXIMA if key in sizes}
    if replies * max([1, *maxima.values()]) > limit:
        raise Refusal(FORBIDDEN, f"the output tokens that this call asks for are over the limit of {limit:,}")
    if limit < _DEFAULT:
        # Some servers take a maximum of 0 or less for none, and each ignores the keys of others.
        body |= {key: limit // replies for key, most in maxima.items() if most <= 0}
        if not maxima.keys() & {route.maximum, *(() if route.stores else ("max_tokens",))}:
            body[route.maximum] = limit // replies


def tokens_used(usage: Object) -> int:
    return sum([usage[key] for key in _USED if usage.get(key, 0) > 0])


def _whole(key: str, value: Any) -> int:
    if type(value) not in (int, float) or value != int(value):
        raise Refusal(BAD_VALUE, f'"{key}" must be a whole number')
    return int(value)
