import signal
import socket
import ssl
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

import psycopg
import pytest
import trustme

from testbed.gateway import Served


@pytest.fixture
def certificates(home):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(home / "authority.pem")
    pair = authority.issue_cert("127.0.0.1")
    pair.cert_chain_pems[0].write_to_path(home / "cert.pem")
    pair.private_key_pem.write_to_path(home / "key.pem")
    authority.private_key_pem.write_to_path(home / "other.pem")


@pytest.mark.usefixtures("certificates")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--http 0.0.0.0:0", "needs TLS"),
        ("--sql [::]:0", "needs TLS"),
        ("--sql 0:0", "needs TLS"),
        ("--sql 6543", "is not HOST:PORT"),
        ("--sql 127.0.0.1:65536", "is not HOST:PORT"),
        ("--tls-key key.pem", "needs --tls-cert"),
        ("--tls-cert cert.pem", "its PEM key"),
        ("--tls-cert cert.pem --tls-key other.pem", "not the certificate's"),
    ],
)
def test_wrong_usage(run, options, message):
    assert message in run(f"serve {options}", status=2).stderr


def test_the_flag_lets_any_address_through_to_the_next_step(run):
    assert "there is no state" in run("serve --http 0.0.0.0:0 --tls-in-front", status=1).stderr


def test_a_taken_port_is_named(ready):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = ready(f"serve --sql 127.0.0.1:0 --http {address}", status=1)
    assert f"cannot listen on {address}: Address already in use" in done.stderr


def test_a_policy_that_does_not_fit_its_store_is_not_served(ready, home):
    (home / "data/orders.csv").write_text("total\n5\n")
    assert ready("serve --sql 127.0.0.1:0 --http 127.0.0.1:0", status=1).stderr.startswith("louver.yaml:10: ")


@pytest.mark.usefixtures("certificates")
def test_both_doors_serve_tls_and_stop_cleanly(home, run):
    with Served(home / "louver.yaml", "--tls-cert", "cert.pem", "--tls-key", "key.pem") as gateway:
        trusting = HTTPSHandler(context=ssl.create_default_context(cafile="authority.pem"))
        with build_opener(ProxyHandler({}), trusting).open(f"{gateway.url}/livez") as response:
            assert (gateway.url[:6], response.status) == ("https:", 200)
        dsn = gateway.dsn("ana", run("api-keys create ana").stdout.strip(), "shop")
        with pytest.raises(psycopg.OperationalError, match="only encrypted"):
            psycopg.connect(dsn, sslmode="disable")
        strict = {"sslmode": "verify-full", "sslrootcert": "authority.pem", "channel_binding": "require"}
        with psycopg.connect(dsn, autocommit=True, **strict) as connection:
            assert connection.execute("TABLE orders").fetchall() == [(5,)]
            assert gateway.stop(signal.SIGTERM) == 0
            with pytest.raises(psycopg.OperationalError):
                connection.execute("TABLE orders")
    assert len(gateway.log().splitlines()) == 1
    assert "intact" in run("audit verify").stdout
