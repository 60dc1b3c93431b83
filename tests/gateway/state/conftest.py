import pytest

from louver.state import State


@pytest.fixture
def state(tmp_path):
    with State.create(tmp_path / "state") as state:
        yield state
