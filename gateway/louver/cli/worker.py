"""`louver worker`. It loads nothing of the gateway's: no policy, state or master key."""

import logging
import os
import socket
from importlib.util import find_spec
from pathlib import Path

import click
from aiohttp import web

from louver.cli.addresses import Address, read_address, tls_for
from louver.cli.printing import notice
from louver.worker.children import KEY_VARIABLE
from louver.worker.server import create_app
from louver.worker.storage import Storage

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command("worker")
@click.option("--http", type=read_address, metavar="HOST:PORT", default="127.0.0.1:8500", show_default=True)
@click.option("--state", type=_FOLDER, required=True, help="Where ciphertexts are kept. Made if need be.")
@click.option("--models", type=_FOLDER, help="Models from `louver train`, to serve.  [default: STATE/models]")
@click.option(
    "--processes", type=click.IntRange(1, 256), help="How many jobs run at once.  [default: the CPUs]"
)
@click.option("--tls-cert", type=_FILE, help="A PEM certificate and its chain.")
@click.option("--tls-key", type=_FILE, help="Its PEM key, unless that is in the same file.")
@click.option(
    "--tls-in-front", is_flag=True, help="A proxy ends TLS, so any address may be served without it."
)
def command(
    http: Address,
    state: Path,
    models: Path | None,
    processes: int | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_in_front: bool,
) -> None:
    """Store ciphertexts, compute on them and serve models, for the gateway that has LOUVER_WORKER_KEY."""
    if not (key := os.environ.get(KEY_VARIABLE, "").strip()):
        raise click.UsageError(f"Set {KEY_VARIABLE} to a secret, and give the gateway the same as api_key.")
    tls = tls_for([http], tls_cert, tls_key, tls_in_front)
    if not find_spec("Pyfhel"):
        notice('warning: encrypted jobs will be refused, as they need: pip install ".[he]"')
    Storage(state).close()
    (models := models or state / "models").mkdir(parents=True, exist_ok=True)
    try:
        door = socket.create_server(http, family=socket.AF_INET6 if ":" in http.host else socket.AF_INET)
    except OSError as error:
        raise click.ClickException(f"cannot listen on {http}: {os.strerror(error.errno or 0)}") from None
    url = f"{'https' if tls else 'http'}://{http._replace(port=door.getsockname()[1])}"
    # aiohttp would log the text of a malformed request, key and all.
    logging.getLogger("aiohttp.server").disabled = True
    web.run_app(
        create_app(key, state, models, processes or os.cpu_count() or 1),
        sock=door,
        ssl_context=tls,
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=2,
        print=lambda _: notice(f"Listening: worker on {url}"),
    )
