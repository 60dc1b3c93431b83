import json
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import validate

from louver.http.openapi import document
from louver.http.server import create_app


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


def test_schemathesis_finds_no_fault(door, tmp_path):
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{door.served.url}/openapi.json"]
    command += "--header", f"Authorization: Bearer {door.key()}", "--seed", "1", "--max-examples", "15"
    # No schema can say which texts are SQL, so a body that fits it may still get 400.
    command += "--checks", "all", "--exclude-checks", "positive_data_acceptance", "--no-color"
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
