"""A store that is down is an error, not an end: the gateway starts without it, and follows it back."""

from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import psycopg
import pytest

from testbed.gateway import Served, write_policy
from testbed.postgres import Postgres

POLICY = """
    sources:
      db: {url: env:URL, tables: {people: {columns: {id: public, name: name}}}}
    tags: {name: {default: redact}}
    roles: {support: {reads: [db.*]}}
    users: {ana: {roles: [support], api_key: key-of-ana}}
"""
ROWS = "SELECT * FROM people"


def status(url):
    try:
        with build_opener(ProxyHandler({})).open(url) as response:
            return response.status
    except HTTPError as error:
        return error.code


def test_a_store_goes_down_and_comes_back(tmp_path):
    with Postgres() as store:
        url = store.database("CREATE TABLE people AS SELECT 1 AS id, 'Ada' AS name")
        store.stop()
        with (
            Served(write_policy(tmp_path, POLICY), env={"URL": url}) as gateway,
            psycopg.connect(gateway.dsn("ana", "key-of-ana", "db"), autocommit=True) as connection,
        ):
            assert "warning: source db is not available" in gateway.log()
            checked = gateway.run("check")
            assert (checked.returncode, checked.stdout) == (1, "")
            for crash in True, False:
                with pytest.raises(psycopg.OperationalError, match="source db is not available") as raised:
                    connection.execute(ROWS)
                assert (status(f"{gateway.url}/livez"), status(f"{gateway.url}/readyz")) == (200, 503)
                store.start()
                assert connection.execute(ROWS).fetchall() == [(1, "XXXX")]
                assert status(f"{gateway.url}/readyz") == 200
                store.stop(crash=crash)
            # Connections that died while nobody asked are replaced unseen.
            store.start()
            assert connection.execute(ROWS).fetchall() == [(1, "XXXX")]
            assert gateway.stop() == 0
    shown = f"{raised.value} {checked.stderr} {gateway.log()}"
    assert store.password not in shown
    assert "Traceback" not in shown
