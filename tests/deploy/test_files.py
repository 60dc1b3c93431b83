"""Each file in deploy/ goes through its own validator, and Prometheus runs. Docker, Kubernetes and Grafana do not."""

import json
import os
import re
import shutil
import ssl
import subprocess
import sys
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

import kubernetes_validate
import psycopg
import pytest
import trustme
import yaml

from louver.cli import serve
from testbed import Unavailable
from testbed.faults import SHOP, key_of, shop_policy, until
from testbed.gateway import Served, louver
from testbed.manual import merged
from testbed.postgres import Postgres, free_port, program
from testbed.servers import child, conda_package
from testbed.upstream import Upstream

DEPLOY = Path(__file__).parents[2] / "deploy"
SECRETS = dict.fromkeys(
    ("POSTGRES_PASSWORD", "LOUVER_PASSWORD", "LOUVER_MASTER_KEY", "GRAFANA_PASSWORD"), "0123456789abcdef0123"
)
DECOY = 77
WATCHED = f"""
sources: {{shop: {{tables: {{people: {{decoys: {{id: [{DECOY}]}}}}}}}}}}
detection: {{ner: none}}
roles: {{thief: {{reads: [shop.people], limits: {{requests: 1/hour}}}}}}
"""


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


def read(file):
    return yaml.safe_load(file.read_text())


def panels():
    targets = [
        target for panel in read(DEPLOY / "grafana" / "louver.json")["panels"] for target in panel["targets"]
    ]
    return [target["expr"].replace("$__rate_interval", "5m") for target in targets]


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


def test_the_alerts_fire_in_their_time():
    output(promtool(), "check", "config", DEPLOY / "prometheus" / "prometheus.yml")
    output(promtool(), "test", "rules", Path(__file__).with_name("alerts_test.yml"))


def test_what_compose_would_start_works(tmp_path):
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
    assert "louver_queries_total" in metrics and '"ana"' not in metrics


def test_grafana_and_prometheus_are_told_where_compose_puts_things():
    services = json.loads(compose(SECRETS).stdout)["services"]
    mounted = {volume["target"]: Path(volume["source"]) for volume in services["grafana"]["volumes"]}
    [provider] = read(mounted["/etc/grafana/provisioning/dashboards/louver.yaml"])["providers"]
    assert mounted[provider["options"]["path"]] == DEPLOY / "grafana"
    [source] = read(mounted["/etc/grafana/provisioning/datasources/prometheus.yaml"])["datasources"]
    [job] = read(DEPLOY / "prometheus" / "prometheus.yml")["scrape_configs"]
    doors = {f"{name}:{port['target']}" for name, each in services.items() for port in each.get("ports", ())}
    assert {source["url"].removeprefix("http://"), *job["static_configs"][0]["targets"]} <= doors


def test_in_prometheus_every_panel_has_data_and_every_alert_is_raised_by_its_fault(postgres, tmp_path):
    authority, pair, port = trustme.CA(), tmp_path / "pair.pem", free_port()
    authority.cert_pem.write_to_path(trusted := tmp_path / "authority.pem")
    ending = authority.issue_cert("127.0.0.1", not_after=datetime.now(UTC) + timedelta(1))
    ending.private_key_and_cert_chain_pem.write_to_path(pair)
    shop = postgres.database(SHOP, name="watched")

    def found(expression):
        with (
            suppress(OSError),
            urlopen(f"http://127.0.0.1:{port}/api/v1/query?query={quote(expression)}") as reply,
        ):
            return [each for each in json.load(reply)["data"]["result"] if each["value"][1] != "NaN"]
        return []

    def raised():
        return {each["metric"]["alertname"] for each in found("ALERTS")}

    def work(user="ana", person=1):
        chat = {"model": "chat", "messages": [{"role": "user", "content": "Mail ann@example.org"}]}
        for path, body in {
            "sql": {"sql": f"SELECT id FROM people WHERE id = {person}"},
            "chat/completions": chat,
        }.items():
            request = Request(
                f"{gateway.url}/v1/{path}",
                json.dumps(body).encode(),
                {"Authorization": f"Bearer {key_of(user)}"},
            )
            with suppress(HTTPError):
                urlopen(request, context=ssl.create_default_context(cafile=trusted)).close()

    with ExitStack() as stack:
        model = stack.enter_context(Upstream())
        policy = shop_policy(tmp_path, model=model.url)
        watched = merged(read(policy), yaml.safe_load(WATCHED))
        watched["users"]["bo"]["roles"] = ["thief"]
        policy.write_text(json.dumps(watched))
        gateway = stack.enter_context(
            Served(policy, "--tls-cert", pair, "--tls-key", pair, env={"SHOP": shop})
        )
        settings = read(DEPLOY / "prometheus" / "prometheus.yml")
        settings["global"] = dict.fromkeys(settings["global"], "500ms")
        settings["rule_files"] = [str(DEPLOY / "prometheus" / file) for file in settings["rule_files"]]
        settings["scrape_configs"][0] |= {"scheme": "https", "tls_config": {"ca_file": str(trusted)}}
        settings["scrape_configs"][0]["static_configs"] = [
            {"targets": [gateway.url.removeprefix("https://")]}
        ]
        (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
        command = [
            debians("prometheus", "prometheus"),
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
        ]
        stack.enter_context(child([*command, f"--web.listen-address=127.0.0.1:{port}"], tmp_path / "log"))

        until(lambda: work() or raised())
        assert raised() <= {"LouverCertificateEnds", "LouverDown"}
        until(lambda: work("bo", DECOY) or work() or all(map(found, panels())))

        model.script = None
        policy.write_text("no policy")
        with psycopg.connect(postgres.url(), autocommit=True) as server:
            server.execute("DROP DATABASE watched WITH (FORCE)")
        [group] = read(DEPLOY / "prometheus" / "alerts.yml")["groups"]
        until(lambda: work() or raised() >= {rule["alert"] for rule in group["rules"]} - {"LouverDown"})
        postgres.database(SHOP, name="watched")
        until(lambda: "LouverSourceDown" not in (alerts := raised()) and "LouverPolicyStale" in alerts)
        gateway.stop()
        until(lambda: "LouverDown" in raised())
