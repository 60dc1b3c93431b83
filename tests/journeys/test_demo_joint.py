import re
import subprocess

import pytest

from testbed.gateway import LOUVER, environment


def test_the_tour_answers_jointly_finds_the_aircraft_and_names_a_dead_party():
    tour = subprocess.run(
        [*LOUVER, "demo", "joint"], env=environment({}), capture_output=True, text=True, timeout=600
    )
    assert tour.returncode == 0, tour.stdout + tour.stderr
    [stays] = re.findall(r"^cardiology +(\d+) ±", tour.stdout, re.MULTILINE)
    own = re.findall(r"knows its own stays \(([\d,]+), ", tour.stdout)
    assert int(stays) == pytest.approx(sum(int(count.replace(",", "")) for count in own), rel=0.05)
    assert 'party west refused: column "age" does not exist' in tour.stdout
    [position] = re.findall(r"squares\n[- ]+\n *(\S+) +(\S+) +(\S+)", tour.stdout)
    assert list(map(float, position)) == pytest.approx([21.5, -17.25, 10.4], abs=0.01)
    assert re.search(r"party west at \S+ cannot be reached", tour.stdout)
