"""The baseline of the console and of `/metrics`: handlers that read the same records and show one table."""

import csv
import io
import itertools
import json
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Final
from urllib.parse import parse_qs

import jinja2
import prometheus_client
from aiohttp import web

from benchmarks.interfaces.bare import Bare

Rows = Iterable[Sequence[Any]]

_TABLE: Final = jinja2.Template(
    '<table>{% for row in rows %}<tr>{% for cell in row %}<td class="value">{{ cell }}</td>{% endfor %}</tr>'
    "{% endfor %}</table>",
    autoescape=True,
)
_SPENT: Final = "SELECT user_name, count(*), sum(rho) FROM charges GROUP BY 1 ORDER BY 3 DESC LIMIT 25"
_ALERTS: Final = "SELECT datetime(raised, 'unixepoch'), * FROM alerts ORDER BY raised DESC"


def routes(store: Bare, folder: Path) -> list[web.RouteDef]:
    policy = cache(lambda: json.loads((folder / "louver.yaml").read_text()))
    state = cache(lambda: sqlite3.connect(next(folder.glob(".louver/*.db"))))

    def matrix(most_roles: int | None = None) -> Rows:
        roles, tags = [*policy()["roles"].values()][:most_roles], policy()["tags"]
        for name, table in policy()["sources"]["big"]["tables"].items():
            for column, tag in table["columns"].items():
                usual = tags.get(tag, {}).get("default", "clear")
                yield name, column, tag, *(role["sees"].get(tag, usual) for role in roles)

    def audit() -> Rows:
        for file in sorted(folder.glob(".louver/audit/*"), reverse=True):
            for record in map(json.loads, reversed(file.read_bytes().splitlines())):
                if record.get("event", {}).get("user") == "clerk":
                    yield record["at"], *record["event"].values()

    def page(rows: Rows) -> web.Response:
        return web.Response(text=_TABLE.render(rows=rows), content_type="text/html")

    def download(rows: Rows) -> web.Response:
        csv.writer(out := io.StringIO()).writerows(rows)
        return web.Response(text=out.getvalue(), content_type="text/csv")

    answers: dict[str, Callable[[], web.Response]] = {
        "/console": lambda: page(itertools.islice(matrix(8), 100)),
        "/console/matrix.csv": lambda: download(matrix()),
        "/console/budgets": lambda: page(state().execute(_SPENT)),
        "/console/budgets.csv": lambda: download(state().execute("SELECT * FROM charges")),
        "/console/alerts": lambda: page(state().execute(f"{_ALERTS} LIMIT 50")),
        "/console/alerts.csv": lambda: download(state().execute(_ALERTS)),
        "/console/audit": lambda: page(itertools.islice(audit(), 50)),
        "/console/audit.csv": lambda: download(audit()),
        "/metrics": lambda: web.Response(body=prometheus_client.generate_latest()),
    }

    async def show(request: web.Request) -> web.Response:
        return answers[request.path]()

    async def tried(request: web.Request) -> web.Response:
        [sql] = parse_qs(await request.text())["sql"]
        return page(store.fetch(sql)[1])

    return [web.post("/console/try", tried), *(web.get(path, show) for path in answers)]
