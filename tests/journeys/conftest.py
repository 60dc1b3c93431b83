"""Three real clients behind one call: `ask(gateway, user, sql)` gives rows of text, or raises `Refused`.

In every policy here a user's key is `key-of-NAME`, and a role reads one source.
"""

import csv
import io
import json
import shutil
import subprocess

import psycopg
import pytest

from testbed import Unavailable
from testbed.postgres import program


class Refused(Exception):
    """Its text has the SQLSTATE and the message."""


def _dsn(gateway, user):
    return gateway.dsn(user, f"key-of-{user}", "db")


def _psql(gateway, user, sql):
    command = [
        program("psql"),
        "-X",
        "--csv",
        "-t",
        "-v",
        "VERBOSITY=verbose",
        "-c",
        sql,
        _dsn(gateway, user),
    ]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env={"PGCLIENTENCODING": "UTF8"})
    if done.returncode:
        raise Refused(done.stderr)
    return [tuple(row) for row in csv.reader(io.StringIO(done.stdout))]


def _psycopg(gateway, user, sql):
    try:
        with psycopg.connect(_dsn(gateway, user)) as connection:
            return _texts(connection.execute(sql, prepare=True))
    except psycopg.Error as error:
        raise Refused(f"{error.sqlstate} {error}") from None


def _curl(gateway, user, sql):
    if not shutil.which("curl"):
        raise Unavailable("install curl")
    headers = ["-H", f"Authorization: Bearer key-of-{user}", "-H", "Content-Type: application/json"]
    command = ["curl", "-sS", "--noproxy", "*", "--fail-with-body", *headers, f"{gateway.url}/v1/sql"]
    done = subprocess.run([*command, "-d", json.dumps({"sql": sql})], capture_output=True, encoding="utf-8")
    if done.returncode:
        raise Refused(done.stdout + done.stderr)
    return _texts(json.loads(done.stdout, parse_float=str)["rows"])


def _texts(rows):
    return [tuple("" if value is None else str(value) for value in row) for row in rows]


CLIENTS = {"psql": _psql, "psycopg": _psycopg, "curl": _curl}


@pytest.fixture
def clients():
    return list(CLIENTS.values())


@pytest.fixture(params=CLIENTS)
def ask(request):
    return CLIENTS[request.param]


@pytest.fixture
def refusal():
    """Asks a client what must be refused, and gives the error's text."""

    def refusal(ask, *question):
        with pytest.raises(Refused) as raised:
            ask(*question)
        return str(raised.value)

    return refusal
