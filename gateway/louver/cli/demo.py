"""`louver demo`. Every answer in the tour comes through the real pipeline, and nothing outlasts it."""

import asyncio
import json
import shlex
import socket
import sys
import tempfile
from contextlib import redirect_stderr
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import click

from louver.cli.addresses import HTTP_ADDRESS, SQL_ADDRESS, Address
from louver.cli.demo_model import stand_in
from louver.cli.demo_shop import CUSTOMERS, write_shop
from louver.cli.opening import open_gateway, run
from louver.cli.options import Question
from louver.cli.printing import report
from louver.cli.query import print_answer
from louver.cli.serve import listening, until_stopped
from louver.errors import FORBIDDEN, Refusal
from louver.inference.language.routes import ROUTES
from louver.pipeline import Gateway
from louver.pipeline.models.language_calls import ModelCall
from louver.state import State
from louver_policies.loading import load_policy

_REVENUE = """\
SELECT city, count(*) AS orders, round(sum(total)) AS revenue
FROM customers JOIN orders ON customer_id = customers.id
GROUP BY city ORDER BY revenue DESC LIMIT 3"""
_PEOPLE = "SELECT name, email, card, born FROM customers ORDER BY id LIMIT 3"
_BY_COUNTRY = "SELECT country, count(*) FROM customers GROUP BY country"
_PROMPT = "Refund Omar Haddad (omar@example.org) on card 4111 1111 1111 1111"

_USERS = {
    "ana": "ana, in support, sees masked values, and only customers in Germany",
    "ben": "ben, an analyst, sees tokens, which still join and group",
    "cleo": "cleo, a researcher, gets only noisy statistics, paid for from a budget",
}


class _Tours(click.Group):
    """Each other tour is the `command` of a module of its own, which loads only when it is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return ["encrypted", "joint"]

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return import_module(f"louver.cli.demo_{name}").command if name in self.list_commands(ctx) else None


@click.group("demo", cls=_Tours, invoke_without_command=True, subcommand_metavar="[TOUR]")
@click.option("--serve/--no-serve", default=True, help="Keep serving after the tour.  [default: serve]")
def command(serve: bool) -> None:
    """Generate a small shop, ask it the same questions in three roles, then keep serving it."""
    if click.get_current_context().invoked_subcommand is None:
        with tempfile.TemporaryDirectory(prefix="louver-demo-") as folder:
            run(until_stopped(_demo(Path(folder), serve)))


async def _demo(folder: Path, serve: bool) -> None:
    write_shop(folder / "shop")
    heard: list[str] = []
    async with stand_in(heard) as model:
        policy, template = folder / "louver.yaml", Path(__file__).with_name("demo.yaml")
        policy.write_text(template.read_text("utf-8").replace("MODEL_URL", model), "utf-8")
        click.echo(f"A made-up shop of {CUSTOMERS:,} customers in CSV files, under the policy {policy}")
        async with open_gateway(load_policy(policy), State.create(folder / ".louver")) as gateway:
            # Here the notices and the refusal are part of the result.
            with redirect_stderr(sys.stdout):
                await _ask_all(gateway, "Which cities buy most?", _REVENUE)
                await _ask_all(gateway, "And who are the customers?", _PEOPLE)
            await _call_model(gateway, heard)
            if serve:
                async with listening(gateway, _free(SQL_ADDRESS), _free(HTTP_ADDRESS)) as addresses:
                    _print_lines_to_paste(gateway, policy, *addresses)
                    await asyncio.Event().wait()


async def _call_model(gateway: Gateway, heard: list[str]) -> None:
    click.secho("\nAn app calls a model (a stand-in, which repeats what it is told)", bold=True)
    body = json.dumps({"model": "assistant", "messages": [{"role": "user", "content": _PROMPT}]})
    chat = next(route for route in ROUTES if route.path == "chat/completions")
    with ModelCall(gateway, gateway.identity.caller("app"), chat, None) as call:
        await call.admit()
        reply = json.loads(await call.send(body.encode(), "") or "")["choices"][0]["message"]["content"]
    for who, text in ("The app sends", _PROMPT), ("The model gets", heard[0]), ("The app gets", reply):
        click.echo(click.style(f"{who}:".ljust(16), fg="green") + text)


async def _ask_all(gateway: Gateway, title: str, sql: str) -> None:
    click.secho(f"\n{title}", bold=True)
    click.secho(sql, fg="cyan")
    for user, sight in _USERS.items():
        click.secho(f"\n{sight}:", fg="green")
        try:
            await print_answer(gateway.session(user, door="cli", address=None), Question(sql))
        except Refusal as refusal:
            if refusal.sqlstate != FORBIDDEN:
                raise
            report(refusal)


def _free(address: Address) -> Address:
    """The usual address, or any port if that one is taken."""
    try:
        socket.create_server(address).close()
    except OSError:
        return address._replace(port=0)
    return address


def _print_lines_to_paste(gateway: Gateway, policy: Path, sql: Address, http: Address) -> None:
    keys = {user: gateway.state.api_keys.issue(user)[1] for user in (*_USERS, "app")}
    python = shlex.quote(sys.executable)
    client = f"Client('http://{http}', api_key='{keys['cleo']}')"
    openai = f"OpenAI(base_url='http://{http}/v1', api_key='{keys['app']}')"
    chat = f"chat.completions.create(model='assistant', messages=[dict(role='user', content='{_PROMPT}')])"
    click.secho(f"\nServing SQL on {sql} and HTTP on {http}. Paste these into another terminal:\n", bold=True)
    for line in (
        f'psql postgresql://ana:{keys["ana"]}@{sql}/shop -c "{_PEOPLE}"',
        f"curl -s http://{http}/v1/sql -H 'Authorization: Bearer {keys['ben']}' "
        f"""-H 'Content-Type: application/json' -d '{{"sql": "{_PEOPLE}"}}'""",
        f"""{python} -c "from louver import Client; print({client}.sql('{_BY_COUNTRY}'))\"""",
        f'{python} -c "from openai import OpenAI; print({openai}.{chat}.choices[0].message.content)"',
        f"{python} -m louver budget --policy {shlex.quote(str(policy))}",
    ):
        click.echo(f"  {line}\n")
    if not find_spec("openai"):
        click.echo(f"The OpenAI line first needs: {python} -m pip install openai")
    click.echo("Ctrl-C stops the demo and removes its files.")
