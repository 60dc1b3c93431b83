"""Each file under deploy/ goes through its own validator. No container engine, cluster or Grafana runs."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import kubernetes_validate
import psycopg
import pytest
import yaml

from louver.cli import serve
from testbed import Unavailable
from testbed.gateway import Served, louver
from testbed.postgres import Postgres, program
from testbed.servers import conda_package

DEPLOY = Path(__file__).parents[2] / "deploy"
SECRETS = dict.fromkeys(
    ("POSTGRES_PASSWORD", "LOUVER_PASSWORD", "LOUVER_MASTER_KEY", "GRAFANA_PASSWORD"), "0123456789abcdef0123"
)


def run(*command, env={}, **options):  # noqa: B006
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | env, **options)


def output(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def debians(name, package):
    if not shutil.which(name):
        raise Unavailable(f"{name} was not found; run `apt-get install {package}`")
    return name


def promtool():
    return debians("promtool", "prometheus")


def helm():
    return conda_package("kubernetes-helm", "4.2.0") / "bin" / "helm"


def compose(env):
    [docker_compose] = conda_package("docker-compose", "5.5.1").glob("bin/docker-compose")
    return run(
        docker_compose, "--file", DEPLOY / "compose" / "compose.yaml", "config", "--format", "json", env=env
    )


def serve_takes(arguments):
    context = serve.command.make_context(
        "serve", [a for a in arguments[1:] if "louver-tls" not in a and a not in ("--tls-cert", "--tls-key")]
    )
    return arguments[0] == "serve" and context.params["sql"].port == 6543


def expressions():
    [group] = yaml.safe_load((DEPLOY / "prometheus" / "alerts.yml").read_text())["groups"]
    panels = json.loads((DEPLOY / "grafana" / "louver.json").read_text())["panels"]
    targets = [target for panel in panels for target in panel["targets"]]
    return [each["expr"].replace("$__rate_interval", "5m") for each in group["rules"] + targets]


def test_the_dockerfile_lints_and_does_not_run_as_root():
    output(Path(sys.executable).with_name("hadolint"), DEPLOY / "Dockerfile")
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
    assert re.findall(r"^USER (.*)", text, re.MULTILINE) == ["10001:10001"]
    assert serve_takes(json.loads(re.search(r"^CMD (.*)", text, re.MULTILINE)[1]))


def test_the_unit_verifies(tmp_path):
    unit = (DEPLOY / "systemd" / "louver.service").read_text()
    (tmp_path / "louver.service").write_text(
        unit.replace("/opt/louver/bin", str(Path(sys.executable).parent))
    )
    done = run(debians("systemd-analyze", "systemd"), "verify", tmp_path / "louver.service")
    assert (done.returncode, "louver.service" in done.stderr) == (0, False), done.stderr


@pytest.mark.parametrize("choice", ["tlsSecret=tls", "tlsInFront=true,createState=true,workers=2"])
def test_the_chart_gives_valid_objects(choice):
    policy = DEPLOY / "compose" / "policy" / "louver.yaml"
    values = "--set", f"image=louver,secret=keys,{choice}", "--set-file", f"policy={policy}"
    output(helm(), "lint", "--strict", DEPLOY / "helm" / "louver", *values)
    made = output(helm(), "template", "gateway", DEPLOY / "helm" / "louver", *values)
    objects = {each["kind"]: each for each in yaml.safe_load_all(made) if each}
    for each in objects.values():
        kubernetes_validate.validate(each, "1.34", strict=True)
    assert ("Job" in objects) == ("createState" in choice)
    assert objects["ConfigMap"]["data"]["louver.yaml"] == policy.read_text()
    assert serve_takes(objects["StatefulSet"]["spec"]["template"]["spec"]["containers"][0]["args"])


def test_the_chart_and_compose_have_no_unsafe_default():
    done = run(helm(), "template", DEPLOY / "helm" / "louver", "--set", "image=a,secret=b,policy=c")
    assert "tlsSecret must name a Secret" in done.stderr
    assert "set it in .env" in compose(SECRETS | {"LOUVER_MASTER_KEY": ""}).stderr


def test_the_alerts_fire_and_the_dashboard_parses(tmp_path):
    output(promtool(), "check", "config", DEPLOY / "prometheus" / "prometheus.yml")
    output(promtool(), "test", "rules", Path(__file__).with_name("alerts_test.yml"))
    rules = [{"record": f"panel:{n}", "expr": expression} for n, expression in enumerate(expressions())]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    output(promtool(), "check", "rules", tmp_path / "rules.yml")


def test_what_compose_would_start_works_and_has_every_metric_that_is_named(tmp_path):
    services = json.loads(compose(SECRETS).stdout)["services"]
    mounts = [volume for service in services.values() for volume in service["volumes"]]
    assert all(Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind")
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {
        "127.0.0.1"
    }
    assert serve_takes(services["louver"]["command"])
    policy = Path(shutil.copy(DEPLOY / "compose" / "policy" / "louver.yaml", tmp_path))
    with Postgres() as server:
        output(
            program("psql"),
            server.url(),
            "-v",
            "ON_ERROR_STOP=1",
            "-f",
            DEPLOY / "compose" / "databases.sql",
            env=SECRETS,
        )
        env = {
            name: value.replace("@postgres:5432", f"@127.0.0.1:{server.port}")
            for name, value in services["louver"]["environment"].items()
        }
        with Served(policy, env=env) as gateway:
            key = louver("api-keys", "create", "ana", "--policy", policy, env=env).stdout.strip()
            with psycopg.connect(gateway.dsn("ana", key, "shop")) as connection:
                assert connection.execute("SELECT DISTINCT name, country FROM customers").fetchall() == [
                    ("XXXX", "DE")
                ]
            assert urlopen(f"{gateway.url}/readyz?only=state").status == 200
            metrics = urlopen(f"{gateway.url}/metrics").read().decode()
    output(promtool(), "check", "metrics", input=metrics)
    named = {
        name.removesuffix("_bucket")
        for each in expressions()
        for name in re.findall(r"\b(?:louver|process)_\w+", each)
    }
    assert len(named) >= 10
    assert named <= set(re.findall(r"^# TYPE (\w+)", metrics, re.MULTILINE))
    assert '"ana"' not in metrics
