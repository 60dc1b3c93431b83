"""The first draft of a policy: its sources, the tags that they need, and one role with one user."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final
from urllib.parse import unquote

from louver.drafting.editing import Entry, lines, scalar
from louver.drafting.findings import Findings, tag_entries
from louver.errors import BAD_VALUE, Refusal
from louver_policies.nodes import Findings as Problems
from louver_policies.nodes import Node
from louver_policies.problems import Place
from louver_policies.sources import read_url

ROLE: Final = "analyst"
SECRETS: Final = ".louver-secrets"

_NAMED: Final = re.compile(r"(?!(?:host|dbname|user|password|port)=)([\w-]+)=(.+)", re.DOTALL)
_HOLDS_SECRET: Final = re.compile(r"://[^@]*:.*@|[?&]", re.DOTALL)
_HEADER: Final = """\
# Drafted by `louver init` from names, comments, keys and a sample of rows. Read it before others rely on it.
# Everyone who reads a table sees its `public` columns. An `unsure` column is hidden until you retag it.
# `louver scan` adds what the stores gain later, and keeps your edits."""


@dataclass(frozen=True)
class Address:
    """`spelled` is what the policy says. A URL that may hold a password is kept in the file `secret`."""

    name: str
    url: str = field(repr=False)
    spelled: str
    secret: Path | None = None


def read_addresses(arguments: Sequence[str], folder: Path) -> list[Address]:
    """Each is a URL, a path or `env:NAME`, with `NAME=` before it to name its source."""
    addresses: dict[str, Address] = {}
    for argument in arguments:
        named = _NAMED.fullmatch(argument) if not os.path.exists(argument) else None  # noqa: PTH110
        given = named[2] if named else argument
        node = Node(given, Place("", 0), Path(), problems := Problems([], []))
        url = read_url(node)
        if problems.problems:
            raise Refusal(BAD_VALUE, problems.problems[0].message)
        name = first = named[1] if named else _name(url)
        while name in addresses:
            name = f"{first}_{len(addresses) + 1}" if name == first else f"{name}_"
        addresses[name] = _address(name, url, given, folder)
    return list(addresses.values())


def _name(url: str) -> str:
    if "://" in url:
        # Only what follows the last @ is sure to hold no part of a password.
        place = url.partition("://")[2].partition("?")[0]
        found = unquote(url.rpartition("@")[2].partition("?")[0].rstrip("/").rpartition("/")[2])
        word = found if "/" in place.rpartition("@")[2].rstrip("/") else url.partition(":")[0]
    else:
        word = Path(url).name if Path(url).is_dir() else Path(url).stem
    return re.sub(r"[^\w-]+", "_", word).strip("_") or "data"


def _address(name: str, url: str, given: str, folder: Path) -> Address:
    if given.startswith("env:"):
        return Address(name, url, given)
    if "://" not in url:
        inside = Path(url).is_relative_to(home := os.path.abspath(folder))  # noqa: PTH100
        return Address(name, url, f"./{Path(url).relative_to(home)}" if inside else url)
    if _HOLDS_SECRET.search(url):
        return Address(name, url, f"file:{SECRETS}/{name}.url", folder / SECRETS / f"{name}.url")
    return Address(name, url, url)


def first_text(sources: Mapping[Address, Findings], user: str) -> str:
    tags = {tag for findings in sources.values() for tag in findings.tags}
    reads = ", ".join(scalar(f"{address.name}.*") for address in sources)
    listed = [
        Entry(address.name, [Entry("url", scalar(address.spelled)), Entry("tables", findings.tables)])
        for address, findings in sources.items()
    ]
    sections = [
        [Entry("version", "1"), *[Entry("include", '["pack:pci"]', "defines card")] * ("card" in tags)],
        [
            Entry(
                "roles",
                [Entry(ROLE, [Entry("reads", f"[{reads}]", "add `sees: {TAG: clear}` to show more")])],
            )
        ],
        [Entry("users", [Entry(user, f"{{roles: [{ROLE}]}}")])],
        [Entry("tags", tag_entries(tags - {"card"}))],
        [Entry("sources", listed)],
    ]
    return "\n\n".join([_HEADER, *("\n".join(lines(section)) for section in sections)]) + "\n"
