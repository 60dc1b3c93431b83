import json
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import validate

from louver.http.openapi import document
from louver.http.server import create_app
from testbed.gateway import environment


def test_every_route_is_described_and_every_description_is_a_route():
    routes = {
        (route.method.lower(), route.resource.canonical.rstrip("/"))
        for route in create_app(None).router.routes()
        if route.method in ("GET", "POST")
        and not route.resource.canonical.startswith(("/console", "/openapi"))
    }
    assert routes == {(method, path) for path, methods in document()["paths"].items() for method in methods}


@pytest.mark.parametrize(
    ("user", "sql"), [("ana", "select id, email from people limit 2"), ("rex", "select count(*) from people")]
)
def test_answers_have_the_described_shape(door, user, sql):
    schema = {"$ref": "#/components/schemas/Rows", "components": document()["components"]}
    answer = json.load(door.send({"sql": sql}, user=user))
    assert set(answer) <= set(schema["components"]["schemas"]["Rows"]["properties"])
    validate(answer, schema)


# No schema can say which texts are SQL or name a source, so these routes may answer 400 to a body that fits.
SETTINGS = """
[parameters]
Louver-Role = "support"
Louver-User = "ana"

[[operations]]
include-path = ["/v1/sql", "/v1/tokens/reveal", "/v1/tokens/look-up"]
checks.positive_data_acceptance.expected-statuses = ["200", "400", "403", "429"]
"""
MISSHAPEN = "the body is not as this route expects"
# But they may not refuse it for its shape, unless it has 1.0 for an integer, which JSON Schema cannot forbid.
HOOKS = f"""
import schemathesis

@schemathesis.check
def what_fits_the_schema_has_the_right_shape(ctx, response, case):
    if case.meta and case.meta.generation.mode.is_positive:
        assert {MISSHAPEN!r} not in response.text or "`int | null`, got `float`" in response.text
"""


def test_schemathesis_finds_no_fault_with_all_of_its_checks(door, tmp_path):
    assert MISSHAPEN in door.sql(7)["detail"]
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    (tmp_path / "hooks.py").write_text(HOOKS)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{door.served.url}/openapi.json"]
    command += "--header", f"Authorization: Bearer {door.key()}", "--seed", "1", "--max-examples", "15"
    command += "--checks", "all", "--no-color"
    env = environment({"SCHEMATHESIS_HOOKS": "hooks"})
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=env, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
