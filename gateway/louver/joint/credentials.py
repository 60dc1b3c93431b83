"""How a party proves who it is. It is known by the very certificate that the policy lists for it.

No authority and no host name is trusted, so what an authority has certified for someone else is of no use.
"""

import os
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, Final

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from louver.errors import Fault
from louver.files.saving import create
from louver_policies.joint import Joint

MISCONFIGURED: Final = "F0000"


class Credentials:
    """TLS 1.3 contexts that admit the listed certificates alone, and this party's signature."""

    def __init__(self, file: Path, own: bytes, listed: tuple[bytes, ...]) -> None:
        try:
            if os.name == "posix" and file.stat().st_mode & 0o007:
                raise Fault(
                    MISCONFIGURED, f"other accounts can open the key {file}", f"Run: chmod 600 {file}"
                )
            self._key: Any = serialization.load_pem_private_key(file.read_bytes(), None)
        except OSError as error:
            raise Fault(MISCONFIGURED, f"cannot read this party's key {file}: {error.strerror}") from None
        except (ValueError, TypeError):
            raise Fault(MISCONFIGURED, f"{file} is not a PEM private key without a passphrase") from None
        certificate = x509.load_der_x509_certificate(own)
        if certificate.public_key() != self._key.public_key():
            raise Fault(MISCONFIGURED, f"{file} is not the key of the certificate listed for this party")
        if (ended := certificate.not_valid_after_utc) < datetime.now(UTC):
            raise Fault(MISCONFIGURED, f"this party's certificate expired on {ended.date()}")
        self.client, self.server = (
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        )
        self.server.num_tickets = 0
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "own.pem").write_text(ssl.DER_cert_to_PEM_cert(own))
            for context in self.client, self.server:
                context.minimum_version = ssl.TLSVersion.TLSv1_3
                context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
                context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
                context.load_verify_locations(cadata=b"".join(listed))
                context.load_cert_chain(Path(folder, "own.pem"), file)

    def sign(self, message: bytes) -> bytes:
        return bytes(self._key.sign(message, *_scheme(self._key.public_key())))


_remembered = lru_cache(64)(Credentials)


def credentials_of(joint: Joint) -> Credentials:
    """This party's credentials. The first call reads the key's file, and so blocks."""
    listed = tuple(party.certificate for party in joint.parties.values())
    return _remembered(joint.file, joint.parties[joint.party].certificate, listed)


def verify(name: str, certificate: bytes, message: bytes, signature: bytes) -> None:
    key: Any = x509.load_der_x509_certificate(certificate).public_key()
    try:
        key.verify(signature, message, *_scheme(key))
    except InvalidSignature:
        raise Fault(MISCONFIGURED, f"the key offered for party {name} is not signed by that party") from None


def make_certificate(name: str, days: int) -> tuple[bytes, bytes]:
    """A new private key and its self-signed certificate, in PEM."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    serial = x509.random_serial_number()
    # OpenSSL finds a trusted certificate by its subject, so no two may share one.
    subject = x509.Name(
        [
            x509.NameAttribute(x509.NameOID.COMMON_NAME, name),
            x509.NameAttribute(x509.NameOID.SERIAL_NUMBER, f"{serial:x}"),
        ]
    )
    certificate = x509.CertificateBuilder(
        subject, subject, key.public_key(), serial, now - timedelta(days=1), now + timedelta(days=days)
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret, certificate.public_bytes(pem)


def write_certificate(folder: Path, name: str, days: int) -> None:
    """Writes a new NAME.key, which only this account can read, and its NAME.pem."""
    key, certificate = make_certificate(name, days)
    create(folder / f"{name}.key", key, 0o600)
    create(folder / f"{name}.pem", certificate, 0o644)


def _scheme(key: object) -> tuple[object, ...]:
    """What signing takes besides the message. Edwards curves take nothing."""
    if isinstance(key, rsa.RSAPublicKey):
        return padding.PSS(padding.MGF1(hashes.SHA256()), padding.PSS.DIGEST_LENGTH), hashes.SHA256()
    return (ec.ECDSA(hashes.SHA256()),) if isinstance(key, ec.EllipticCurvePublicKey) else ()
