"""What a verified token's claims come to under the policy's `oidc`. No refusal repeats a claim."""

from collections.abc import Mapping
from typing import Any, Final

from louver.errors import BAD_LOGIN, FORBIDDEN, Refusal
from louver.identity.callers import Attributes
from louver_policies.oidc import Oidc

LONGEST_NAME: Final = 255

Claims = Mapping[str, Any]


def name_in(claims: Claims, oidc: Oidc) -> str:
    """Raises unless the token is meant for this gateway and holds all that the policy requires."""
    if claims.get("iss") != oidc.issuer:
        raise Refusal(BAD_LOGIN, "the token is from another issuer")
    if oidc.audiences.isdisjoint(_values(claims, "aud")):
        raise Refusal(BAD_LOGIN, "the token is meant for another audience")
    for claim, wanted in oidc.require.items():
        if wanted.isdisjoint(_values(claims, claim)):
            lacking = f'the token\'s claim "{claim}" must hold {" or ".join(sorted(wanted))}'
            raise Refusal(BAD_LOGIN, lacking, "Sign in again, in the way that the policy requires.")
    name = _claim(claims, oidc.user_claim)
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= LONGEST_NAME):
        raise Refusal(BAD_LOGIN, f'the token has no name in its claim "{oidc.user_claim}"')
    if oidc.user_claim != "email":
        return name
    # Anyone can claim an address, and each other spelling of one would have a budget of its own.
    if _values(claims, "email_verified") != ("true",):
        raise Refusal(BAD_LOGIN, "the provider has not verified the token's email address")
    return name.lower()


def roles_in(claims: Claims, oidc: Oidc) -> tuple[str, ...]:
    """By name, as providers keep no order and the first is the default."""
    held = set(_values(claims, oidc.roles_claim))
    return tuple(sorted(role for role, values in oidc.roles.items() if not values.isdisjoint(held)))


def no_role(oidc: Oidc) -> Refusal:
    return Refusal(FORBIDDEN, f'the token\'s claim "{oidc.roles_claim}" grants no role of the policy')


def attributes_in(claims: Claims, oidc: Oidc) -> Attributes:
    """One that the token lacks is left out, so that the filters that need it deny."""
    attributes: dict[str, str | tuple[str, ...]] = {}
    for name, claim in oidc.attributes.items():
        values, given = _values(claims, claim), _claim(claims, claim)
        if isinstance(given, list) and len(values) == len(given):
            attributes[name] = values
        elif values and not isinstance(given, list):
            attributes[name] = values[0]
    return attributes


def _claim(claims: Claims, name: str) -> object:
    """`a.b` is the claim of that very name, such as a URL, or else `b` inside the claim `a`."""
    if name in claims:
        return claims[name]
    found: object = claims
    for step in name.split("."):
        found = found.get(step) if isinstance(found, dict) else None
    return found


def _values(claims: Claims, name: str) -> tuple[str, ...]:
    claim = _claim(claims, name)
    items = claim if isinstance(claim, list) else [claim]
    texts = (str(item).lower() if isinstance(item, int) else item for item in items)
    return tuple(text for text in texts if isinstance(text, str) and "\0" not in text)
