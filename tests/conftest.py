"""Servers and data that tests share. What cannot be had skips its tests, and in CI fails them."""

import os
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from testbed import Unavailable


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.excinfo and call.excinfo.errisinstance(Unavailable):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, str(call.excinfo.value))
    return _strict_in_ci(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _strict_in_ci((yield))


def _strict_in_ci(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"nothing may be skipped in CI: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def postgres():
    """One server for the whole run; `postgres.database(sql)` makes a test its own database."""
    from testbed.postgres import Postgres

    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def servers(request):
    """A function from a kind of store to its `Server`, which starts on first use."""
    from testbed import stores

    with ExitStack() as stack:

        @cache
        def server(kind):
            if kind == "postgres":
                return stores.Server(kind, request.getfixturevalue("postgres").url())
            return stack.enter_context(stores.server(kind))

        yield server


@pytest.fixture(scope="session")
def data_dir(request):
    folder = Path(os.environ.get("LOUVER_DATA") or request.config.rootpath.parent / "shared" / "data")
    if not folder.is_dir():
        raise Unavailable(f"the public data sets are not in {folder}; set LOUVER_DATA to their folder")
    return folder.resolve()


def pytest_generate_tests(metafunc):
    """Whatever is kept in the state is tested on both of its engines."""
    keeps = (
        metafunc.definition.path.parent.name in ("state", "guard") or "budgets" in metafunc.module.__name__
    )
    if keeps and "place" in metafunc.fixturenames and not metafunc.definition.get_closest_marker("sqlite"):
        metafunc.parametrize("place", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def place(request, tmp_path):
    """Somewhere to make state."""
    if getattr(request, "param", "sqlite") == "sqlite":
        return tmp_path / "state"
    from louver.state.places import Shared

    return Shared(request.getfixturevalue("postgres").database(), tmp_path / "state")


@pytest.fixture
def state(place):
    from louver.state import State

    with State.create(place) as state:
        yield state


@pytest.fixture
def policy_of(tmp_path):
    """A function that saves YAML as louver.yaml in `tmp_path`, and loads it."""
    from louver_policies.loading import load_policy
    from testbed.gateway import write_policy

    return lambda text: load_policy(write_policy(tmp_path, text))
