"""The kinds of personal data that Louver finds in text, as a policy names them."""

from typing import Final

# Where two findings cover the same text, the earlier kind names it.
KINDS: Final = (
    "credential",
    "iban",
    "card",
    "national_id",
    "email",
    "ip",
    "birth_date",
    "address",
    "phone",
    "name",
    "place",
)
