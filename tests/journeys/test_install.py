"""Installed away from the checkout, with nothing but its own dependencies, the demo runs."""

import subprocess
import sys
from importlib.metadata import PathDistribution
from pathlib import Path
from zipfile import Path as ZipPath

import pytest

from testbed.cloud import need_pyfhel
from testbed.gateway import environment
from testbed.servers import conda_package

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
WHEELS_ONLY = "--only-binary", ":all:", "--no-binary", "louver", "--constraint", ROOT / "constraints.txt"
LOAD_EVERY_COMMAND = (
    "from louver.cli import main; [main.get_command(None, n) for n in main.list_commands(None)]"
)


def run(*command, cwd):
    env = environment({"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""})
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def source_files():
    """Those that both ways install: the wheel is built from the folder, and git gives the last commit."""
    listing = run(
        "git", "ls-tree", "-r", "--name-only", "HEAD", "gateway", "policies", "connectors", cwd=ROOT
    )
    return [file.partition("/")[2] for file in listing.split() if (ROOT / file).exists()]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run("make", "wheel", f"BIN={BIN}", f"DIST={folder}", cwd=ROOT)
    return next(folder.glob("louver-*.whl"))


# The second way finds the dependencies there, which saves most of its time. Each way is first once.
@pytest.mark.parametrize(("version", "ways"), [("3.11", ["git", "wheel"]), ("3.13", ["wheel", "git"])])
def test_the_demo_runs_from_a_wheel_and_from_a_git_url(version, ways, wheel, tmp_path):
    here = sys.version.startswith(f"{version}.")
    python = sys.executable if here else conda_package("python", version) / "bin" / "python"
    run(python, "-m", "venv", "venv", cwd=tmp_path)
    python, pip, louver = (tmp_path / "venv" / "bin" / name for name in ("python", "pip", "louver"))
    [packages] = tmp_path.glob("venv/lib/python*/site-packages")
    for way in ways:
        package = {"wheel": wheel, "git": f"git+{ROOT.as_uri()}"}[way]
        run(pip, "install", "--no-compile", *WHEELS_ONLY, package, cwd=tmp_path)
        assert [file for file in source_files() if not (packages / file).exists()] == []
        assert " ± " in run(louver, "demo", "--no-serve", cwd=tmp_path)
        run(python, "-c", LOAD_EVERY_COMMAND, cwd=tmp_path)
        run(pip, "uninstall", "--yes", "louver", cwd=tmp_path)
        assert not louver.exists()


def test_the_wheels_extras_name_no_folder_and_are_met_by_the_pyfhel_that_we_build(wheel, tmp_path):
    [info] = (entry for entry in ZipPath(wheel).iterdir() if entry.name.endswith(".dist-info"))
    assert [needed for needed in PathDistribution(info).requires if "file:" in needed] == []
    need_pyfhel()
    trial = run(BIN / "pip", "install", "--dry-run", "--no-index", f"{wheel}[all]", cwd=tmp_path)
    assert "already satisfied: pyfhel==" in trial.lower()
