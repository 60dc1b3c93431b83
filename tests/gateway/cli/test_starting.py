"""What each command loads. Imports are most of the time that a command takes."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from louver.masks.keyed import KeyedMask
from louver.masks.keyring import Keyring
from louver.state import State
from louver_connectors.types import TEXT
from louver_policies.masks import TOKEN, VAULT
from testbed.gateway import environment, write_policy

POLICY = """
    sources: {shop: {url: shop.sqlite, tables: {people: {person: id, columns: {id: public, email: email}}}}}
    tags: {email: {default: token}}
    roles: {support: {reads: [shop.*], reveals: [email]}}
    users: {ana: {roles: [support]}}
"""
LISTING_MODULES = """
import atexit, sys
from louver.cli import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""
FOR_OTHER_WORK = {"pandas", "aiohttp", "duckdb", "psycopg", "opendp", "onnxruntime", "prometheus_client", "structlog", "scramp", "jwt"}  # fmt: skip
FOR_ROWS = {"sqlglot", "pyarrow", "numpy"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("starting")
    with closing(sqlite3.connect(folder / "shop.sqlite")) as shop:
        shop.executescript(
            "create table people (id integer, email text); insert into people values (1, 'a@b.org')"
        )
    write_policy(folder, POLICY)
    with State.create(folder / ".louver") as state:
        for mask in TOKEN, VAULT:
            Keyring(state).function(KeyedMask(mask, "phone", TEXT)).one("555")
    return folder


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], FOR_ROWS | {"asyncio", "louver_policies"}),
        (["query", "select * from people"], set()),
        (["explain", "select * from people"], set()),
        (["check"], set()),
        (["check", "--offline"], FOR_ROWS),
        (["budget"], FOR_ROWS),
        (["guard"], FOR_ROWS),
        (["keys", "rotate"], FOR_ROWS | {"asyncio"}),
        (["keys", "renew", "--tag=phone"], FOR_ROWS | {"asyncio"}),
        (["tokens", "erase", "--tag=phone", "--value=555"], FOR_ROWS | {"asyncio"}),
        (["init", "shop.sqlite", "--policy", "draft/louver.yaml"], set()),
        (["audit", "show"], FOR_ROWS | {"asyncio"}),
        (["api-keys", "list"], FOR_ROWS | {"asyncio"}),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_command_loads_only_what_it_uses(folder, arguments, unwanted):
    command = [sys.executable, "-c", LISTING_MODULES, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment({}), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    loaded = set(done.stderr.splitlines()[-1].split())
    assert "click" in loaded
    assert loaded & (FOR_OTHER_WORK | unwanted) == set()
