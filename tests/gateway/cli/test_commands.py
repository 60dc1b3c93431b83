import errno
import json
import logging
import socket

import pytest

from louver.cli.printing import Table
from louver.identity import Identity


def test_check_needs_no_state_and_prints_what_is_inherited(run, home):
    printed = run("check").stdout
    assert "orders: rows inherited through person_id from people (country = :country)" in printed
    assert "louver.yaml is valid: 1 source, 2 tables, 3 roles, 2 users" in printed
    assert not (home / ".louver").exists()


def test_check_names_file_and_line(run, home):
    policy = home / "louver.yaml"
    text = policy.read_text()
    policy.write_text(text.replace("columns: {total", "colums: {total"))
    done = run("check", status=1)
    assert (done.stdout, done.stderr) == (
        "",
        'louver.yaml:10: unknown key "colums"; did you mean "columns"?\n',
    )
    policy.write_text(text.replace("{total", "{totl"))
    assert run("check", status=1).stderr.startswith("louver.yaml:10: ")
    assert "no store was asked" in run("check --offline").stdout


@pytest.mark.parametrize(
    "line", ["query --user ana values(1)", "serve", "budget", "audit verify", "api-keys create ana"]
)
def test_no_other_command_makes_state(run, home, line):
    assert "louver state create" in run(line, status=1).stderr
    assert not (home / ".louver").exists()


def test_state_is_made_once_beside_the_policy(run, home):
    run("state create", env={"LOUVER_POLICY": "elsewhere/louver.yaml"})
    assert "already" in run("state create --state elsewhere/.louver", status=1).stderr
    assert "already" in run("state create", env={"LOUVER_STATE": "elsewhere/.louver"}, status=1).stderr
    assert "secret" not in run("state create --state postgresql://a:secret@db/state", status=1).stderr


def test_query_in_each_format(ready):
    sql = "SELECT id, note FROM people ORDER BY id"
    assert ready("query --user ana --role analyst", sql).stdout.splitlines() == [
        "id  note",
        "--  -----------",
        r" 1  a\x1b[2J\nb",
        " 2  NULL",
    ]
    assert ready("query --user ana --format csv", "-- all\nTABLE orders").stdout.splitlines() == [
        "total",
        "5",
    ]
    body = json.loads(ready("query --role support --format json -", input=f"\ufeff{sql};\r\n").stdout)
    assert ([column["name"] for column in body["columns"]], body["rows"]) == (
        ["id", "note"],
        [[1, "a\x1b[2J\nb"]],
    )
    assert ready("query --user ana --param 9", "SELECT id FROM people WHERE id = $1").stdout == "id\n--\n"


@pytest.mark.parametrize(
    ("line", "sql", "status", "message"),
    [
        ("qeury", "SELECT 1", 2, "Did you mean 'query'?"),
        ("query --usr ana", "SELECT 1", 2, "unexpected"),
        ("query", "SELECT 1", 2, "--user. The policy's users: ana, ben"),
        ("query --user eve", "SELECT 1", 1, 'no user "eve"'),
        ("query --user ana --role researcher", "SELECT 1", 1, "42501"),
        ("query --user ana --source other", "SELECT 1", 1, "3D000"),
        ("query --user ana --format xml", "SELECT 1", 2, "xml"),
        ("query --user ana", "SELECT '\udcff'", 2, "UTF-8"),
        ("query --user ana", "SELECT ssn FROM people", 1, "42703"),
        ("query --user ana", "DELETE FROM people", 1, "25006"),
        ("query --user ana", "SELECT total / 0 FROM orders", 1, "22012"),
        ("query --user ana --format json", "SELECT total / 0 FROM orders", 1, "22012"),
        ("query --user ana --format csv", "SELECT total / 0 FROM orders", 1, "22012"),
        ("query --user ben", "SELECT email FROM people", 1, "statistics only"),
        ("query --user ben --spend lots", "SELECT count(*) FROM people", 1, "22023"),
        ("explain --user ana", "SELEC", 1, "42601"),
    ],
)
def test_a_failure_goes_to_standard_error_alone(ready, line, sql, status, message):
    done = ready(line, sql, status=status)
    assert done.stdout == ""
    assert message in done.stderr


def test_a_bug_shows_neither_a_traceback_nor_its_text(ready, monkeypatch):
    monkeypatch.setattr(Identity, "caller", lambda *_: int("ada@example.org"))
    done = ready("query --user ana", "SELECT 1", status=1)
    assert done.stdout == ""
    assert "internal error" in done.stderr
    assert "ValueError" in done.stderr
    assert "ada@" not in done.stderr


def test_a_full_disk_is_named(ready, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "")

    monkeypatch.setattr(Table, "print", fail)
    assert ready("query --user ana", "SELECT 1", status=1).stderr == "error: No space left on device\n"


def test_what_a_library_logs_loses_its_text(ready, monkeypatch):
    def caller(*arguments, real=Identity.caller):
        logging.getLogger("parser").error("near %s", "ada@example.org", exc_info=KeyError("ada@example.org"))
        return real(*arguments)

    monkeypatch.setattr(Identity, "caller", caller)
    [line] = ready("query --user ana", "SELECT 1").stderr.splitlines()
    assert (json.loads(line)["library"], json.loads(line)["type"], "ada@" in line) == (
        "parser",
        "KeyError",
        False,
    )


def test_statistics_show_margins_and_are_paid_for(ready):
    def left():
        [budget] = json.loads(ready("budget --format json").stdout)["budgets"]
        return budget["queries_left"]

    sql = "SELECT country, count(*) FROM people GROUP BY 1 ORDER BY 1"
    assert "Cost" in ready("explain --user ben", sql).stdout
    assert left() == 10
    done = ready("query --user ben --spend 4", sql)
    assert [(line[:2], "±" in line) for line in done.stdout.splitlines()[2:]] == [("DE", True), ("FR", True)]
    assert "left" in done.stderr
    assert left() == 6
    assert ready("budget --user ben").stdout.splitlines()[2].split()[:3] == ["ben", "research", "6"]


def test_api_keys_are_created_listed_and_revoked(ready):
    assert 'no user "eve"' in ready("api-keys create eve", status=1).stderr
    key = ready("api-keys create ben").stdout.strip()
    key_id, user, _ = ready("api-keys list").stdout.splitlines()[2].split()
    assert (key.startswith(key_id), user) == (True, "ben")
    assert key not in ready("api-keys revoke", key, status=1).stderr
    ready("api-keys revoke", key_id)
    assert len(ready("api-keys list").stdout.splitlines()[2].split()) == 4
    log = ready("audit show").stdout
    assert (log.count(key_id), key in log) == (2, False)


def test_the_audit_log_is_shown_and_verified(ready, home):
    ready("query --user ana", "SELECT id FROM people WHERE note = 'secret'")
    ready("query --user ben", "SELECT id FROM people", status=1)
    [record] = map(json.loads, ready("audit show --user ana --last 1").stdout.splitlines())
    assert "FROM people" in record["sql"]
    assert "secret" not in record["sql"]
    assert json.loads(ready("audit show --last 1").stdout)["user"] == "ben"
    assert "intact" in ready("audit verify").stdout
    [chain] = [path for path in home.glob(".louver/audit/*") if '"ben"' in path.read_text()]
    chain.write_text(chain.read_text().replace('"ben"', '"ana"'))
    assert f"{chain}:1: the line was changed" in ready("audit verify", status=1).stdout


def test_tokens_are_revealed_and_erased(ready):
    def tokens(role):
        done = ready(f"query --role {role} --format json", "SELECT email, badge FROM people ORDER BY id")
        return json.loads(done.stdout)["rows"]

    (email, badge), (french_email, _) = tokens("analyst")
    reveal = "tokens reveal --user ana --reason refund"
    assert ready(reveal, email).stdout == "ada@example.org\n"
    assert ready(f"{reveal} --tag badge", badge).stdout == "B-1001\n"
    assert "own rows" in ready(reveal, french_email, status=1).stderr
    assert "42501" in ready(f"{reveal} --role analyst", email, status=1).stderr
    assert "Only the mask vault" in ready("tokens erase --tag email", email, status=1).stderr
    assert ready("tokens erase --tag badge --value B-1002", badge).stdout == "Erased 2 tokens\n"
    assert ready(reveal, badge, status=1).stdout == ""
    assert tokens("support")[0][1] != badge
    log = ready("audit show").stdout
    assert ("refund" in log, "ada@" in log, "B-100" in log) == (True, False, False)


def test_a_scan_reads_nothing_while_its_state_is_down(run, home):
    (home / "data/towns.csv").write_text("name\nOslo\n")
    before = (home / "louver.yaml").read_text()
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"postgresql://louver@127.0.0.1:{silent.getsockname()[1]}/state"
        assert "SQLSTATE 58030" in run("scan --state", url, status=1).stderr
    assert (home / "louver.yaml").read_text() == before
    run("state create")
    run("scan")
    assert '"kind":"scan"' in run("audit show").stdout
