"""One TLS connection between two parties, and the frames that cross it.

A frame is a length and MessagePack, which is decoded only into the types here: nothing is ever unpickled.
"""

import asyncio
import os
import ssl
from contextlib import suppress
from typing import Annotated, Final, Self

from msgspec import Meta, Struct, msgpack

from louver.errors import STORE_DOWN, TOO_BIG, Fault, Refusal
from louver.joint.credentials import MISCONFIGURED, Credentials
from louver_policies.joint import Party

LARGEST_FRAME: Final = 256 << 20
LONGEST_TEXT: Final = 2000
_MOST_BYTES: Final = 2 << 30
_CLOSING_SECONDS: Final = 0.5

Text = Annotated[str, Meta(max_length=LONGEST_TEXT, pattern=r"^[^\x00]*$")]


class Hello(Struct, tag=True):
    """Proposes a job. `terms` is a digest of what policies must agree on. `asker` is for the record."""

    version: Text
    terms: bytes
    nonce: bytes
    seconds: Annotated[float, Meta(gt=0)]
    asker: Text
    kind: Text
    proposal: bytes


class Message(Struct, tag=True):
    """`party` is whom it is for on its way to the leader, and whom it is from after that."""

    party: str
    body: bytes


class Stop(Struct, tag=True):
    refused: bool
    sqlstate: Annotated[str, Meta(pattern=r"^[0-9A-Z]{5}\Z")]
    message: Text
    hint: Text | None


class Ping(Struct, tag=True):
    """The leader asks whether a party is still there, and the party sends it back."""


class Done(Struct, tag=True):
    """The sender's part is finished and recorded."""


Frame = Hello | Message | Stop | Ping | Done
_FRAMES: Final = msgpack.Decoder(Frame)


class Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self.certificate: bytes = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
        self.address: str = (writer.get_extra_info("peername") or ("",))[0]
        self.received = 0

    @classmethod
    async def to(cls, party: Party, credentials: Credentials, seconds: float) -> Self:
        place = f"party {party.name} at {party.address[0]}:{party.address[1]}"
        unlisted = f"{place} did not show the certificate that the policy lists for it"
        try:
            async with asyncio.timeout(seconds):
                link = cls(*await asyncio.open_connection(*party.address, ssl=credentials.client))
        except ssl.SSLCertVerificationError as error:
            raise Fault(MISCONFIGURED, f"{unlisted} ({error.verify_message})") from None
        except TimeoutError:
            raise Fault(STORE_DOWN, f"{place} did not answer in {seconds:g} s") from None
        except OSError as error:
            known = error.errno and error.errno > 0 and not isinstance(error, ssl.SSLError)
            cause = os.strerror(error.errno or 0) if known else error.strerror or "it hung up"
            raise Fault(STORE_DOWN, f"{place} cannot be reached: {cause}") from None
        if link.certificate != party.certificate:
            await link.close()
            raise Fault(MISCONFIGURED, unlisted)
        return link

    def send(self, frame: Frame) -> None:
        """Does nothing on a broken link, which `receive` will report."""
        data = msgpack.encode(frame)
        if len(data) > LARGEST_FRAME:
            raise Refusal(TOO_BIG, f"a message between parties may have at most {LARGEST_FRAME >> 20} MiB")
        if not self._writer.is_closing():
            self._writer.write(len(data).to_bytes(4) + data)

    async def receive(self, largest: int = LARGEST_FRAME) -> Frame:
        """Raises `EOFError` or `OSError` if the link is lost, and `ValueError` for what is no frame."""
        size = int.from_bytes(await self._reader.readexactly(4))
        self.received += size
        if size > largest or self.received > _MOST_BYTES:
            raise ValueError("too long")
        return _FRAMES.decode(await self._reader.readexactly(size))

    async def close(self) -> None:
        self._writer.close()
        try:
            with suppress(OSError):
                await asyncio.wait_for(self._writer.wait_closed(), _CLOSING_SECONDS)
        finally:
            self._writer.transport.abort()
