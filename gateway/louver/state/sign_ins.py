"""Who is signed in to the console, so that every process knows. The state never holds a cookie itself."""

import hmac
import secrets
import time

from louver.state.database import Database
from louver.state.keys import Keys, Seal


class SignIns:
    def __init__(self, database: Database, keys: Keys) -> None:
        self._database = database
        self._keys = keys

    def begin(self, login: bytes, seconds: float) -> str:
        """The cookie that stands for `login` for that long."""
        cookie, now = secrets.token_urlsafe(32), int(time.time())
        digest = self._digest("cookie", cookie)
        sealed = self._seal().close(login, digest)
        with self._database.writing():
            self._database.run("DELETE FROM console_sessions WHERE expires <= ?", (now,))
            self._database.run(
                "INSERT INTO console_sessions VALUES (?, ?, ?)", (digest, sealed, now + int(seconds))
            )
        return cookie

    def login(self, cookie: str) -> bytes | None:
        digest = self._digest("cookie", cookie)
        rows = self._database.run(
            "SELECT sealed FROM console_sessions WHERE digest = ? AND expires > ?", (digest, int(time.time()))
        )
        return self._seal().open(bytes(rows[0][0]), digest) if rows else None

    def end(self, cookie: str) -> None:
        self._database.run("DELETE FROM console_sessions WHERE digest = ?", (self._digest("cookie", cookie),))

    def form_token(self, cookie: str) -> str:
        """What a form must repeat, to show that it was served to the holder of this cookie."""
        return self._digest("form", cookie).hex()

    def _seal(self) -> Seal:
        return Seal(self._digest("seal", ""))

    def _digest(self, purpose: str, text: str) -> bytes:
        message = f"{purpose} {text}".encode(errors="surrogatepass")
        return hmac.digest(self._keys.data_key("console"), message, "sha256")
