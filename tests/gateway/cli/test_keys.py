import os

import pytest

from testbed.gateway import Served, louver

EMAIL = "select email from people where id = 1"


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))


def token(run):
    return run("query --user ana --format csv", EMAIL).stdout.split()[1]


def reveal(run, token, *options, status=0):
    return run("tokens reveal --user ana --reason ticket --tag email", token, *options, status=status).output


def test_rotating_leaves_tokens_and_the_audit_log_as_they_were(ready, home):
    before, master = token(ready), (home / ".louver/master.key").read_text()
    ready("keys rotate")
    assert (home / ".louver/master.key").read_text() != master
    assert (token(ready), reveal(ready, before)) == (before, "ada@example.org\n")
    ready("audit verify")


def test_a_gateway_starts_only_with_enough_shares(ready, home):
    before, master = token(ready), (home / ".louver/master.key").read_text()
    ready("keys split --shares 4 --threshold 3 --out custodians")
    assert not (home / ".louver/master.key").exists()
    files = [str(home / f"custodians/share-{number}.txt") for number in (4, 1, 2)]
    refused = louver(
        "serve",
        "--sql",
        "127.0.0.1:0",
        "--http",
        "127.0.0.1:0",
        env={"LOUVER_KEY_SHARES": ",".join(files[:2])},
    )
    assert refused.returncode == 1
    assert "held by 3 of 4 custodians: the master key takes 3 shares, and 2 different" in refused.stderr
    with Served(home / "louver.yaml", env={"LOUVER_KEY_SHARES": ", ".join(files)}) as gateway:
        assert "louver-share" not in gateway.log()
    assert ready("keys combine", *files).stdout == master
    saved = "".join(f"Share for the board:\r\n{open(file).read().strip()}.\r\n" for file in files)  # noqa: PTH123, SIM115
    assert ready("keys combine", input="\ufeff" + saved).stdout == master
    ready("keys combine --restore", *files)
    del os.environ["LOUVER_KEY_SHARES"]
    assert token(ready) == before


def test_splitting_again_voids_the_old_shares(ready):
    before, old = token(ready), ready("keys split -n 2 -t 2").stdout
    os.environ["LOUVER_KEY_SHARES"] = old
    assert "louver keys split" in ready("keys rotate", status=1).stderr
    new = ready("keys split -n 3 -t 2").stdout.split()
    assert "is not the one" in ready("keys rotate", status=1).stderr
    os.environ["LOUVER_KEY_SHARES"] = ",".join(new[1:])
    assert token(ready) == before


def test_after_a_new_key_reveal_must_be_told_the_version_and_a_destroyed_one_is_gone(ready):
    assert 'tag "emial" has no key' in ready("keys renew --tag emial", status=1).stderr
    first = token(ready)
    assert "version 2" in ready("keys renew --tag email").stdout
    second = token(ready)
    assert second != first
    assert "give the version" in reveal(ready, first, status=1)
    ready("keys rotate")
    assert (
        reveal(ready, first, "--key-version", "1")
        == reveal(ready, second, "--key-version", "2")
        == "ada@example.org\n"
    )
    assert (
        ready(
            "query --user ana --format csv", f"select louver.reveal('{first}', 'ticket', 1)"
        ).stdout.split()[1]
        == "ada@example.org"
    )
    ready("keys destroy --tag email --key-version 1", input="n\n", status=1)
    reveal(ready, first, "--key-version", "1")
    ready("keys destroy --tag email --key-version 1 --yes")
    assert "has been destroyed" in reveal(ready, first, "--key-version", "1", status=1)
    assert token(ready) == second
    ready("keys destroy --tag email --yes")
    assert "Its versions: 3." in reveal(ready, second, "--key-version", "2", status=1)
    assert token(ready) not in (first, second)
