"""Remembers, beside a policy, which columns have been drafted, so that one that was removed stays out."""

from pathlib import Path
from typing import Literal

import msgspec

from louver.errors import BAD_VALUE, Refusal

Seen = dict[str, dict[str, list[str]]]


class _Record(msgspec.Struct):
    version: Literal[1]
    sources: Seen


def seen_path(policy: Path) -> Path:
    return policy.with_suffix(".seen")


def read_seen(policy: Path) -> Seen:
    try:
        return msgspec.json.decode(seen_path(policy).read_bytes(), type=_Record).sources
    except FileNotFoundError:
        return {}
    except msgspec.DecodeError as error:
        hint = "Restore it. Without it, a scan drafts again the columns that were removed from the policy."
        raise Refusal(BAD_VALUE, f"{seen_path(policy)} is damaged: {error}", hint) from None


def seen_text(seen: Seen) -> str:
    """A line for each name, so that it merges well."""
    return (
        msgspec.json.format(msgspec.json.encode(_Record(1, seen), order="sorted"), indent=1).decode() + "\n"
    )
