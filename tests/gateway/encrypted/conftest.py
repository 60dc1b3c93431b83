import pytest

from louver.encrypted.keys import Keys
from testbed.cloud import Direct, need_pyfhel


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    need_pyfhel()
    Keys(path := tmp_path_factory.mktemp("keys") / "my.keys")
    return path


@pytest.fixture
def worker(tmp_path):
    return Direct(tmp_path / "worker")


@pytest.fixture
def cloud(worker, keys):
    return worker.cloud("ana", keys)
