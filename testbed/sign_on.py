"""An OpenID Connect provider, oidc-provider-mock, from which tokens are got as a browser would get them."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from unittest.mock import patch
from urllib.parse import quote

import httpx2 as httpx

AUDIENCE = "louver"


class SignOn:
    def __init__(self, port: int) -> None:
        self.port, self.issuer = port, f"http://localhost:{port}"

    def token(self, subject: str, audience: str = AUDIENCE, **claims: Any) -> str:
        """The ID token of a sign-in by the authorization code flow."""
        back = {"redirect_uri": "http://localhost/back"}
        with httpx.Client(base_url=self.issuer, trust_env=False, timeout=60, verify=False) as http:
            http.put(f"/users/{quote(subject)}", json=claims).raise_for_status()
            asked = {"client_id": audience, "response_type": "code", "scope": "openid email profile", **back}
            sent = http.post("/oauth2/authorize", params=asked, data={"sub": subject})
            form = {
                "grant_type": "authorization_code",
                "code": httpx.URL(sent.headers["Location"]).params["code"],
            }
            return str(
                http.post("/oauth2/token", data=form | back, auth=(audience, "any")).json()["id_token"]
            )


@contextmanager
def sign_on(port: int = 0, token_seconds: float = 3600) -> Iterator[SignOn]:
    """Each has a new signing key, so one that follows another on its port has rotated its keys."""
    with warnings.catch_warnings(record=True), patch.dict(os.environ, AUTHLIB_INSECURE_TRANSPORT="1"):
        from oidc_provider_mock import run_server_in_thread

        with run_server_in_thread(port, access_token_max_age=timedelta(seconds=token_seconds)) as server:
            yield SignOn(server.server_port)
