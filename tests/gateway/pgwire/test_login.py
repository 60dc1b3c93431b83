import asyncio
import ssl

import psycopg
import pytest
import trustme

from louver.cli.addresses import Address
from louver.cli.serve import listening
from louver.pgwire import server
from louver.pipeline import Gateway
from louver_connectors.wire.frames import INT32, frame
from louver_connectors.wire.frontend import GSS_CODE, SSL_REQUEST, cancel_request, query, startup
from testbed.dialogue import Dialogue
from testbed.gateway import Served, write_policy


@pytest.fixture(scope="module")
def secured(shop, tmp_path_factory):
    """A second gateway, with a certificate, and a connection string that checks it."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "authority.pem")
    certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    certificate.private_key_pem.write_to_path(folder / "key.pem")
    text = shop.gateway.policy.read_text().replace(
        "shop.duckdb", str(shop.gateway.policy.with_name("shop.duckdb"))
    )
    options = ("--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem")
    with Served(write_policy(folder, text), *options, env=shop.env) as gateway:
        yield gateway, f"{gateway.dsn('ana', shop.env['KEY'], 'shop')}?sslrootcert={folder / 'authority.pem'}"


def refusal(dsn, **options):
    with pytest.raises(psycopg.OperationalError) as refused:
        psycopg.connect(dsn, **options)
    return str(refused.value)


def test_a_failed_login_tells_nothing_of_users_or_sources(shop):
    wrong_key = refusal(shop.dsn, password="wrong")
    assert 'password authentication failed for user "ana"' in wrong_key
    assert refusal(shop.dsn, user="eve").replace("eve", "ana") == wrong_key
    assert refusal(shop.dsn, password="wrong", dbname="nowhere") == wrong_key


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dbname": "nowhere"}, "nowhere"),
        ({"options": "-c role=admin"}, "admin"),
        ({"options": "-c DateStyle=German"}, "DateStyle"),
        ({"options": "-F"}, "invalid options"),
        ({"client_encoding": "latin1"}, "client_encoding"),
        ({"replication": "database"}, "replication"),
    ],
)
def test_what_cannot_be_honoured_ends_the_login(shop, options, cause):
    assert cause in refusal(shop.dsn, **options)


def test_options_are_what_reset_goes_back_to(shop):
    options = r"-c role=boss --search-path=sales,\ public -cTimeZone=Asia/Tokyo"
    with psycopg.connect(shop.dsn, options=options, autocommit=True) as connection:
        assert connection.info.parameter_status("TimeZone") == "Asia/Tokyo"
        connection.execute("set role support; set search_path = public")
        connection.execute("discard all")
        assert connection.execute("show search_path").fetchone() == ("sales, public",)
        assert connection.execute("select name from people where id = 3").fetchone() == ("Zoe",)


def test_a_newer_protocol_is_talked_down(shop):
    message = bytearray(startup({"user": "ana", "_pq_.novelty": "1"}))
    message[7] = 2
    with Dialogue(shop.gateway.port) as gateway:
        gateway.socket.sendall(frame(b"", INT32.pack(GSS_CODE)))
        assert gateway.socket.recv(1) == b"N"
        assert gateway.say(message, until="R")[0] == (
            "v",
            INT32.pack(3 << 16) + INT32.pack(1) + b"_pq_.novelty\0",
        )


@pytest.mark.parametrize(
    ("opening", "sqlstate"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "54000"),
        (INT32.pack(2), "08P01"),
        (frame(b"", INT32.pack(2 << 16)), "0A000"),
        (startup({}), "28000"),
        (startup({"user": "ana"}) + query("select 1"), "08P01"),
        (startup({"user": "ana"}) + b"p" + INT32.pack(10**6), "54000"),
    ],
)
def test_a_bad_opening_gets_an_error_and_is_hung_up_on(shop, opening, sqlstate):
    with Dialogue(shop.gateway.port) as gateway:
        assert gateway.say(opening)[-1] == ("E", sqlstate)


def test_a_cancel_request_needs_the_secret(shop):
    with Dialogue(shop.dsn) as victim, Dialogue(shop.gateway.port) as other:
        victim.say(query("set statement_timeout = '1s'"))
        victim.socket.sendall(query("select count(*) from many a, many b where a.n + b.n = 0"))
        assert other.say(cancel_request(INT32.pack(victim.login.info.backend_pid) + bytes(4))) == []
        assert b"statement timeout" in b"".join(iter(lambda: victim.socket.recv(1), b"Z"))


def test_tls_with_channel_binding(secured):
    with psycopg.connect(secured[1], sslmode="verify-full", channel_binding="require") as connection:
        assert len(connection.execute("select * from many limit 30000").fetchall()) == 30000


def test_with_a_certificate_no_login_is_plain(secured):
    assert "only encrypted connections" in refusal(secured[1], sslmode="disable")


def test_plain_bytes_cannot_be_slipped_in_before_the_handshake(secured):
    with Dialogue(secured[0].port) as gateway:
        assert gateway.say(SSL_REQUEST + startup({"user": "ana"})) == [("E", "08P01")]


def test_a_failed_handshake_is_no_fault_of_the_gateway(secured):
    gateway, dsn = secured
    with Dialogue(gateway.port) as client:
        client.socket.sendall(SSL_REQUEST)
        assert client.socket.recv(1) == b"S"
        with pytest.raises(ssl.SSLCertVerificationError):
            ssl.create_default_context().wrap_socket(client.socket, server_hostname="127.0.0.1")
    psycopg.connect(dsn).close()
    assert "Traceback" not in gateway.log() and "bug" not in gateway.log()


def test_a_client_that_never_logs_in_is_let_go(state, policy_of, monkeypatch):
    async def dawdle():
        anywhere = Address("127.0.0.1", 0)
        async with listening(Gateway(policy_of("version: 1"), state), anywhere, anywhere) as (door, _):
            reader, writer = await asyncio.open_connection(*door)
            writer.write(INT32.pack(100))
            assert await asyncio.wait_for(reader.read(), 20) == b""
            writer.close()

    monkeypatch.setattr(server, "LOGIN_SECONDS", 0.1)
    asyncio.run(dawdle())
