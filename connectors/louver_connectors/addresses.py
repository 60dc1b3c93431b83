"""The URL of a MySQL or Trino source, read strictly. No error repeats any of it but an option's name."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Final
from urllib.parse import parse_qsl, unquote, urlsplit

from louver_connectors.store import Unreachable

CONNECT_SECONDS: Final = 5

_OPTIONS: Final = ("schemas", "sslmode", "sslrootcert", "sslcert", "sslkey")


@dataclass(frozen=True)
class Address:
    """`path` is the URL's path, in pieces. `schemas` are those to read besides the one that it names."""

    host: str
    port: int | None
    user: str
    password: str = field(repr=False)
    path: tuple[str, ...]
    schemas: tuple[str, ...]
    options: dict[str, str]

    def choice(self, option: str, *choices: str) -> str:
        """The option's value; the first choice where it is not given."""
        if (value := self.options.get(option, choices[0])) not in choices:
            raise Unreachable(f"the URL's {option} must be one of: {', '.join(choices)}")
        return value


def read_address(
    url: str, form: str, pieces: Collection[int], extra_options: Collection[str] = ()
) -> Address:
    """`form` shows a right URL, whose path has one of these numbers of `pieces`."""
    wrong = Unreachable(f"the URL must have the form {form}, with any of @:/?# in a password %-encoded")
    try:
        parts = urlsplit(url)
        port, pairs = parts.port, parse_qsl(parts.query, keep_blank_values=True, strict_parsing=True)
    except ValueError:
        raise wrong from None
    path = tuple(unquote(piece) for piece in parts.path.split("/") if piece)
    if not parts.hostname or not parts.username or parts.fragment or len(path) not in pieces:
        raise wrong
    options, known = dict(pairs), (*_OPTIONS, *extra_options)
    if unknown := [name for name in options if name not in known]:
        raise Unreachable(f'the URL has an unknown option "{unknown[0]}"; the options are {", ".join(known)}')
    if len(options) < len(pairs):
        raise Unreachable("the URL gives an option twice")
    schemas = tuple(filter(None, options.get("schemas", "").split(",")))
    user, password = unquote(parts.username), unquote(parts.password or "")
    return Address(parts.hostname, port, user, password, path, schemas, options)
