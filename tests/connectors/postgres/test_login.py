"""Each way to log in, against a real server; and each way to fail, with its cause and no password."""

import socket
from urllib.parse import quote

import pytest
import trustme

from louver_connectors.store import QueryFailed, Unreachable
from testbed.postgres import Postgres, free_port

RULES = """
host all by_md5 127.0.0.1/32 md5
host all by_password 127.0.0.1/32 password
hostnossl all only_tls 127.0.0.1/32 reject
hostssl all never_tls 127.0.0.1/32 reject
hostssl all by_certificate 127.0.0.1/32 cert
"""
PASSWORD = "pä ss@/:wörd"
ENCRYPTED = "SELECT ssl::text FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@pytest.fixture(scope="module")
def server():
    with Postgres(tls=True, rules=RULES) as server:
        users = "".join(
            f"CREATE USER {name} PASSWORD '{PASSWORD}';"
            for name in ("ana", "by_password", "only_tls", "never_tls")
        )
        server.database(f"{users} SET password_encryption = md5; CREATE USER by_md5 PASSWORD '{PASSWORD}'")
        trustme.CA().cert_pem.write_to_path(server.folder / "stranger.pem")
        yield server


def url_of(server, user, options):
    known = {"ca": server.authority, "folder": server.folder, "port": server.port, "closed": free_port()}
    return server.url(user=user, password=quote(PASSWORD, safe="")) + "?" + options.format(**known)


@pytest.mark.parametrize(
    ("user", "options", "encrypted"),
    [
        ("ana", "", "true"),
        ("ana", "sslmode=disable", "false"),
        ("ana", "sslmode=require&channel_binding=require", "true"),
        ("ana", "sslmode=require&channel_binding=disable", "true"),
        ("ana", "sslmode=verify-full&sslrootcert={ca}", "true"),
        ("ana", "sslmode=verify-ca&sslrootcert={ca}&host=other.example&hostaddr=127.0.0.1", "true"),
        ("ana", "host={folder}", "false"),
        ("ana", "host=127.0.0.1,127.0.0.1&port={closed},{port}", "true"),
        ("by_md5", "", "true"),
        ("by_password", "", "true"),
        ("only_tls", "sslmode=allow", "true"),
        ("never_tls", "sslmode=prefer", "false"),
    ],
)
def test_logging_in(server, reading, user, options, encrypted):
    assert reading(url_of(server, user, options))(lambda reader: reader.column(ENCRYPTED)) == [encrypted]


@pytest.mark.parametrize(
    ("user", "options", "cause"),
    [
        ("ana", "password=wrong", "password authentication failed"),
        ("ana", "dbname=absent", 'database "absent" does not exist'),
        ("ana", "port={closed}", "the connection was refused"),
        ("ana", "sslmode=verify-full&sslrootcert={folder}/stranger.pem", "certificate is not trusted"),
        ("ana", "sslmode=require&sslrootcert={folder}/stranger.pem", "certificate is not trusted"),
        ("ana", "sslmode=verify-full&sslrootcert={ca}&host=other.example&hostaddr=127.0.0.1", "mismatch"),
        ("ana", "sslrootcert={folder}/absent.pem", "cannot load sslrootcert"),
        ("ana", "sslmode=strict", "sslmode must be one of"),
        ("ana", "require_auth=gss", "require_auth is not supported"),
        ("ana", "colour=red", "not a valid PostgreSQL URL"),
        ("ana", "port=99999", "not a valid PostgreSQL URL"),
        ("by_password", "channel_binding=require", "does not offer channel binding"),
        ("never_tls", "sslmode=require", "rejects connection"),
    ],
)
def test_failing_to(server, reading, user, options, cause):
    with pytest.raises(Unreachable, match=cause) as caught:
        reading(url_of(server, user, options))(lambda reader: reader.column(ENCRYPTED))
    assert "ss%40" not in str(caught.value) and PASSWORD not in str(caught.value)


def test_tls_that_is_required_is_never_given_up(postgres, reading):
    with pytest.raises(Unreachable, match="does not offer TLS"):
        reading(postgres.url() + "?sslmode=require")(lambda reader: reader.column(ENCRYPTED))


def test_a_server_that_says_nothing_is_given_up_on(reading):
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(Unreachable, match="did not answer"):
        url = f"postgresql://ana@127.0.0.1:{silent.getsockname()[1]}/shop?connect_timeout=0.2"
        reading(url)(lambda reader: reader.store.catalog())


def test_large_results_and_cancelling_work_over_tls(server, reading):
    @reading(server.url())
    async def _(reader):
        assert len(await reader.column("SELECT md5(generate_series(1, 100000)::text)")) == 100_000
        with pytest.raises(QueryFailed):
            await reader.column("SELECT pg_sleep(60)::text", timeout=0.1)
        sleeping = "SELECT count(*)::text FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        assert await reader.column(sleeping) == ["0"]


def test_logging_in_by_certificate(server, reading, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(server.folder / "clients.pem")
    certificate = authority.issue_cert("client.example", common_name="by_certificate")
    certificate.private_key_and_cert_chain_pem.write_to_path(pair := tmp_path / "client.pem")
    server.database("CREATE USER by_certificate")
    server.database(f"ALTER SYSTEM SET ssl_ca_file = '{server.folder}/clients.pem'")
    server.stop()
    server.start()
    url = url_of(server, "by_certificate", f"sslcert={pair}&sslkey={pair}")
    assert reading(url)(lambda reader: reader.column("SELECT current_user::text")) == ["by_certificate"]
