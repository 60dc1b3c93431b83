import pytest

from testbed.faults import SHOP
from testbed.postgres import Postgres


@pytest.fixture(scope="session")
def server():
    """One that may be stopped and frozen."""
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def shop(postgres):
    return postgres.database(SHOP)
