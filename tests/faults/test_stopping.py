"""SIGTERM drains, and certificates are replaced, with one process and with several."""

import asyncio
import select
import signal
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
import trustme

from testbed.faults import GATED, ONE_ROW, ask, connect, gate, key_of, send, shop_policy, until
from testbed.gateway import Served
from testbed.upstream import Upstream, begin_stream, chunk, framed


def refuses(port):
    with socket.socket() as plug:
        return plug.connect_ex(("127.0.0.1", port)) != 0


@pytest.mark.parametrize("workers", ["1", "2"])
def test_what_is_running_ends_whole_and_what_is_idle_is_told(tmp_path, shop, workers):
    go_on = threading.Event()

    async def slowly(request):
        stream = await begin_stream(request)
        await stream.write(framed(chunk({"content": "one two three four five six seven "})))
        await asyncio.to_thread(go_on.wait, 60)
        await stream.write(framed(chunk({"content": "end"}, "stop")) + framed("[DONE]"))
        return stream

    chat = {"model": "chat", "stream": True, "messages": [{"role": "user", "content": "count"}]}
    with (
        Upstream() as model,
        Served(shop_policy(tmp_path, model=model.url), "--workers", workers, env={"SHOP": shop}) as gateway,
        ThreadPoolExecutor() as pool,
        closing(connect(gateway)) as idle,
        closing(connect(gateway)) as busy,
        closing(connect(gateway)) as paging,
        closing(send(gateway, "/livez")) as kept_alive,
    ):
        model.handler = slowly
        kept_alive.getresponse().read()
        paging.execute("BEGIN; DECLARE c CURSOR FOR TABLE people; FETCH 1000 c")
        streaming = send(gateway, "/v1/chat/completions", chat, key_of("ana"))
        stream = streaming.getresponse()
        with gate(shop) as waiting:
            by_sql, by_http = pool.submit(busy.execute, GATED), pool.submit(ask, gateway, GATED)
            waiting(2)
            gateway.process.terminate()
            until(lambda: refuses(gateway.port) and refuses(kept_alive.port))
            assert kept_alive.sock.recv(1) == b""
            until(lambda: select.select([idle], [], [], 0)[0])
            with pytest.raises(psycopg.errors.AdminShutdown):
                idle.execute(ONE_ROW)
            assert gateway.process.poll() is None
        go_on.set()
        assert (by_sql.result().fetchall(), by_http.result()[1]["rows"]) == ([(1,)], [[1]])
        assert stream.read().endswith(b"[DONE]\n\n")
        streaming.close()
        assert paging.execute("FETCH ALL c; COMMIT").rowcount == 4000
        assert gateway.process.wait(25) == 0
    assert gateway.log().splitlines()[-1].startswith("Listening")


def test_what_is_cut_off_ends_in_an_error(tmp_path, shop):
    with (
        Served(shop_policy(tmp_path), env={"SHOP": shop}) as gateway,
        closing(connect(gateway)) as busy,
        ThreadPoolExecutor() as pool,
        gate(shop) as waiting,
    ):
        by_sql, by_http = pool.submit(busy.execute, GATED), pool.submit(ask, gateway, GATED)
        waiting(2)
        gateway.process.send_signal(signal.SIGINT)
        until(lambda: refuses(gateway.port))
        assert gateway.stop(signal.SIGINT) == 0
        assert isinstance(by_sql.exception(), psycopg.errors.AdminShutdown)
        assert isinstance(by_http.exception(), ConnectionError)
        waiting(0)


def test_certificates_follow_their_files(tmp_path, shop):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    strict = {
        "sslmode": "verify-full",
        "sslrootcert": tmp_path / "authority.pem",
        "channel_binding": "require",
    }

    def issue(name):
        """As Kubernetes mounts a Secret."""
        pair, folder = authority.issue_cert("127.0.0.1"), tmp_path / name
        folder.mkdir()
        pair.cert_chain_pems[0].write_to_path(folder / "tls.crt")
        pair.private_key_pem.write_to_path(folder / "tls.key")
        (tmp_path / "..next").symlink_to(name)
        (tmp_path / "..next").rename(tmp_path / "..data")
        return (folder / "tls.crt").read_text(), (folder / "tls.key").read_text()

    def is_served(certificate):
        for _ in range(2):
            connect(gateway, **strict).close()
        door = "127.0.0.1", int(gateway.url.rpartition(":")[2])
        return [ssl.get_server_certificate(door) for _ in range(2)] == [certificate] * 2

    first, first_key = issue("first")
    for name in "tls.crt", "tls.key":
        (tmp_path / name).symlink_to(f"..data/{name}")
    options = "--workers", "2", "--tls-cert", tmp_path / "tls.crt", "--tls-key", tmp_path / "tls.key"
    with (
        Served(shop_policy(tmp_path), *options, env={"SHOP": shop}) as gateway,
        connect(gateway, **strict) as lasting,
    ):
        assert is_served(first)
        second, _ = issue("second")
        until(lambda: gateway.log().count("certificate reloaded") == 2)
        assert is_served(second)
        (tmp_path / "tls.crt").write_text(first)
        until(lambda: gateway.log().count("the key is not the certificate's") == 2)
        assert is_served(second)
        (tmp_path / "tls.key").write_text(first_key)
        gateway.process.send_signal(signal.SIGHUP)
        until(lambda: gateway.log().count("certificate reloaded") == 4)
        assert is_served(first)
        assert lasting.execute(ONE_ROW).rowcount == 1
