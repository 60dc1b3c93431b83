import os
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from testbed import Unavailable

DRIVER = Path(os.environ.get("LOUVER_TEST_JDBC", "/usr/share/java/postgresql.jar"))


@pytest.fixture(scope="module")
def tour(tmp_path_factory):
    if not (shutil.which("javac") and DRIVER.exists()):
        raise Unavailable(
            "install a JDK and the driver: `apt-get install default-jdk-headless libpostgresql-jdbc-java`"
        )
    classes = tmp_path_factory.mktemp("classes")
    subprocess.run(["javac", "-d", classes, Path(__file__).with_name("Tour.java")], check=True)

    def run(dsn):
        url = urlsplit(dsn)
        login = (f"jdbc:postgresql://127.0.0.1:{url.port}{url.path}", url.username, url.password)
        command = ["java", "-XX:TieredStopAtLevel=1", "-cp", f"{DRIVER}{os.pathsep}{classes}", "Tour", *login]
        done = subprocess.run(command, capture_output=True, text=True, timeout=200)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return run


def test_jdbc_learns_what_it_would_of_the_masked_copy(shop, tour):
    assert tour(shop.dsn) == tour(shop.copy)


def test_jdbc_on_duckdb(shop, tour):
    lines = tour(shop.duck)
    columns = [line.split(", ")[3] for line in lines if line.startswith("column [null, public, people")]
    assert columns == ["id", "name", "email", "country", "born"]
    assert any(
        line.startswith("imported [null, public, people, id, null, public, orders, person_id")
        for line in lines
    )
    assert lines.count("value _text [[a, b c, null]]") == 7
    assert sum(line.startswith("order") for line in lines) == 250
