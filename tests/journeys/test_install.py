"""Installed away from the checkout, with nothing but its own dependencies, the demo runs."""

import subprocess
import sys
from pathlib import Path

import pytest

from testbed.gateway import environment
from testbed.servers import conda_package

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    done = subprocess.run(
        command, cwd=cwd, env=environment({"PYTHONPATH": ""}), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(("version", "source"), [("3.11", "git"), ("3.13", "wheel")])
def test_the_demo_runs_from_an_install(version, source, tmp_path):
    here = sys.version.startswith(f"{version}.")
    run(
        sys.executable if here else conda_package("python", version) / "bin" / "python",
        "-m",
        "venv",
        "venv",
        cwd=tmp_path,
    )
    pip, louver = tmp_path / "venv" / "bin" / "pip", tmp_path / "venv" / "bin" / "louver"
    if source == "wheel":
        run(pip, "wheel", "--no-deps", ROOT, cwd=tmp_path)
    package = next(tmp_path.glob("louver-*.whl"), f"git+{ROOT.as_uri()}")
    wheels_only = "--only-binary", ":all:", "--no-binary", "louver"
    run(
        pip,
        "install",
        "--no-compile",
        *wheels_only,
        "--constraint",
        ROOT / "constraints.txt",
        package,
        cwd=tmp_path,
    )
    assert " ± " in run(louver, "demo", "--no-serve", cwd=tmp_path)
    # Every command loads with no extra, and every file of the source was installed too.
    every = "from louver.cli import main; [main.get_command(None, name) for name in main.list_commands(None)]"
    run(tmp_path / "venv" / "bin" / "python", "-c", every, cwd=tmp_path)
    [packages] = tmp_path.glob("venv/lib/python*/site-packages")
    files = run(
        "git", "ls-tree", "-r", "--name-only", "HEAD", "gateway", "policies", "connectors", cwd=ROOT
    ).split()
    assert [file for file in files if not (packages / file.partition("/")[2]).exists()] == []
