"""Who gains or loses what between two policies. It needs no store, and repeats no secret.

Whatever cannot be shown to take away, or to make no difference, counts as a gain.
"""

from collections.abc import Iterator

from louver_policies.changes.change import Change
from louver_policies.changes.settings import compare
from louver_policies.changes.sight import Sights
from louver_policies.model import Policy

__all__ = ["Change", "changes"]

_NAMED = {
    "users": "user",
    "sources": "source",
    "models": "model",
    "classifiers": "model",
    "workers": "worker",
}
_SETTINGS = ("oidc", "guard", "ner", "known_tags", "definitions")


def changes(old: Policy, new: Policy) -> Iterator[Change]:
    """Those of one role, user or other thing come together."""
    sights = Sights(old, new)
    for name in sorted(old.roles.keys() | new.roles.keys()):
        before, after = old.roles.get(name), new.roles.get(name)
        yield from sights.changes(f"role {name}", before, after)
        yield from compare(f"role {name}", before, after)
    for section, noun in _NAMED.items():
        earlier, later = getattr(old, section), getattr(new, section)
        for name in sorted(earlier.keys() | later.keys()):
            yield from compare(f"{noun} {name}", earlier.get(name), later.get(name))
    for setting in _SETTINGS:
        yield from compare("everyone", getattr(old, setting), getattr(new, setting), setting)
