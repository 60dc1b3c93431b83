import logging

import pytest
from click.testing import CliRunner

from louver.cli import main
from testbed.gateway import write_policy

POLICY = """
    sources:
      shop:
        url: data
        tables:
          people:
            person: id
            columns: {id: public, email: email, badge: badge, note: public,
                      country: {tag: public, values: [DE, FR]}}
          orders: {person: person_id, columns: {total: public}}
    tags:
      email: {default: token}
      badge: {default: vault}
    roles:
      support: {reads: [shop.*], rows: {shop.people: "country = :country"}, reveals: [email, badge]}
      analyst: {reads: [shop.*]}
      researcher: {statistics: {of: [shop.*], budget: research}}
    budgets:
      research: {epsilon: 1, delta: 1e-6, queries: 10}
    users:
      ana: {roles: [support, analyst], attributes: {country: DE}, api_key: key-of-ana}
      ben: {roles: [researcher]}
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The current folder, with a policy and its data but no state."""
    (tmp_path / "data").mkdir()
    (tmp_path / "data/people.csv").write_text(
        'id,email,badge,note,country\n1,ada@example.org,B-1001,"a\x1b[2J\nb",DE\n2,bo@example.org,B-1002,,FR\n'
    )
    (tmp_path / "data/orders.csv").write_text("person_id,total\n1,5\n2,7\n")
    write_policy(tmp_path, POLICY)
    monkeypatch.chdir(tmp_path)
    for name in "LOUVER_POLICY", "LOUVER_STATE", "LOUVER_MASTER_KEY":
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture
def run(home, monkeypatch):
    """Runs a command in this process, and requires its exit status."""

    def run(line, *arguments, status=0, **options):
        done = CliRunner().invoke(main, [*line.split(), *arguments], catch_exceptions=False, **options)
        assert done.exit_code == status, done.output
        return done

    monkeypatch.setattr(logging.root, "handlers", [])
    return run


@pytest.fixture
def ready(run):
    """`run`, once there is state."""
    run("state create")
    return run
