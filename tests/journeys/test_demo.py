"""The demo's tour, and each line that it offers to paste."""

import os
import re
import signal
import subprocess

from testbed.gateway import LOUVER, environment
from testbed.postgres import program
from testbed.servers import wait_until


def test_the_demo_tours_serves_and_cleans_up(tmp_path):
    log, scratch = tmp_path / "log", tmp_path / "scratch"
    scratch.mkdir()
    path = f"{program('psql').parent}{os.pathsep}{os.environ['PATH']}"
    env = environment({"TMPDIR": str(scratch), "PATH": path, "no_proxy": "127.0.0.1"})
    with log.open("wb") as output:
        demo = subprocess.Popen([*LOUVER, "demo"], env=env, stdout=output, stderr=output)
    try:
        wait_until(lambda: "Ctrl-C" in log.read_text(), demo, log, 120)
        tour, offer = log.read_text().split("Paste these")
        tour, call = tour.split("An app calls a model")
        lines = re.findall(r"^  (.+)$", offer, re.MULTILINE)
        psql, curl, frame, chat, budget = (
            subprocess.check_output(line, shell=True, env=env, text=True) for line in lines
        )
        demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0
    finally:
        demo.kill()

    masked, tokenized, noisy, *_, refused = re.split(r"^(?:ana|ben|cleo), .*:$", tour, flags=re.MULTILINE)[1:]
    assert re.search(r"^B\*{5} +\d+ +\d+$", masked, re.MULTILINE)
    assert re.search(r"^[A-Za-z]{6} +\d+ +\d+$", tokenized, re.MULTILINE)
    assert "Berlin" not in masked + tokenized
    assert re.search(r"^Berlin +\d+ ± [\d.]+ +\d+ ± [\d.]+$", noisy, re.MULTILINE)
    assert re.search(r"\b24\b.* left", noisy)
    assert re.search(r"statistics only.*count\(\*\)", refused, re.DOTALL)
    assert "XXX@XXXX.com" in psql
    assert '"XXXX"' in curl
    assert "@example.org" not in tour + psql + curl
    assert all(country in frame for country in ("DE", "FR", "NO"))
    assert re.search(r"cleo +research +23 ", budget)
    assert not re.search("Omar|omar|4111", re.search("The model gets:.*", call)[0])
    assert chat.startswith("Noted: Refund Omar Haddad")
    assert chat in call
    assert not list(scratch.iterdir())
