import http.client
import json
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest

from testbed.gateway import Served, write_policy

SHOP = """
CREATE TABLE people AS SELECT g AS id, 'Name ' || g AS name, 'p' || g || '@example.org' AS email,
    CASE WHEN g % 2 = 0 THEN 'DE' ELSE 'FR' END AS country, 'secret' AS ssn FROM generate_series(1, 2000) g;
ALTER TABLE people ADD PRIMARY KEY (id);
"""
POLICY = """
version: 1
sources:
  shop:
    url: {shop}
    tables:
      people:
        person: id
        columns: {{id: public, name: name, email: email, country: {{tag: public, values: [DE, FR]}}}}
tags: {{name: {{default: redact}}, email: {{default: token}}}}
roles:
  support: {{reads: [shop.*], rows: {{shop.people: "country = 'DE'"}}, reveals: [email], looks_up: [email]}}
  auditor: {{reads: [shop.*], sees: {{name: clear}}, limits: {{timeout: 1s}}}}
  researcher: {{statistics: {{of: [shop.*], budget: research}}}}
  hasty: {{reads: [shop.*], limits: {{requests: 2/hour}}}}
budgets:
  research: {{epsilon: 3, delta: 1e-6, queries: 10}}
users:
""" + "".join(
    f"  {user}: {{{{roles: [{roles}], api_key: {user}-0123456789abcdefghijklmnop}}}}\n"
    for user, roles in {
        "ana": "support, auditor",
        "rex": "researcher",
        "ria": "researcher",
        "hal": "hasty",
    }.items()
)


class Door:
    def __init__(self, served, shop, stack):
        self.served, self.shop, self._stack = served, shop, stack

    def key(self, user="ana"):
        return f"{user}-0123456789abcdefghijklmnop"

    def start(self, body=None, path="/v1/sql", user="ana", **headers):
        connection = self._stack.enter_context(
            closing(http.client.HTTPConnection(urlsplit(self.served.url).netloc, timeout=60))
        )
        headers = ({"Authorization": f"Bearer {self.key(user)}"} if user else {}) | headers
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, body, headers)
        return connection

    def send(self, *arguments, **options):
        return self.start(*arguments, **options).getresponse()

    def sql(self, sql, user="ana", **fields):
        return json.load(self.send({"sql": sql, **fields}, user=user))


@pytest.fixture(scope="package")
def door(postgres, tmp_path_factory):
    shop = postgres.database(SHOP)
    policy = write_policy(tmp_path_factory.mktemp("http"), POLICY.format(shop=shop))
    with Served(policy) as served, ExitStack() as stack:
        yield Door(served, shop, stack)
        assert "Traceback" not in served.log()
        assert "abcdefghijklmnop" not in served.log()
