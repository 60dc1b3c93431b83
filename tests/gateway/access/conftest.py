"""One running gateway, whose policy each test rewrites."""

import json
import signal
import time
from contextlib import ExitStack

import httpx2 as httpx
import psycopg
import pytest

from louver.state import State
from louver_policies.loading import load_policy
from testbed.gateway import Served, write_policy

SHOP = """
create table people as select n::int as id, 'Name ' || n as name, 'City ' || n as city,
    case when n % 2 = 0 then 'DE' else 'FR' end as country from generate_series(1, 1000) as g(n);
create table goods as select n::int as id from generate_series(1, 1000) as g(n);
create view many as select a * 10000 + b as n from generate_series(1, 5000) a, generate_series(1, 10000) b;
"""
POLICY = """\
version: 1
include: [more/*.yaml]
sources:
  shop:
    url: env:SHOP
    tables:
      people: {person: id, columns: {id: public, name: name, city: city, country: public}}
      goods: {person: none, columns: {id: public}}
      many: {person: none, columns: {n: public}}
tags: {name: {default: redact}, city: {default: redact}}
limits: {requests: none, rows: none, bytes: none, new_rows: none}
budgets:
  research: {epsilon: 3, delta: 1e-6, queries: 10, all_users_epsilon: 10, replay: never}
users:
  ana: {roles: [support, auditor], attributes: {country: DE}, api_key: key-of-ana}
  ben: {roles: [support, researcher], attributes: {country: FR}, api_key: key-of-ben}
  cy: {roles: [auditor], api_key: key-of-cy}
  app: {acts_for: [support, researcher], api_key: key-of-app}
  root: {roles: [support, researcher], attributes: {country: FR}, administrator: true, api_key: key-of-root}
roles:
  auditor: {reads: [shop.*], sees: {name: clear, city: clear}, guard: observe}
  researcher: {statistics: {of: [shop.people], budget: research}}
  support:
    reads: [shop.*]
    guard: observe
    sees: {name: redact, city: redact}
    rows: {shop.people: "country = :country"}
"""


class Live:
    policy = POLICY

    def __init__(self, served, http, stack):
        self.served, self.http, self.stack = served, http, stack
        self.path = served.policy

    def events(self):
        lines = (json.loads(line) for line in self.served.log().split("\n")[:-1] if line.startswith("{"))
        return [line for line in lines if line["event"].startswith("policy")]

    def outcome(self, change, wanted="policy reloaded", version=None):
        """Makes the change, and gives the line of the log that says `wanted` of it."""
        seen, deadline = len(self.events()), time.monotonic() + 60
        change()
        while not (
            found := [
                line
                for line in self.events()[seen:]
                if line["event"] == wanted and version in (None, line.get("version"))
            ]
        ):
            assert time.monotonic() < deadline, self.events()[seen:]
            time.sleep(0.02)
        return found[0]

    def replace(self, text, path=None):
        """As an editor that saves by rename."""
        draft = self.path.with_name("draft")
        draft.write_text(text)
        draft.replace(path or self.path)

    def hang_up(self):
        self.served.process.send_signal(signal.SIGHUP)

    def use(self, text, wanted="policy reloaded"):
        """A tag of its own makes each version new, so that no late line about another is taken for its."""
        text = text.replace("tags: {", f"tags: {{t{time.monotonic_ns()}: {{default: redact}}, ")
        version = None
        if wanted == "policy reloaded":
            self.path.with_name("draft").write_text(text)
            version = load_policy(self.path.with_name("draft"), secrets=False).version
        return self.outcome(lambda: (self.replace(text), self.hang_up()), wanted, version)

    def edit(self, old, new):
        assert old in POLICY
        return self.use(POLICY.replace(old, new))

    def connect(self, user, password=None, **options):
        connection = psycopg.connect(
            host="127.0.0.1", port=self.served.port, dbname="shop", user=user,
            password=password or f"key-of-{user}", autocommit=True, **options,
        )  # fmt: skip
        self.stack.callback(connection.close)
        return connection

    def post(self, sql, secret="key-of-ana", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.http.post(
            "/v1/sql", json={"sql": sql}, headers={"Authorization": f"Bearer {secret}"} | headers
        )

    def rows(self, sql, secret="key-of-ana", **headers):
        response = self.post(sql, secret, **headers)
        assert response.status_code == 200, response.text
        return response.json()["rows"]

    def state(self):
        return self.stack.enter_context(State.open(self.served.state))

    def records(self):
        return [record.event for record in self.state().history.records()]


@pytest.fixture(scope="package")
def running(postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    (folder / "more").mkdir()
    (folder / "more" / "none.yaml").write_text("tags: {}\n")
    with (
        Served(write_policy(folder, POLICY), env={"SHOP": postgres.database(SHOP)}) as served,
        httpx.Client(base_url=served.url, trust_env=False, timeout=60) as http,
    ):
        yield served, http


@pytest.fixture
def live(running):
    with ExitStack() as stack:
        live = Live(*running, stack)
        yield live
    for extra in {*live.path.with_name("more").iterdir()} - {live.path.with_name("more") / "none.yaml"}:
        extra.unlink()
    live.use(POLICY)
