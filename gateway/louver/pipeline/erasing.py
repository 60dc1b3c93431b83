"""Erases from the vault. Each erasure is recorded first, without its tokens or values."""

from collections.abc import Sequence

from louver.errors import BAD_VALUE, Refusal
from louver.masks.tag_keys import TagKeys
from louver.state import State


def erase(state: State, tag: str, tokens: Sequence[str] = (), values: Sequence[str] = ()) -> int:
    """Unlinks vault tokens, given as such or by their values, and returns how many. Waits for the disk."""
    if not all(map(is_text, (tag, *tokens, *values))):
        raise Refusal(BAD_VALUE, "a token or value must be text in UTF-8")
    record = {"kind": "erase", "tag": tag, "asked": len(tokens) + len(values)}
    state.audit.write(record)
    return TagKeys(state).erase(tag, tokens, values)


def is_text(text: str) -> bool:
    return "\0" not in text and text.encode(errors="ignore").decode() == text
