"""From a connection's first bytes to a session. Nothing about sources or roles is said before the proof."""

import asyncio
import re
import ssl
from contextlib import suppress
from functools import lru_cache
from typing import Final, NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes

from louver.errors import BAD_LOGIN, BAD_VALUE, UNSUPPORTED, Refusal
from louver.identity import Login
from louver.identity.provider import LONGEST_TOKEN
from louver.pgwire.channel import Channel
from louver.pipeline import Gateway, Session
from louver_connectors.wire import backend, frontend
from louver_connectors.wire.frames import Violation

NOT_ALLOWED: Final = "28000"
# The user name that stands for whomever the token names.
BY_TOKEN: Final = "oidc"

_NAMING: Final = ("sub", "email", "preferred_username")


class Tls(NamedTuple):
    context: ssl.SSLContext
    binding: tuple[str, bytes] | None


@lru_cache(2)
def with_binding(context: ssl.SSLContext) -> Tls:
    """Adds what ties a login to this server's certificate (RFC 5929, section 4.1)."""
    certificate = presented_by(context)
    if (digest := certificate.signature_hash_algorithm) is None:
        return Tls(context, None)
    digest = hashes.SHA256() if digest.name in ("md5", "sha1") else digest
    return Tls(context, ("tls-server-end-point", certificate.fingerprint(digest)))


def presented_by(context: ssl.SSLContext) -> x509.Certificate:
    """A context does not show its certificate, so it is made to present it in a handshake held in memory."""
    asking = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    asking.check_hostname, asking.verify_mode = False, ssl.CERT_NONE
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = asking.wrap_bio(down, up), context.wrap_bio(up, down, server_side=True)
    for side in (client, server) * 4:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return x509.load_der_x509_certificate(client.getpeercert(binary_form=True) or b"")


async def greet(channel: Channel, tls: Tls | None) -> dict[str, str] | frontend.CancelRequest:
    """Settles encryption and the protocol's version; returns the client's parameters."""
    asked: set[frontend.EncryptionRequest] = set()
    while True:
        while (body := channel.frames.startup()) is None:
            await channel.more()
        message = frontend.read_startup(body)
        if not isinstance(message, frontend.EncryptionRequest):
            break
        if message in asked:
            raise Violation("encryption was asked for twice")
        asked.add(message)
        if tls and message.tls:
            await channel.start_tls(tls.context)
        else:
            channel.out.append(b"N")
    if isinstance(message, frontend.CancelRequest):
        return message
    if message.major != 3:
        raise Refusal(UNSUPPORTED, f"unsupported frontend protocol {message.major}.{message.minor}: use 3.0")
    if tls and frontend.EncryptionRequest(tls=True) not in asked:
        raise Refusal(
            NOT_ALLOWED, "this gateway takes only encrypted connections", "Use sslmode=verify-full."
        )
    extensions = [name for name in message.parameters if name.startswith("_pq_.")]
    if message.minor or extensions:
        channel.out.append(backend.negotiate_version(0, extensions))
    return {name: value for name, value in message.parameters.items() if not name.startswith("_pq_.")}


async def log_in(channel: Channel, gateway: Gateway, tls: Tls | None, parameters: dict[str, str]) -> Session:
    peer = channel.transport.get_extra_info("peername")
    address = gateway.guard.doors.address(peer[0] if peer else None)
    if not (user := parameters.pop("user", "")):
        raise Refusal(NOT_ALLOWED, "no user name specified in startup packet")
    if await gateway.latest.identity.needs_token(user):
        login = await _by_token(channel, gateway, user, address)
    else:
        login = await _by_key(channel, gateway, tls, user, address)
    channel.out.append(backend.authentication(backend.AUTHENTICATED))

    gateway = gateway.latest
    if parameters.pop("replication", "off").lower() not in ("off", "false", "no", "0"):
        raise Refusal(UNSUPPORTED, "replication connections are not supported")
    # Clients that are given no database send the user's name for it.
    source = parameters.pop("database", "")
    unnamed = not source or (source == user and source not in gateway.policy.sources)
    chosen = _options(parameters.pop("options", "")) | {k.lower(): v for k, v in parameters.items()}
    role = chosen.pop("role", "none")
    end_user = chosen.pop("louver.user", "")
    session = gateway.session(
        login,
        role=None if role == "none" else role,
        source=None if unnamed else source,
        door="sql",
        end_user=end_user or None,
        address=address,
    )
    for name, value in chosen.items():
        session.settings.set(name, value)
    session.settings.record("role", role)
    session.settings.record("louver.user", end_user)
    return session


async def _by_key(
    channel: Channel, gateway: Gateway, tls: Tls | None, user: str, address: str | None
) -> Login:
    exchange = gateway.latest.identity.scram(user, tls.binding if tls else None)
    channel.out.append(backend.sasl_offer(exchange.mechanisms))
    mechanism, first = frontend.read_sasl_start(await _proof(channel))
    challenge = exchange.first(mechanism.decode(errors="replace"), first.decode(errors="replace"))
    channel.out.append(backend.authentication(backend.SASL_CONTINUE, challenge.encode()))
    proof = (await _proof(channel)).decode(errors="replace")
    try:
        login, signature = await asyncio.to_thread(exchange.final, proof)
    except Refusal as refusal:
        if refusal.sqlstate == BAD_LOGIN:
            gateway.guard.doors.failed(address)
        raise
    gateway.guard.doors.passed(address, user)
    channel.out.append(backend.authentication(backend.SASL_FINAL, signature.encode()))
    return login


async def _by_token(channel: Channel, gateway: Gateway, user: str, address: str | None) -> Login:
    """SCRAM cannot carry a token, as the server has no copy of it, so it is sent as it is."""
    channel.frames.limit = max(channel.frames.limit, 2 * LONGEST_TOKEN)
    channel.out.append(backend.authentication(backend.PASSWORD))
    token = (await _proof(channel)).removesuffix(b"\0").decode(errors="replace").strip()
    if not gateway.latest.identity.is_token(token):
        raise Refusal(BAD_LOGIN, f'password authentication failed for user "{user}"')
    login = await gateway.latest.log_in(token, address)
    if user not in (BY_TOKEN, login.name, *((login.claims or {}).get(claim) for claim in _NAMING)):
        hint = f"Connect as {login.name}, or as {BY_TOKEN}."
        raise Refusal(BAD_LOGIN, f'the token is not that of user "{user}"', hint)
    return login


async def _proof(channel: Channel) -> bytes:
    while (message := channel.frames.next()) is None:
        await channel.more()
    if message[0] != ord("p"):
        raise Violation("expected a password or a SASL response")
    return message[1]


def _options(line: str) -> dict[str, str]:
    """Reads `-c name=value --name=value`, where a backslash protects the next character."""
    words = (re.sub(r"(?s)\\(.)", r"\1", word) for word in re.findall(r"(?s)(?:\\.|[^\s\\])+", line))
    chosen = {}
    for word in words:
        name, equals, value = (next(words, "") if word == "-c" else word[2:]).partition("=")
        if word[:2] not in ("-c", "--") or not equals:
            raise Refusal(BAD_VALUE, "invalid options", "Write each as -c name=value.")
        chosen[name.replace("-", "_").lower()] = value
    return chosen
