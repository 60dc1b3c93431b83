"""Opens a connection and fixes its settings, or raises `Unreachable` within the URL's time limit."""

import asyncio
import hashlib
import socket
import ssl
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Final, NamedTuple, cast

from scramp import ScramClient, ScramException

from louver_connectors.pool import Crowded
from louver_connectors.postgres.address import Address, Host
from louver_connectors.store import Unreachable
from louver_connectors.wire import backend, frontend
from louver_connectors.wire.frames import INT32, Frames, Reader, Violation, frame, string

# The SQL that we write and the bytes that we relay depend on these, whatever the store's defaults are.
SESSION: Final = {
    "default_transaction_read_only": "on",
    "search_path": "pg_catalog",
    "client_encoding": "UTF8",
    "DateStyle": "ISO, MDY",
    "IntervalStyle": "postgres",
    "standard_conforming_strings": "on",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "array_nulls": "on",
    "transform_null_equals": "off",
    "client_min_messages": "error",
}
# A host that vanishes sends nothing, so the kernel is told to notice within about five seconds.
_TCP_OPTIONS: Final = {"TCP_KEEPIDLE": 3, "TCP_KEEPINTVL": 1, "TCP_KEEPCNT": 4, "TCP_USER_TIMEOUT": 7000}
_SILENCE: Final = 4.0
_TOO_MANY_CONNECTIONS: Final = "53300"
_REJECTED: Final = "28000"


class Login(NamedTuple):
    """A connection that is ready for queries, and what it takes to cancel one."""

    transport: asyncio.Transport
    address: Address
    host: Host
    tls: bool
    key: bytes


class _Rejected(Unreachable):
    """The store's rules do not admit this connection, but might with TLS turned the other way."""


class _Dialogue(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self.chunks: asyncio.Queue[bytes] = asyncio.Queue()
        self._frames = Frames(1 << 16)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.chunks.put_nowait(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.chunks.put_nowait(b"")

    def send(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    async def until(self, kinds: bytes) -> tuple[int, bytes]:
        while True:
            while not (message := self._frames.next()):
                if not (chunk := await self.chunks.get()):
                    raise Unreachable("it closed the connection")
                self._frames.feed(chunk)
            if message[0] == ord("E"):
                report = backend.read_report(message[1])
                error = {_TOO_MANY_CONNECTIONS: Crowded, _REJECTED: _Rejected}.get(
                    report.get("C", ""), Unreachable
                )
                raise error(report.get("M", "it refused the connection"))
            if message[0] in kinds:
                return message

    async def challenge(self) -> tuple[int, bytes]:
        reader = Reader(body := (await self.until(b"R"))[1])
        return reader.number(INT32), body[4:]


async def log_in(address: Address, settings: Mapping[str, str]) -> Login:
    """To the first of the URL's hosts that lets us."""
    calls = (f"pg_catalog.set_config('{name}', '{value}', false)" for name, value in settings.items())
    setting = frontend.query(f"SELECT {', '.join(calls)}")
    for host in address.hosts:
        failure = Unreachable
        try:
            async with asyncio.timeout(address.timeout):
                return await _log_in_at(address, host, setting)
        except TimeoutError:
            cause = f"it did not answer within {address.timeout:g} seconds"
        except ssl.SSLCertVerificationError as error:
            cause = f"its certificate is not trusted: {error.verify_message}"
        except ConnectionRefusedError:
            cause = "the connection was refused"
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or "the connection failed"
        except Violation:
            cause = "it does not speak PostgreSQL's protocol"
        except ScramException:
            cause = "SCRAM authentication failed"
        except Unreachable as error:
            cause, failure = str(error), Crowded if isinstance(error, Crowded) else Unreachable
    raise failure(f"cannot connect to PostgreSQL: {cause}")


async def cancel(login: Login) -> None:
    """Asks the store to stop whatever that connection is running. Nothing says whether it did."""
    with suppress(OSError, Unreachable):
        async with asyncio.timeout(login.address.timeout):
            dialogue = await _dial(login.host)
            try:
                if not login.tls or await _encrypt(dialogue, login.address, login.host):
                    dialogue.send(frontend.cancel_request(login.key))
                    await dialogue.chunks.get()
            finally:
                dialogue.transport.abort()


async def is_silent(login: Login) -> bool:
    """Whether the server lets a knock go unanswered. Any answer will do, and none opens a session."""
    try:
        async with asyncio.timeout(max(login.address.timeout, _SILENCE)):
            with closing((dialogue := await _dial(login.host)).transport):
                await _encrypt(dialogue, login.address, login.host)
    except (OSError, Unreachable) as error:
        return isinstance(error, TimeoutError)
    return False


async def _log_in_at(address: Address, host: Host, setting: bytes) -> Login:
    tcp = not host.route.startswith("/")
    try:
        return await _attempt(address, host, setting, tcp and address.sslmode not in ("disable", "allow"))
    except _Rejected as first:
        if tcp and address.sslmode in ("allow", "prefer"):
            with suppress(_Rejected):
                return await _attempt(address, host, setting, address.sslmode == "allow")
        raise first


async def _attempt(address: Address, host: Host, setting: bytes, ask_for_tls: bool) -> Login:
    dialogue = await _dial(host)
    try:
        tls = ask_for_tls and await _encrypt(dialogue, address, host)
        if ask_for_tls and not tls and address.sslmode not in ("allow", "prefer"):
            raise Unreachable(f"it does not offer TLS, which sslmode={address.sslmode} needs")
        dialogue.send(frontend.startup(address.startup))
        await _authenticate(dialogue, address)
        kind, key = await dialogue.until(b"KZ")
        if kind == ord("K"):
            await dialogue.until(b"Z")
        dialogue.send(setting)
        await dialogue.until(b"Z")
        if dialogue.transport.is_closing():
            raise Unreachable("it closed the connection")
    except BaseException:
        dialogue.transport.abort()
        raise
    return Login(dialogue.transport, address, host, tls, key)


async def _dial(host: Host) -> _Dialogue:
    loop = asyncio.get_running_loop()
    if host.route.startswith("/"):
        return (await loop.create_unix_connection(_Dialogue, f"{host.route}/.s.PGSQL.{host.port}"))[1]
    transport, dialogue = await loop.create_connection(_Dialogue, host.route, host.port)
    plug = transport.get_extra_info("socket")
    plug.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _TCP_OPTIONS.items():
        if hasattr(socket, name):
            plug.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return dialogue


async def _encrypt(dialogue: _Dialogue, address: Address, host: Host) -> bool:
    context = await asyncio.to_thread(lambda: address.tls)
    dialogue.send(frontend.SSL_REQUEST)
    answer = await dialogue.chunks.get()
    # Bytes that come with the answer were not encrypted, and must not pass for what follows the handshake.
    if answer not in (b"S", b"N") or not dialogue.chunks.empty():
        raise Unreachable("it gave no valid answer to the request for TLS")
    if answer == b"S":
        loop = asyncio.get_running_loop()
        transport = await loop.start_tls(dialogue.transport, dialogue, context, server_hostname=host.name)
        dialogue.transport = cast(asyncio.Transport, transport)
    return answer == b"S"


async def _authenticate(dialogue: _Dialogue, address: Address) -> None:
    kind, data = await dialogue.challenge()
    offered = data.decode(errors="replace").split("\0") if kind == backend.SASL else []
    tls = dialogue.transport.get_extra_info("ssl_object") if address.channel_binding != "disable" else None
    if address.channel_binding == "require" and not (tls and "SCRAM-SHA-256-PLUS" in offered):
        raise Unreachable("it does not offer channel binding, which the URL requires")
    if kind == backend.AUTHENTICATED:
        return
    if kind not in (backend.PASSWORD, backend.MD5, backend.SASL):
        raise Unreachable("it asks for a login other than by password or certificate")
    if not (password := address.password):
        raise Unreachable("it asks for a password, and the URL has none")
    if kind == backend.SASL:
        mechanisms = [name for name in offered if name in ("SCRAM-SHA-256", "SCRAM-SHA-256-PLUS")]
        await _scram(
            dialogue, ScramClient(mechanisms, "louver", password, tls and ("tls-server-end-point", tls))
        )
    else:
        if kind == backend.MD5:
            stored = hashlib.md5((password + address.user).encode()).hexdigest()
            password = "md5" + hashlib.md5(stored.encode() + data).hexdigest()
        dialogue.send(frame(b"p", string(password)))
    if (await dialogue.challenge())[0] != backend.AUTHENTICATED:
        raise Violation("a second login was asked for")


async def _scram(dialogue: _Dialogue, client: ScramClient) -> None:
    async def reply(expected: int) -> str:
        kind, data = await dialogue.challenge()
        if kind != expected:
            raise Unreachable("it did not prove that it knows the password")
        return data.decode()

    dialogue.send(frontend.sasl_start(client.mechanism_name, client.get_client_first().encode()))
    client.set_server_first(await reply(backend.SASL_CONTINUE))
    dialogue.send(frame(b"p", (await asyncio.to_thread(client.get_client_final)).encode()))
    client.set_server_final(await reply(backend.SASL_FINAL))
