"""Which of two masks shows less. The order is partial: where it is silent, a policy fails its check."""

from collections.abc import Iterator

from louver_policies import masks
from louver_policies.masks import CLEAR, Mask

_PARTIAL, _CLEAR = 8, 9

# From strictest. `blank` alone hides whether there is a value, and `random` changes with it; of the
# keyed masks, only `token` keeps a value's length and can be turned back with the key alone.
_RANKS: dict[object, int] = {
    "hidden": 0,
    "blank": 1,
    "redact": 2,
    masks.Constant: 2,
    masks.Random: 3,
    "hash": 4,
    "vault": 5,
    masks.Fake: 6,
    "token": 7,
    "clear": _CLEAR,
    masks.Sql: _CLEAR,
}
_PERIODS = ("year", "month", "day")


def within(mask: Mask, ceiling: Mask) -> bool:
    """Whether `mask` shows no more than `ceiling`. A `when` ranks as its looser branch."""
    return all(any(_within(shown, most) for most in branches(ceiling)) for shown in branches(mask))


def branches(mask: Mask) -> Iterator[Mask]:
    """The masks that a row can end up under."""
    if isinstance(mask, masks.When):
        yield from branches(mask.then)
        yield from branches(mask.otherwise)
    else:
        yield mask


def is_pseudonym(mask: Mask) -> bool:
    """Whether some rows get a stand-in that depends on the value alone."""
    return any(_RANKS["hash"] <= _rank(branch) <= _RANKS["token"] for branch in branches(mask))


def is_reversible(mask: Mask) -> bool:
    """Whether some rows get a stand-in that `reveals` turns back."""
    return any(branch in (masks.TOKEN, masks.VAULT) for branch in branches(mask))


def strictest(choices: dict[str, Mask], reversible: frozenset[str]) -> str | None:
    """The tag whose mask shows least, or None if they cannot be ranked.

    The pseudonyms of a tag in `reversible` rank as `clear`, as the role can get behind them.
    """
    ranked = {
        tag: CLEAR if tag in reversible and is_pseudonym(mask) else mask for tag, mask in choices.items()
    }
    tied = [tag for tag in sorted(ranked) if all(within(ranked[tag], other) for other in ranked.values())]
    # At one rank, a mask that is chosen row by row or written in SQL may show less, and never more.
    if custom := [tag for tag in tied if isinstance(choices[tag], masks.When | masks.Sql)]:
        return custom[0] if len({choices[tag] for tag in custom}) == 1 else None
    return min(tied, key=lambda tag: _rank(choices[tag]), default=None)


def _rank(mask: Mask) -> int:
    return _RANKS.get(mask.kind if isinstance(mask, masks.Plain) else type(mask), _PARTIAL)


def _within(mask: Mask, ceiling: Mask) -> bool:
    match mask, ceiling:
        case masks.Keep(), masks.Keep():
            return mask.end == ceiling.end and mask.count <= ceiling.count
        case masks.Bucket(), masks.Bucket():
            return mask.width >= ceiling.width
        case masks.Truncate(), masks.Truncate():
            return _PERIODS.index(mask.unit) <= _PERIODS.index(ceiling.unit)
        case masks.Generalize(), masks.Generalize():
            return mask.file == ceiling.file and mask.level >= ceiling.level
        case masks.Noise(), masks.Noise():
            return mask.relative == ceiling.relative and mask.amount >= ceiling.amount
    if _rank(mask) == _rank(ceiling) == _PARTIAL:
        return mask == ceiling
    return _rank(mask) <= _rank(ceiling)
