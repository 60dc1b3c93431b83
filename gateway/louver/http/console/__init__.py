"""/console: pages for the policy's administrators. They load nothing from elsewhere and run no script.

An administrator sees the policy, budgets, alerts and the audit log. That gives no sight of data.
"""

from importlib.resources import files

from aiohttp import web

from louver.http.console import alerts, audit, budgets, matrix, signing_in, trying
from louver.http.console.pages import HEADERS
from louver.http.console.signing_in import guarded


def routes() -> list[web.RouteDef]:
    return [
        *(web.get(path, guarded(matrix.show)) for path in ("/console", "/console/")),
        web.get("/console/matrix.csv", guarded(matrix.download), allow_head=False),
        web.get("/console/try", guarded(trying.show)),
        web.post("/console/try", guarded(trying.show)),
        web.get("/console/budgets", guarded(budgets.show)),
        web.get("/console/budgets.csv", guarded(budgets.download), allow_head=False),
        web.get("/console/alerts", guarded(alerts.show)),
        web.get("/console/alerts.csv", guarded(alerts.download), allow_head=False),
        web.post("/console/unblock", guarded(alerts.unblock)),
        web.get("/console/audit", guarded(audit.show)),
        web.get("/console/audit.csv", guarded(audit.download), allow_head=False),
        web.post("/console/sign-in", signing_in.sign_in),
        web.post("/console/sign-out", guarded(signing_in.sign_out)),
        web.get("/console/console.css", _style),
    ]


async def _style(request: web.Request) -> web.Response:
    return web.Response(body=_STYLE, content_type="text/css", headers=HEADERS)


_STYLE = (files(__name__) / "console.css").read_bytes()
